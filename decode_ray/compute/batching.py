"""Several pieces of GPU work that share each wait for the card.

Processes take turns on a card, so a process that asks for a result waits for all the others. Work is therefore written
as a generator, which yields once it has queued its kernels and before it reads what they give.
"""

from collections.abc import Generator, Iterable

type Queued[Result] = Generator[None, None, Result]


def together[Result](works: Iterable[Queued[Result]]) -> list[Result]:
    """Their results, in order. Each goes as far as its next wait before any goes further."""
    waiting, results = dict(enumerate(works)), {}
    while waiting:
        for number, work in list(waiting.items()):
            try:
                next(work)
            except StopIteration as stop:
                results[number] = stop.value
                del waiting[number]
    return [results[number] for number in sorted(results)]


def finished[Result](work: Queued[Result]) -> Result:
    return together([work])[0]
