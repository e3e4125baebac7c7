"""Users' text as words and lines of bash, in which it stays text."""

import shlex
from collections.abc import Mapping, Sequence


def quote_path(path: str) -> str:
    """A path on the cluster as one word, with a leading ~/ left for the cluster to expand."""
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)


def write_file(path: str, text: str) -> str:
    """The command that writes a file. printf is built into bash, so the text is in no process's arguments."""
    return f"printf %s {shlex.quote(text)} >{quote_path(path)}"


def exports(variables: Mapping[str, str]) -> str:
    """A line each. The names must have been checked."""
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def continued(words: Sequence[str]) -> str:
    """Arguments, quoted, a line each."""
    return "".join(f" \\\n  {shlex.quote(word)}" for word in words)
