"""What a column's name says that it holds."""

import re
from collections.abc import Iterable, Sequence

from decode_ray.errors import UserError
from decode_ray.tabular.names import UNIT, Vocabulary, listing

_ROLES = {
    "t": r"(t|times?|timestamps?)([_ ](s|sec|seconds))?",
    "flags": r"(tdi_)?flags?|gaps?",
    **{channel: rf"(tdi[_ ]?)?{channel}_?(1|1\.5|2)?" for channel in "AEXYZ"},
}
# A name that ends in a link, such as eta_12; lisagwresponse's datasets; lisainstrument's beat notes.
_SINGLE_LINK = re.compile(
    r"(^|[a-z_/])(12|23|31|13|32|21)$|^(tcb|tps)/y$|(^|/)(sci|isi|isc|tmi|rfi|ref)_(c|sb|usb|carrier)|(^|/)mprs$",
    re.IGNORECASE,
)


def role(name: str) -> str | None:
    """One of t, flags, A, E, X, Y and Z, or None for a column that is not used."""
    bare = re.sub(UNIT, "", name).strip()
    return next((key for key, pattern in _ROLES.items() if re.fullmatch(pattern, bare, re.IGNORECASE)), None)


def is_single_link(name: str) -> bool:
    return bool(_SINGLE_LINK.search(name))


def refuse_single_links(names: Iterable[str]) -> None:
    if any(map(is_single_link, names)):
        raise UserError("not TDI: it holds single links or beat notes; form X, Y and Z from them with pytdi")


def positional_names(width: int) -> list[str]:
    """The meaning of columns that have no names."""
    if width in (6, 7):
        raise UserError(f"{width} unnamed columns: name them, or if they are single links, form TDI with pytdi")
    if width not in (3, 4):
        raise UserError(f"{width} unnamed column(s), where t, A, E or t, X, Y, Z are needed")
    return list("tAE" if width == 3 else "tXYZ")


def find_time(names: Sequence[str]) -> int:
    found = [index for index, name in enumerate(names) if role(name) == "t"]
    if not found:
        raise UserError(f"no time column named t or time; found {listing(names)}")
    # Beside another time column, T is the third TDI channel.
    index = min(found, key=lambda index: (len(re.sub(UNIT, "", names[index]).strip()) == 1, "T" in names[index]))
    unit = re.search(UNIT, names[index])
    if unit and not re.search(r"\b(s|secs?|seconds?)\b", unit[1], re.IGNORECASE):
        raise UserError(f"the times are not in seconds: their column is {names[index]!r}")
    return index


def find_channels(names: Sequence[str]) -> dict[str, int]:
    """The columns of A and E, or else of X, Y and Z, followed by that of the flags if there is one."""
    roles = [role(name) for name in names]
    for channels in ("AE", "XYZ"):
        if all(channel in roles for channel in channels):
            wanted = [*channels, "flags"] if "flags" in roles else [*channels]
            for key in wanted:
                if len(same := [name for name in names if role(name) == key]) > 1:
                    raise UserError(f"more than one column could be {key}: {listing(same)}")
            return {key: roles.index(key) for key in wanted}
    for channels in ("AE", "XYZ"):
        if any(channel in roles for channel in channels):
            missing = " and ".join(channel for channel in channels if channel not in roles)
            raise UserError(f"channel {missing} is missing; found {listing(names)}")
    refuse_single_links(names)
    raise UserError(f"the channels are missing: A and E, or X, Y and Z, are needed; found {listing(names)}")


VOCABULARY = Vocabulary(
    role,
    positional_names,
    lambda names: list(find_channels(names).values()),
    find_time,
    "t, A, E or t, X, Y, Z",
    is_single_link,
)
