"""Works out a sweep's `derived` parameters, and whether a variant meets its `require`."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from perfsweep.sweep import expressions
from perfsweep.sweep.model import Sweep
from perfsweep.sweep.values import Mistake, check_param
from perfsweep.sweep.yamlfile import Place


class Derivation:
    def __init__(self, sweep: Sweep, defaults: Mapping[str, str]) -> None:
        """`defaults` are the values of the configs, which an expression can read like parameters."""
        self._derived, self._require, self._defaults = sweep.derived, sweep.require, defaults
        places: list[tuple[Place, str]] = [(("derived", name), text) for name, text in sweep.derived.items()]
        places += [(("require", at), text) for at, text in enumerate(sweep.require)]
        #: Every name that an expression reads.
        self.reads: set[str] = set()
        for place, text in places:
            try:
                self.reads |= expressions.names_in(text)
            except ValueError as error:
                raise Mistake(str(error), *place) from error
        if twice := sorted(sweep.derived.keys() & sweep.params.keys()):
            raise Mistake("it is also under `params`. Keep one", "derived", twice[0])
        try:
            TopologicalSorter({name: self._needs(text) for name, text in sweep.derived.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise Mistake(
                f"this is a cycle: {' needs '.join(cycle)}. Give one of them a value under `params`",
                "derived",
                cycle[0],
            ) from error

    def unmet(self, params: Mapping[str, str], fixed: Collection[str]) -> str | None:
        """Why these parameters are ruled out. Only what a rule needs is derived, so a rule can guard a division."""
        known = self._without_derived(params, fixed)
        for at, text in enumerate(self._require):
            holds = self._evaluate(text, known, "require", at)
            if not isinstance(holds, int):
                raise Mistake(f"`{text}` is neither true nor false. Compare it with something", "require", at)
            if not holds:
                return f"`{text}` is false{self._with(text, known)}"
        return None

    def applied(self, params: Mapping[str, str], fixed: Collection[str]) -> dict[str, str]:
        """With the derived parameters, but for those that are `fixed` by a case, a variant or --set."""
        known = self._without_derived(params, fixed)
        for name in self._derived:
            self._derive(name, known)
        return known

    def _without_derived(self, params: Mapping[str, str], fixed: Collection[str]) -> dict[str, str]:
        return {name: value for name, value in params.items() if name in fixed or name not in self._derived}

    def _needs(self, text: str) -> list[str]:
        return [name for name in self._derived if name.removeprefix("+") in expressions.names_in(text)]

    def _derive(self, name: str, known: dict[str, str]) -> None:
        if name in known:
            return
        known[name] = expressions.as_text(self._evaluate(self._derived[name], known, "derived", name))
        try:
            check_param(name, known[name])
        except ValueError as error:
            raise Mistake(str(error), "derived", name) from error

    def _evaluate(self, text: str, known: dict[str, str], *place: str | int) -> object:
        for name in self._needs(text):
            self._derive(name, known)
        try:
            return expressions.evaluate(text, self._readable(known))
        except ValueError as error:
            raise Mistake(f"`{text[:200]}`{self._with(text, known)}: {error}", *place) from error

    def _readable(self, known: Mapping[str, str]) -> dict[str, str]:
        return {**self._defaults, **{name.removeprefix("+"): value for name, value in known.items()}}

    def _with(self, text: str, known: Mapping[str, str]) -> str:
        values = self._readable(known)
        used = [f"{name}={values[name]}" for name in sorted(expressions.names_in(text)) if name in values]
        return f" with {', '.join(used)}" if used else ""
