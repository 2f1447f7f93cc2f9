"""What went wrong on a worker, from under Ray's wrappers."""

from collections.abc import Iterator

from decode_ray.errors import RunError, UserError


class OutOfMemoryError(RunError):
    """Of a GPU or of the host, which fewer actors may be content with."""


def _is_out_of_memory(error: BaseException) -> bool:
    """CuPy's own allocator raises a `MemoryError`. CUDA and its libraries each have a code for it."""
    codes = "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "_ALLOC_FAILED"
    return isinstance(error, MemoryError) or any(code in str(error) for code in codes)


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
    kind = OutOfMemoryError if any(map(_is_out_of_memory, _chain(error))) else RunError
    return next(ours, kind(f"{what} failed, and the same command resumes it. {root_cause(error)}"))
