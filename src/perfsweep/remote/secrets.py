"""Keeps secrets' values out of what perfsweep stores and shows."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO
from urllib.parse import quote, quote_plus

from perfsweep.credentials.blotting import blot, show_as, whole_number
from perfsweep.credentials.finding import SHORTEST, in_a_log, is_a_word, self_evident
from perfsweep.errors import InputError
from perfsweep.remote import fingerprints
from perfsweep.remote.fingerprints import Fingerprint
from perfsweep.remote.folders import slug
from perfsweep.store.tables import Run

_PIECE = 1 << 20
#: What a log prints with more values than this is an id, and searching for them all would take too long.
_MOST_OF_A_NAME = 16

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


def _as_pattern(form: bytes) -> bytes:
    return whole_number(form.decode()).encode() if form.isdigit() else re.escape(form)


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
        self._printed = defaultdict[str, set[str]](set)

    def __call__(self, text: bytes) -> bytes:
        """A credential that the text gives away by its name is also blotted out of later texts."""
        readable = text.decode("latin-1")
        for value, name in in_a_log(readable):
            if len(self._printed[name]) < _MOST_OF_A_NAME:
                self._printed[name].add(value)
        printed = [(value, name) for name, values in self._printed.items() for value in values]
        names = {
            value.encode("latin-1", "replace"): name.upper() for value, name in (*printed, *self_evident(readable))
        }
        names |= self._names | {form: name for name, form in fingerprints.find(self._unknown, text)}
        if present := sorted((form for form in names if form in text), key=len, reverse=True):
            pattern = b"|".join(map(_as_pattern, present))
            text = re.sub(pattern, lambda found: f"[secret {names[found[0]]}]".encode(), text)
        return _ASSIGNED.sub(rb"\1[secret]", text) if self._guess else text

    def copy(self, source: IO[bytes], target: Path) -> None:
        with target.open("wb") as file:
            while piece := source.read(_PIECE):
                file.write(self(piece + source.readline(64 * _PIECE)))


def hide_folders(run: Run) -> None:
    """A trial that 0.2.0 or earlier began has its variant's whole name in that of its folder."""
    variants = {trial.variant for trial in run.trials}
    names = {slug(name): slug(shown) for name in variants if (shown := blot(name)) != name}
    show_as({old: new for old, new in names.items() if old not in new})


def shown_text(file: Path) -> Iterator[bytes]:
    """A collected file, in pieces. It may hold credentials that were not known when it was collected."""
    redact = Redactor({})
    if file.exists():
        with file.open(encoding="utf-8", errors="surrogateescape", newline="\n") as stream:
            while piece := stream.read(_PIECE):
                yield redact(blot(piece + stream.readline(_PIECE)).encode(errors="surrogateescape"))


@dataclass
class RunSecrets:
    values: Mapping[str, str]
    #: Gives the credentials that nobody declared, each with its name.
    undeclared: Callable[[], Mapping[str, str]]
    #: Of every value that the run's secrets have had.
    fingerprints: Collection[Fingerprint] = ()
    #: Those of `undeclared` that stand in the stored settings, where whoever shows the run finds them again.
    written: Mapping[str, str] = field(default_factory=dict)

    def redactor(self, *, guess: bool = False) -> Redactor:
        """For what is measured. A password such as `throughput` stays, if it can be blotted out when it is shown."""
        spared = {value for value in self.written if is_a_word(value)}
        found = {value: name for value, name in self.undeclared().items() if value not in spared}
        return Redactor(self.values, guess=guess, earlier=self.fingerprints, found=found)

    def for_artifacts(self) -> "RunSecrets":
        """They are served as they are kept, so nothing is spared."""
        return replace(self, written={})

    def holds(self, text: str, found: Mapping[str, str]) -> bool:
        """Whether it has a declared secret, or one of these."""
        redact = Redactor(self.values, earlier=self.fingerprints, found=found)
        return redact(text.encode()) != Redactor({})(text.encode())
