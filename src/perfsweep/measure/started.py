"""What a trial shows of the settings that it really ran with."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

#: A name that has more values than this in one log is a measurement.
_MOST_VALUES = 3
_MOST_COMPLAINTS = 8
_MOST_WORDS = 1_000
_VALUE = r"""['"]?(?: \.{3,} | ?[:=] ?| set by environment to )['"]?([^\s,;|'")}]{1,200})"""
#: `env`, `export -p` and `set -x` print a variable whether or not anything reads it.
_OF_THE_SHELL = re.compile(r"(?: *\d+: )?(?:\++ .*|export |declare -x )?")
_OF_BASH = r"[^\n]{0,200}?: line \d{1,9}: [^\n]{1,200}: (?:command not found|No such file or directory)"
#: How the tools that switch environments say that they could not.
OF_A_TOOL = {
    "conda": r"CondaError|CommandNotFoundError|EnvironmentNameNotFound|EnvironmentLocationNotFound|Not a conda env",
    "mamba": r"critical libmamba",
    "module": r"Lmod has detected the following error|ERROR: Unable to locate a modulefile",
    "spack": r"==> Error: ",
}
_COMPLAINT = re.compile(rf"(?m)^(?:{_OF_BASH}|(?:{'|'.join(OF_A_TOOL.values())})[^\n]{{0,200}})")
_SHELLS = re.compile(r"(?:.*/)?(?:(?:ba|z|da|tc|c|k)?sh|sleep|tee|cat|grep|tail|awk|sed|timeout)")
_SAME = {"on": "true", "yes": "true", "1": "true", "off": "false", "no": "false", "0": "false", "null": "none"}


@dataclass(frozen=True)
class Started:
    #: By the name of a varied parameter, the values that the log gives it.
    printed: Mapping[str, Sequence[str]]
    #: Digests of the words of its programs' command lines and search paths. Empty if it was too short to be seen.
    words: Sequence[str]
    #: The lines in which bash, conda and the like say that a command failed.
    complaints: Sequence[str]


def read_started(log: str, processes: str, names: Iterable[str], folder: str, labels: Collection[str] = ()) -> Started:
    """`log` is the start of the log, `processes` what job.sh noted, and `folder` the name of the trial's own.

    A word that has one of the `labels` in it shows nothing, as in `--run-name $PERFSWEEP_VARIANT`.
    """
    printed = {name: values for name in names if 0 < len(values := _printed(log, name)) <= _MOST_VALUES}
    complaints = [re.sub(r"^\S*/(?=workload\.sh: )", "", line).strip() for line in _COMPLAINT.findall(log)]
    return Started(printed, _words(processes, folder, labels), [*dict.fromkeys(complaints)][:_MOST_COMPLAINTS])


def plainly(value: str) -> str:
    """One spelling for True, true and on, and for 2 and 2.0."""
    text = value.lower()
    if re.fullmatch(r"[-+]?\d{1,15}(?:\.\d*)?(?:e[-+]?\d{1,2})?", text):
        text = f"{float(text):.12g}"
    return _SAME.get(text, text)


def _printed(log: str, name: str) -> list[str]:
    """A program prints a config's key without its section, and in whatever case."""
    key = "[-_]".join(map(re.escape, re.split("[-_]", name.lstrip("+").rpartition(".")[2])))
    values = []
    for found in re.finditer(rf"(?i)\b({key}){_VALUE}", log):
        before = log[log.rfind("\n", 0, found.start()) + 1 : found.start()]
        is_an_export = found[1].isupper() and log[found.end(1)] == "=" and _OF_THE_SHELL.fullmatch(before)
        if not is_an_export and not before.startswith("+"):
            values.append(found[2].rstrip("."))
        if len({*values}) > _MOST_VALUES:
            break
    return [*dict.fromkeys(values)]


def _words(processes: str, folder: str, labels: Collection[str]) -> list[str]:
    """A word is taken with the one before it, so that `--tp 2 --pp 4` is not `--tp 4 --pp 2`."""
    # Each trial has another port.
    if port := re.search(r"\0PERFSWEEP_PORT=(\d+)\0", processes):
        processes = re.sub(rf"(?<!\d){port[1]}(?!\d)", "PORT", processes)
    programs = [re.split("[\0:]", line) for line in processes.split("\0\n") if line]
    programs = [words for words in programs if not _SHELLS.fullmatch(words[0])]
    pairs = {f"{before}\0{word}" for words in programs for before, word in zip(["", *words], words, strict=False)}
    if labels:
        labelled = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, labels))})(?![^\W_])")
        pairs = {each for each in pairs if not labelled.search(each.replace(folder, ""))}
    digests = (hashlib.sha256(each.replace(folder, "").encode(errors="replace")).hexdigest()[:8] for each in pairs)
    return sorted(digests)[:_MOST_WORDS]
