"""Keeps secrets' values out of what perfsweep stores and shows."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import quote, quote_plus

from perfsweep.credentials.blotting import blot, show_as
from perfsweep.credentials.finding import SHORTEST, is_a_word, self_evident
from perfsweep.errors import InputError
from perfsweep.remote import fingerprints
from perfsweep.remote.fingerprints import Fingerprint
from perfsweep.remote.folders import slug
from perfsweep.store.tables import Run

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


def fingerprints_of(secrets: Mapping[str, str], salt: str) -> set[Fingerprint]:
    return {fingerprints.take(name, salt, form) for name, value in secrets.items() for form in _forms(value)}


def _forms(value: str) -> set[bytes]:
    """As it is and as programs escape it. Also line by line, since srun puts a prefix before each line."""
    forms = {value.strip(), *(line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST)}
    for text in set(forms):
        in_json = [json.dumps(text, ensure_ascii=as_ascii)[1:-1] for as_ascii in (True, False)]
        forms |= {*in_json, json.dumps(in_json[0])[1:-1], in_json[0].replace("/", r"\/")}
        forms |= {re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json[1])}  # Go's JSON
        raw = text.encode(errors="surrogateescape")
        forms |= {repr(text)[1:-1], repr(raw)[2:-1], quote(raw), quote(raw, safe=""), quote_plus(raw)}
        # As YAML, bash's `set -x`, Python's shlex and bash's `export -p` write it.
        forms |= {text.replace("'", quoted) for quoted in ("''", r"'\''", r"\'", "'\"'\"'")}
        forms |= {re.sub(r'(["$`\\])', r"\\\1", text)}
    return {form.encode(errors="surrogateescape") for form in forms}


class Redactor:
    def __init__(
        self,
        secrets: Mapping[str, str],
        *,
        guess: bool = False,
        earlier: Collection[Fingerprint] = (),
        found: Mapping[str, str] = {},
    ) -> None:
        """With `guess`, also what is named like a secret: the tools write down those of their own config.

        `earlier` are the fingerprints of the values that the run has had, and `found` names undeclared ones.
        """
        self._guess = guess
        named = [*((name.upper(), value) for value, name in found.items()), *secrets.items()]
        self._names = {form: name for name, value in named for form in _forms(value)}
        salts = {each.salt for each in earlier}
        self._unknown = set(earlier).difference(*(fingerprints_of(secrets, salt) for salt in salts))

    def __call__(self, text: bytes) -> bytes:
        names = self._names | {form: name for name, form in fingerprints.find(self._unknown, text)}
        names = {
            value.encode("latin-1", "replace"): name.upper() for value, name in self_evident(text.decode("latin-1"))
        } | names
        if present := sorted((form for form in names if form in text), key=len, reverse=True):
            pattern = b"|".join(map(re.escape, present))
            text = re.sub(pattern, lambda found: f"[secret {names[found[0]]}]".encode(), text)
        return _ASSIGNED.sub(rb"\1[secret]", text) if self._guess else text

    def copy(self, source: IO[bytes], target: Path) -> None:
        with target.open("wb") as file:
            while piece := source.read(_PIECE):
                file.write(self(piece + source.readline(64 * _PIECE)))


def hide_folders(run: Run) -> None:
    """A trial that 0.2.0 or earlier began has its variant's whole name in that of its folder."""
    variants = {trial.variant for job in run.jobs for trial in job.trials}
    names = {slug(name): slug(shown) for name in variants if (shown := blot(name)) != name}
    show_as({old: new for old, new in names.items() if old not in new})


def shown_log(file: Path) -> Iterator[str]:
    """A collected log, in pieces. It may hold credentials that were not known when it was collected."""
    if file.exists():
        with file.open(encoding="utf-8", errors="replace", newline="\n") as stream:
            while piece := stream.read(_PIECE):
                yield blot(piece + stream.readline(_PIECE))


@dataclass
class RunSecrets:
    values: Mapping[str, str]
    #: Gives the credentials that nobody declared, each with its name.
    undeclared: Callable[[], Mapping[str, str]]
    #: Of every value that the run's secrets have had.
    fingerprints: Collection[Fingerprint] = ()

    def redactor(self, *, guess: bool = False) -> Redactor:
        """For what is measured. A password such as `throughput` stays, and is blotted out only when it is shown."""
        found = {value: name for value, name in self.undeclared().items() if not is_a_word(value)}
        return Redactor(self.values, guess=guess, earlier=self.fingerprints, found=found)

    def holds(self, text: str, found: Mapping[str, str]) -> bool:
        """Whether it has a declared secret, or one of these."""
        redact = Redactor(self.values, earlier=self.fingerprints, found=found)
        return redact(text.encode()) != Redactor({})(text.encode())
