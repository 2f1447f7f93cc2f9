"""Settings as people type them, in a YAML file or a flag."""

import decimal
import re
from collections.abc import Iterable
from typing import Any

import yaml

from decode_ray.errors import UserError

NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$")
_NULL = re.compile(r"(|~|null|Null|NULL)$")


def scalar(text: str) -> Any:
    """A decimal number, or None for null. Anything else stays text, for the setting's own type to judge."""
    if NUMBER.match(text):
        value = decimal.Decimal(text)
        return (
            int(value)
            if "." not in text and value == value.to_integral_value() and abs(value) < 2**63
            else float(value)
        )
    return None if _NULL.match(text) else text


def without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """As `dict`, but a key that comes twice is refused, where `dict` would drop the first."""
    result = {}
    for key, value in pairs:
        if key in result:
            raise UserError(f"{key} is given twice: put its values in one place")
        result[key] = value
    return result


class _Loader(yaml.SafeLoader):
    """Without YAML 1.1's guesses, which read 010 as 8, 1:30 as 90, no as false and 2027-01-02 as a date."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # noqa: RUF012

    def construct_text(self, node: yaml.ScalarNode) -> Any:
        return node.value if node.style else scalar(node.value)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        without_repeats((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)


def read_yaml(content: bytes) -> Any:
    try:
        return yaml.load(content, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"not valid YAML: {' '.join(str(error).split())}") from None
