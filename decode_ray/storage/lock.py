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

_NAME, _HELD = ".decode-ray.lock", b"held"
_BEAT_S, _STALE_S = 2.0, 12.0


def _taken(folder: Folder) -> UserError:
    return UserError(f"another run is writing to {folder}: wait for it, or choose another --out")


def _claims(folder: Folder, but: str) -> dict[str, bytes | None]:
    """What each lock file in the folder holds, or None if it went before it could be read."""
    claims: dict[str, bytes | None] = {name: None for name in folder.names() if name.startswith(_NAME) and name != but}
    for name in claims:
        with contextlib.suppress(UserError):
            claims[name] = folder.read(name)
    return claims


def _wait_until_alone(folder: Folder, ours: str) -> None:
    """Of two runs that start together, the one whose file's name sorts later gives way."""
    seen: dict[str, tuple[bytes | None, float]] = {}
    while claims := _claims(folder, ours):
        for name, content in claims.items():
            earlier, since_s = seen.setdefault(name, (content, time.monotonic()))
            if content is not None and content != earlier:
                if name < ours or content.startswith(_HELD):
                    raise _taken(folder)
                del seen[name]
            elif time.monotonic() > since_s + _STALE_S:
                folder.remove(name)
        time.sleep(_BEAT_S / 4)


@contextlib.contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """For S3 and disks that have no locks. Each run keeps rewriting a file of its own; one that stops changing lapses.

    A run writes its file before it looks for others, so two can never both find themselves alone.
    """
    name, state, released = f"{_NAME}-{uuid.uuid4().hex}", b"waiting", threading.Event()

    def beat() -> None:
        while not released.wait(_BEAT_S):
            with contextlib.suppress(RunError):
                folder.write(name, state + b" %f" % time.time())

    folder.write(name, state)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        _wait_until_alone(folder, name)
        state = _HELD
        yield
    finally:
        released.set()
        heart.join()
        folder.remove(name)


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
