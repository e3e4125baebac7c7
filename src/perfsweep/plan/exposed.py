"""Secrets that a sweep gives as plain text, where it should have named them under `secrets`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from perfsweep.sweep.values import is_secret

#: A shorter value would also be blotted out of step times and other innocent text.
SHORTEST = 6

_ASSIGNED = re.compile(r"""(?<![\w$-])-{0,2}([A-Za-z_][\w-]{0,80})=['"]?([^\s'"$`;()]+)(?![^\s'";])""", re.ASCII)


def find_exposed(params: Iterable[Mapping[str, str]], scripts: Iterable[str]) -> dict[str, str]:
    """The name of each value. A number or a path is no secret, whatever it is called."""
    pairs = {pair for each in params for pair in each.items()}
    pairs |= {(name.replace("-", "_"), value) for script in scripts for name, value in _ASSIGNED.findall(script)}
    return {
        value.strip(): name
        for name, value in sorted(pairs)
        if is_secret(name) and len(value.strip()) >= SHORTEST and not re.fullmatch(r"[\d.,e+-]+|~?/\S*", value)
    }


def masked(document: Any, exposed: Mapping[str, str]) -> Any:
    """A copy of some text, or of dicts and lists of it, without those values."""
    if isinstance(document, str):
        for value in sorted(exposed, key=len, reverse=True):
            document = document.replace(value, f"[secret {exposed[value].upper()}]")
    elif isinstance(document, dict):
        return {key: masked(value, exposed) for key, value in document.items()}
    elif isinstance(document, list):
        return [masked(each, exposed) for each in document]
    return document
