"""Keeps secrets' values out of what perfsweep stores and shows."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from perfsweep.errors import InputError

#: A shorter value would also be blotted out of step times and other innocent text.
SHORTEST = 6

_PIECE = 1 << 20

_SECRET_NAME = r"(?<![A-Za-z])(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|PRIVATE)_KEY|AUTHORIZATION)(?![A-Za-z])"
_BEFORE_A_SECRET = rf"""{_SECRET_NAME}\w{{0,80}}['"]?(?:=|: )|(?:--hf_token|--wandb_key| -hf| -wdk)[ =]"""
_ASSIGNED = re.compile(rf"""((?:{_BEFORE_A_SECRET})['"]?)(?!\[secret)[^\s'",]+""".encode())


def check_secret(name: str, value: str) -> str:
    if len(value.strip()) < SHORTEST or "\0" in value:
        raise InputError(
            f"The secret {name} is not text of at least {SHORTEST} characters, so it could not be told apart in logs. "
            "Check its value, or make it a parameter if it is not secret."
        )
    return value


class Redactor:
    """Works line by line, since srun puts a prefix before each line of a secret that has several."""

    def __init__(self, secrets: Mapping[str, str], *, guess: bool = False) -> None:
        """With `guess`, also what is named like a secret: the tools write down those of their own config."""
        self._guess = guess
        self._names: dict[bytes, bytes] = {}
        for name, value in secrets.items():
            lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST]
            # The last form is how bash's `set -x` prints a quote.
            for form in (value.strip(), *lines, *(line.replace("'", r"'\''") for line in lines)):
                self._names[form.encode(errors="surrogateescape")] = f"[secret {name}]".encode()
        self._pattern = re.compile(b"|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))

    def __call__(self, text: bytes) -> bytes:
        text = self._pattern.sub(lambda found: self._names[found[0]], text) if self._names else text
        return _ASSIGNED.sub(rb"\1[secret]", text) if self._guess else text

    def copy(self, source: IO[bytes], target: Path) -> None:
        with target.open("wb") as file:
            while piece := source.read(_PIECE):
                file.write(self(piece + source.readline(64 * _PIECE)))
