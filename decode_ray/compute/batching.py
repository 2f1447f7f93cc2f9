"""Several pieces of GPU work that share each wait for the card.

Processes take turns on a card, so a process that asks for a result waits for all the others. Work is therefore written
as a generator, which yields each array that it needs on the host, and is sent the copy.
"""

from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from decode_ray.compute.device import Array, to_host

type Queued[Result] = Generator[Array, np.ndarray, Result]


def together[Result](works: Iterable[Queued[Result]]) -> list[Result]:
    """Their results, in order. Each queues its kernels as far as its next wait, before any array is copied."""
    pieces, results = list(works), {}
    copies: dict[int, Any] = dict.fromkeys(range(len(pieces)))
    while copies:
        wanted = {}
        for number, copy in copies.items():
            try:
                wanted[number] = pieces[number].send(copy)
            except StopIteration as stop:
                results[number] = stop.value
        copies = {number: to_host(array) for number, array in wanted.items()}
    return [results[number] for number in range(len(pieces))]


def finished[Result](work: Queued[Result]) -> Result:
    return together([work])[0]
