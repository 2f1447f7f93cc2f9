"""A folder on a disk or in S3, whose files appear whole or not at all."""

import contextlib
import functools
import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.fs

from decode_ray.config.environment import own_environment
from decode_ray.errors import RunError, UserError

LISTING_LAG_S = 70  # NFS may report a file missing for a minute after another node wrote it
_PARTIAL = ".partial-"


def in_ray_scratch(path: Path) -> bool:
    """Whether `path` is in the copy of a job's working directory that Ray makes, and later deletes."""
    return "runtime_resources" in path.parts and any(part.startswith("session_") for part in path.parts)


def not_shared(what: object, nodes: str) -> str:
    return f"{what} cannot be seen from the node at {nodes}: use a shared folder or an s3:// URI"


@functools.cache
@own_environment()
def _s3(bucket: str) -> pyarrow.fs.FileSystem:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint is None and region is None:
        return pyarrow.fs.FileSystem.from_uri(f"s3://{bucket}")[0]
    return pyarrow.fs.S3FileSystem(endpoint_override=endpoint, region=region or "us-east-1")


@dataclass(frozen=True)
class Folder:
    uri: str  # an absolute path, or s3://bucket/prefix

    @classmethod
    def at(cls, where: "str | Path | Folder") -> "Folder":
        uri = str(where).removeprefix("file://")
        if uri.startswith("s3://"):
            return cls(uri.rstrip("/"))
        if "://" in uri or not uri:
            raise UserError(f"'{uri}' is neither a path nor an s3:// URI")
        return cls(str(Path(uri).expanduser().resolve()))

    @classmethod
    def for_output(cls, where: "str | Path | Folder") -> "Folder":
        folder = cls.at(where)
        if folder.is_local and in_ray_scratch(Path(folder.uri)):
            raise UserError(
                f"{where} is in Ray's temporary copy of the working directory, which Ray deletes: "
                "give an absolute path or an s3:// URI"
            )
        if folder.is_local:
            try:
                Path(folder.uri).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UserError(f"cannot make the folder {where}: {error.strerror}") from None
        return folder

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith("s3://")

    @property
    def filesystem(self) -> pyarrow.fs.FileSystem:
        return pyarrow.fs.LocalFileSystem() if self.is_local else _s3(self.uri.split("/")[2])

    def path(self, name: str = "") -> str:
        """The name as `filesystem` knows it."""
        return f"{self.uri.removeprefix('s3://')}/{name}".rstrip("/")

    @contextlib.contextmanager
    def _reading(self, name: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot read {self / name if name else self}: {error}") from None

    def has(self, name: str) -> bool:
        with self._reading():
            return bool(self.filesystem.get_file_info(self.path(name)).is_file)

    def names(self) -> list[str]:
        """What lies directly in the folder, hidden or not."""
        with self._reading():
            return [
                info.base_name for info in self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path(), True))
            ]

    def sizes(self) -> dict[str, int]:
        """Every file below the folder, but for hidden ones, with its size."""
        with self._reading():
            found = self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path(), True, recursive=True))
        return {
            info.path[len(self.path()) + 1 :]: info.size
            for info in found
            if info.is_file and not info.base_name.startswith(".")
        }

    def read(self, name: str) -> bytes:
        with self._reading(name), self.filesystem.open_input_stream(self.path(name), compression=None) as stream:
            return bytes(stream.read())

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.read(name)))
        except (ValueError, TypeError):
            raise UserError(f"{self / name} is damaged: it is not a JSON object") from None

    def write(self, name: str, content: Any) -> None:
        """Write bytes. A disk gets them under a hidden name first; S3 shows an object only once it is complete."""
        try:
            if not self.is_local:
                with self.filesystem.open_output_stream(self.path(name), compression=None) as stream:
                    stream.write(content)
                return
            target = Path(self.path(name))
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f"{_PARTIAL}{uuid.uuid4().hex}")
            try:
                with partial.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
        except OSError as error:
            raise RunError(
                f"cannot write {self / name}: {error.strerror or error}. What was written before is whole; "
                "mend the cause and run the same command again"
            ) from None

    def check_replaceable(self, name: str, mark: str, flag: str = "--out") -> None:
        """Refuse to replace a file that lacks the text `mark`, which every one that this command writes there holds."""
        if self.has(name) and mark.encode() not in self.read(name):
            raise UserError(f"{self / name} exists and was not written by this command: choose another {flag}")

    def wait_for(self, name: str) -> None:
        """Until a file shows that another node has written."""
        deadline_s = time.monotonic() + LISTING_LAG_S
        while not self.has(name):
            if time.monotonic() > deadline_s:
                raise RunError(f"a worker wrote {name}, but it is not in {self}: use a folder that all share")
            time.sleep(0.5)

    def check_shared(self, name: str) -> None:
        """On a worker, refuse a folder that lacks the file which the driver put there. It is another disk's folder."""
        if not self.has(name):
            raise UserError(not_shared(self, socket.gethostname()))

    def write_json(self, name: str, values: object) -> None:
        self.write(name, json.dumps(values, indent=2, allow_nan=False).encode() + b"\n")

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def remove_tree(self, name: str) -> None:
        with contextlib.suppress(OSError):
            self.filesystem.delete_dir(self.path(name))

    def sweep(self) -> None:
        """Remove what killed writers left half-written. Only a run that owns the folder and its lock may call this."""
        if self.is_local:
            for partial in Path(self.uri).rglob(_PARTIAL + "[0-9a-f]" * 32):
                partial.unlink(missing_ok=True)
