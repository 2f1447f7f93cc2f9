"""Keeps two runs out of one folder. A killed run's lock lapses by itself."""

import contextlib
import fcntl
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator

import filelock

from decode_ray.errors import RunError, UserError
from decode_ray.storage.folder import Folder

_NAME = ".decode-ray.lock"
_BEAT_S, _STALE_S, _SETTLE_S = 2.0, 12.0, 1.0


def _taken(folder: Folder) -> UserError:
    return UserError(f"another run is writing to {folder}: wait for it, or choose another --out")


@contextlib.contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """For S3 and disks that have no locks. The holder keeps rewriting a file, and one that stops changing lapses."""

    def current() -> bytes:
        return folder.read(_NAME) if folder.has(_NAME) else b""

    seen, deadline = current(), time.monotonic() + _STALE_S
    while seen and time.monotonic() < deadline:
        time.sleep(_BEAT_S / 2)
        if current() != seen:
            raise _taken(folder)
    token, released = uuid.uuid4().hex.encode(), threading.Event()
    folder.write(_NAME, token)
    time.sleep(_SETTLE_S)  # of two runs that start together, the later writer wins
    if current() != token:
        raise _taken(folder)

    def beat() -> None:
        while not released.wait(_BEAT_S):
            with contextlib.suppress(RunError):
                folder.write(_NAME, token + str(time.time()).encode())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        folder.remove(_NAME)


def _has_locks(folder: Folder) -> bool:
    """Without them filelock would take a file's presence for the lock, and a killed run's would stay for good."""
    if not folder.is_local:
        return False
    with tempfile.TemporaryFile(dir=folder.path(), prefix=".") as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            has_locks = _has_locks(folder)
            stack.enter_context(filelock.FileLock(folder.path(_NAME), timeout=0) if has_locks else _lease(folder))
        except filelock.Timeout:
            raise _taken(folder) from None
        except OSError as error:
            raise UserError(f"cannot write to {folder}: {error.strerror}") from None
        if has_locks:  # while it is still held: filelock notices a file that has gone, and makes a new one
            stack.callback(folder.remove, _NAME)
        yield
