"""Numbered results that are kept as they come, in files that are never rewritten."""

import json
import time
import uuid
from typing import Any, Self

from decode_ray.storage.folder import Folder

_SAVE_EVERY_S = 5.0


class Journal:
    """Use it as a context, so that the last results are saved however the work ends. Without a folder, none is."""

    def __init__(self, folder: Folder | None) -> None:
        self._folder, self._saved_s = folder, -_SAVE_EVERY_S
        self._unsaved: dict[int, dict[str, Any]] = {}
        parts = [folder.read_json(name) for name in sorted(folder.sizes())] if folder else []
        self.rows: dict[int, dict[str, Any]] = {int(index): row for part in parts for index, row in part.items()}

    def add(self, rows: dict[int, dict[str, Any]]) -> None:
        self.rows |= rows
        self._unsaved |= rows
        if time.monotonic() > self._saved_s + _SAVE_EVERY_S:
            self._save()

    def _save(self) -> None:
        if self._folder and self._unsaved:
            self._folder.write(f"{uuid.uuid4().hex}.json", json.dumps(self._unsaved).encode())
        self._unsaved, self._saved_s = {}, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._save()
