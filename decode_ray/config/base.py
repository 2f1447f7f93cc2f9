"""The base of all settings, and how two of them differ."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decode_ray.errors import UserError


def setting(default: Any, description: str, *, flag: str | None = None, **limits: Any) -> Any:
    """A field with its help text and, where it has one, its short command-line flag."""
    return Field(default, description=description, json_schema_extra={"flag": flag} if flag else None, **limits)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: object, origin: str = "setting") -> Self:
        """Validate `values`, naming each wrong key in a `UserError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [
                f"{origin} {'.'.join(map(str, fault['loc']))}".rstrip()
                + ": "
                + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "))
                for fault in error.errors()
            ]
            raise UserError("; ".join(faults)) from None

    def changed(self, *changes: Mapping[str, Any]) -> Self:
        """A validated copy with `changes`, whose keys may be nested or dotted, as `prior.spin` is."""
        pairs = [pair for change in changes for pair in flatten(change)]
        values = self._kept(dict(pairs))
        for path, value in pairs:
            *parents, leaf = path.split(".")
            branch = values
            for parent in parents:
                branch = branch.setdefault(parent, {})
                if not isinstance(branch, dict):
                    raise UserError(f"setting {path}: {parent} has no parts")
            branch[leaf] = value
        return self.parse(values)

    def _kept(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The values that were given, and that still hold beside these dotted `changes`."""
        values = self.model_dump(exclude_unset=True)
        for name in values:
            if isinstance(part := getattr(self, name), Frozen):
                own = {path.partition(".")[2]: value for path, value in changes.items() if path.startswith(f"{name}.")}
                values[name] = part._kept(own)
        return values

    def part[Part: "Frozen"](self, kind: type[Part]) -> Part:
        """The fields that these settings share with `kind`."""
        return kind(**{name: getattr(self, name) for name in kind.model_fields})

    def flat(self) -> dict[str, Any]:
        """Every value under its dotted path."""
        return dict(flatten(self.model_dump(mode="json")))

    def differences(self, other: "Frozen", ours: str, theirs: str) -> list[str]:
        """One phrase for each value that `other` has otherwise."""
        own, others = self.flat(), other.flat()
        return [
            f"{key} is {own.get(key)} in {ours} but {others.get(key)} in {theirs}"
            for key in own | others
            if own.get(key) != others.get(key)
        ]


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
