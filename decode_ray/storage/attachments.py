"""The files that travel with a dataset or a model, such as the banks, and the versions of its features."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from decode_ray.config.user_code import Files
from decode_ray.errors import UserError
from decode_ray.features.sets import version
from decode_ray.storage.folder import Folder


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def described(sets: Iterable[str], files: Files) -> dict[str, Any]:
    """What a manifest or a model's description says of them."""
    versions = {name: version(name, files) for name in sets}
    return {"feature_versions": versions, "files": {name: checksum(text) for name, text in files}}


def names_in(document: dict[str, Any], where: Folder) -> list[str]:
    names = list(document.get("files", {}))
    if not all(re.fullmatch(r"\w+\.\w+", name) for name in names):
        raise UserError(f"{where} is damaged: it lists a file that is not its own")
    return names


def write_files(folder: Folder, files: Files) -> None:
    for name, text in files:
        folder.write(name, text.encode())


def read_files(folder: Folder, document: dict[str, Any], spare: Files = ()) -> Files:
    """The files that `document` lists. One of the `spare` ones that has the right checksum saves reading it."""
    if "files" not in document:  # it is older than this list, and so was made with the first banks
        from decode_ray.features.tracks.banks import shipped_banks

        return (("banks.json", shipped_banks(1)),)
    files = []
    for name in names_in(document, folder):
        text = dict(spare).get(name, "")
        if checksum(text) != document["files"][name]:
            text = folder.read(name).decode(errors="replace")
        if checksum(text) != document["files"][name]:
            raise UserError(f"{folder / name} is truncated or altered: its checksum is not the one that was stored")
        files.append((name, text))
    return tuple(files)


def stored_versions(document: dict[str, Any], sets: Iterable[str], files: Files) -> dict[str, str]:
    """The version of each feature set that was stored. A document that states none holds version 1 of each."""
    if "feature_versions" in document:
        return dict(document["feature_versions"])
    return {name: "1" + "".join(version(name, files).partition("+")[1:]) for name in sets}


def check_current(versions: dict[str, str], files: Files, where: object, remedy: str) -> None:
    """Refuse features that this release would compute otherwise."""
    for name, stored in versions.items():
        if stored != version(name, files):
            raise UserError(
                f"{where} has {name} features of version {stored}, "
                f"and this release makes {version(name, files)}: {remedy}"
            )
