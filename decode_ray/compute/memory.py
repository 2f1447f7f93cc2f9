"""Settings of glibc's allocator, for a process that makes and frees the same large arrays over and over."""

import ctypes
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _TOP_PAD, _MOST_MAPPINGS = -1, -2, -4


def keep_freed_memory() -> None:
    """Otherwise each array goes back to the kernel, and faulting it in again takes up to a fifth of the time."""
    if _LIBC:
        _LIBC.mallopt(_MOST_MAPPINGS, 0)
        _LIBC.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        _LIBC.mallopt(_TOP_PAD, 2**26)  # Ray works in threads, whose empty heaps of this size would be unmapped


def release_freed_memory() -> None:
    if _LIBC:
        _LIBC.malloc_trim(0)
