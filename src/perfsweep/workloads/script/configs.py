"""A workload's configs and arguments, and each trial's own rendering of them."""

import difflib
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from perfsweep.sweep import expressions
from perfsweep.sweep.values import Mistake, nearest
from perfsweep.sweep.workload import Workload
from perfsweep.workloads.script.config_files import ConfigFile, config_file

TEMPLATE = ".j2"
_PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")


class Configs:
    def __init__(self, workload: Workload, texts: Mapping[str, str] | None = None) -> None:
        """`texts` take the place of the workload's own."""
        self._args = workload.args
        self._texts = {path: (texts or {}).get(path, workload.texts[path]) for path in workload.configs}
        self._files: dict[str, ConfigFile] = {}
        #: The parameters that the templates and the arguments name.
        self.reads = {name.removeprefix("+") for each in workload.args for name in _PLACEHOLDER.findall(each)}
        for at, (path, text) in enumerate(self._texts.items()):
            try:
                if path.endswith(TEMPLATE):
                    self.reads |= expressions.names_in(text, is_template=True)
                else:
                    self._files[path] = config_file(path, text)
            except ValueError as error:
                raise Mistake(f"{path}: {error}", "workload", "configs", at) from error

    @cached_property
    def keys(self) -> list[str]:
        return [*dict.fromkeys(key for each in self._files.values() for key in each.keys)]

    @cached_property
    def values(self) -> dict[str, str]:
        """Where two configs have a key, the first one's."""
        return {key: value for each in reversed(self._files.values()) for key, value in each.values.items()}

    @property
    def originals(self) -> dict[str, str]:
        """By the path of each one's rendering."""
        return {path.removesuffix(TEMPLATE): text for path, text in self._texts.items()}

    def paths_for(self, name: str) -> list[str]:
        """The configs in which this parameter sets a value. A new key goes to the first that has its section."""
        key = name.removeprefix("+")
        found = [path for path, each in self._files.items() if key in each.keys]
        if found or key == name:
            return found
        return sorted(self._files, key=lambda path: key.rpartition(".")[0] not in self._files[path].keys)[:1]

    def check_value(self, name: str, value: str) -> None:
        for path in self.paths_for(name):
            try:
                self._files[path].typed(name, value)
            except ValueError as error:
                raise ValueError(f"`{name}` in {path}: {error}") from error

    def check(self, params: Mapping[str, str], implied: Mapping[str, str]) -> None:
        """Raises ValueError where `rendered` would, and is quicker."""
        for name, value in params.items():
            if implied.get(name) != value:
                self.check_value(name, value)
        if len(self._files) < len(self._texts):
            self.rendered(params, implied)

    def rendered(self, params: Mapping[str, str], implied: Mapping[str, str]) -> dict[str, str]:
        """By the path of each rendering. An `implied` parameter can be named, but replaces no value."""
        renderings = {}
        for at, (path, text) in enumerate(self._texts.items()):
            try:
                if path in self._files:
                    own = {name: value for name, value in params.items() if implied.get(name) != value}
                    own = {name: value for name, value in own.items() if path in self.paths_for(name)}
                    renderings[path] = self._files[path].with_values(own)
                else:
                    renderings[path.removesuffix(TEMPLATE)] = expressions.render(text, self._readable(params))
            except ValueError as error:
                raise Mistake(f"{path}: {error}", "workload", "configs", at) from error
        return renderings

    def arguments(self, params: Mapping[str, str]) -> list[str]:
        known = self._readable(params)
        for at, each in enumerate(self._args):
            for name in _PLACEHOLDER.findall(each):
                if name.removeprefix("+") not in known:
                    cure = nearest(name, [*known][:500]) if re.fullmatch(r"[\w.-]+", name) else "Use `derived`"
                    raise Mistake(f"there is no parameter `{name}`. {cure}", "workload", "args", at)
        return [_PLACEHOLDER.sub(lambda found: known[found[1].removeprefix("+")], each) for each in self._args]

    def _readable(self, params: Mapping[str, str]) -> dict[str, str]:
        return self.values | {name.removeprefix("+"): value for name, value in params.items()}


def difference(path: str, before: str, after: str) -> Iterator[str]:
    """What differs in two texts of the config at this path, as lines after - or +."""
    if path.endswith(TEMPLATE):
        lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
        yield from (line for line in [*lines][2:] if not line.startswith("@@"))
        return
    old, new = (config_file(path, text).lines for text in (before, after))
    for key in old | new:
        if old.get(key) != new.get(key):
            yield from (f"{sign} {own[key]}" for sign, own in (("-", old), ("+", new)) if key in own)
