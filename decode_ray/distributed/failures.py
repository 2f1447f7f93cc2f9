"""What went wrong on a worker, from under Ray's wrappers."""

from collections.abc import Iterator

from decode_ray.errors import RunError, UserError


def _chain(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = [*getattr(error, "worker_failures", {}).values(), getattr(error, "cause", None), error.__cause__]
    if first := next((part for part in inner if isinstance(part, BaseException)), None):
        yield from _chain(first)


def root_cause(error: BaseException) -> str:
    *_, root = _chain(error)
    return f"{type(root).__name__}: {(str(root).strip().splitlines() or [''])[0][:300]}"


def explained(error: BaseException, what: str) -> UserError | RunError:
    """The error of ours that a worker raised, or else one that names the root cause."""
    ours = (part for part in _chain(error) if isinstance(part, UserError | RunError) and not hasattr(part, "cause"))
    return next(ours, RunError(f"{what} failed, and the same command resumes it. {root_cause(error)}"))
