"""Keeps the credentials that this process has come across out of what it shows.

Settings are handed to `learn` where they come in: from a file, the command line or the store. Text is handed to
`blot` where it leaves: for the terminal, a page, a file or Prefect. What lies between works with the real values.
"""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from perfsweep.credentials.finding import SHORTEST, find, in_a_message, is_a_word

#: What has been blotted out already, also as Markdown has it.
_BLOT = r"(?P<blot>\[secret [A-Z0-9_ ]+\\?\])"


class _Known:
    def __init__(self) -> None:
        #: For each value: its longest stretch that no escaping changes, its pattern, and what is shown in its place.
        self.values: dict[str, tuple[str, re.Pattern[str], str]] = {}
        self._uses = Counter[str]()
        self._adding = threading.RLock()

    def clear(self) -> None:
        with self._adding:
            self.values, self._uses = {}, Counter()

    def add(self, found: Iterable[tuple[str, str]]) -> bool:
        """Whether any is new. No two are shown alike, so two variants that differ only in one stay two."""
        if not (new := [(value, name.upper()) for value, name in found if value not in self.values]):
            return False
        with self._adding:
            shown = {}
            for value, name in new:
                if value not in self.values and value not in shown:
                    self._uses[name] += 1
                    shown[value] = f"[secret {name} {self._uses[name]}]" if self._uses[name] > 1 else f"[secret {name}]"
            self.show_as(shown)
        return True

    def show_as(self, shown: Mapping[str, str]) -> None:
        with self._adding:
            values = self.values | {
                value: (max(re.split(r"[^A-Za-z0-9]", value), key=len), _pattern(value), shown[value])
                for value in shown
            }
            self.values = dict(sorted(values.items(), key=lambda each: -len(each[0])))

    def blot(self, text: str) -> str:
        for stretch, pattern, shown in self.values.values():
            if stretch in text:
                text = pattern.sub(partial(_in_place_of, shown), text)
        return text


_known = _Known()


def learn(settings: object) -> None:
    remember(find(settings))


def remember(found: Mapping[str, str]) -> None:
    """Credentials that have been found, each with its name."""
    _known.add(found.items())


def show_as(shown: Mapping[str, str]) -> None:
    """For text that is made of a credential, and no longer has it whole."""
    _known.show_as(shown)


def forget() -> None:
    _known.clear()


def blot(text: str) -> str:
    text = _known.blot(text)
    return _known.blot(text) if len(text) > SHORTEST and _known.add(in_a_message(text)) else text


def blot_all(document: Any) -> Any:
    """A copy of dicts and lists of text."""
    if isinstance(document, str):
        return blot(document)
    if isinstance(document, dict):
        return {blot_all(key): blot_all(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [*map(blot_all, document)]
    return document


def is_blotted(text: str) -> bool:
    return bool(re.search(_BLOT, text))


def whole_number(digits: str) -> str:
    """The pattern of a secret that is a number. The same digits inside a measurement are not the secret."""
    return rf"(?<!\d)(?<!\d\.){digits}(?!\.?\d)"


def _pattern(value: str) -> re.Pattern[str]:
    """It also finds the value as JSON, a URL, HTML, Markdown, CSV or a shell escapes it."""
    pattern = "".join(each if each.isascii() and each.isalnum() else _escaped(each) for each in value)
    if value.isdecimal():
        pattern = whole_number(value)
    elif all(is_a_word(part) or len(part) < SHORTEST for part in value.split(":")):
        pattern = rf"(?<!\w){pattern}(?!\w)"
    return re.compile(f"{_BLOT}|{pattern}")


def _in_place_of(shown: str, match: re.Match[str]) -> str:
    return match["blot"] or shown


def _escaped(sign: str) -> str:
    quoted = {"'": r"""|'"'"'|'\\''|''""", '"': '|""', " ": r"|\+"}.get(sign, "")
    in_a_url = "".join(f"%{byte:02x}" for byte in sign.encode(errors="replace"))
    return rf"`?(?:&#?\w{{2,6}};|(?i:{in_a_url}|\\u{ord(sign):04x}){quoted}|\\{{0,3}}{re.escape(sign)})"
