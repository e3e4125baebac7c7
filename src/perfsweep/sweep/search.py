"""The `search` section."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from perfsweep.sweep.values import Mistake, Params, Section

#: How many screened variants meet the baseline in full blocks.
USUAL_LEADERS, MOST_LEADERS = 3, 4
_FEWEST_TRIES, _FEWEST_ROUNDS, _MOST_ROUNDS = 4, 6, 20
#: With so many, a change can be tried alone and at the winner, and there are some left to find that winner.
TRIES_A_CHANGE = 4
#: Of an ablation's variants, those that show which two changes interact.
MOST_TOGETHER = 2

#: Each variant's own parameters.
_Variants = Collection[Mapping[str, str]]


class Search(Section):
    model_config = ConfigDict(use_attribute_docstrings=True)

    tries: int | None = Field(None, ge=2)
    """The most variants of a case that are run at all. Default: a quarter, or 4 for each on/off flag."""
    screen: Params = {}
    """Parameters for the short trials that only sort the variants."""
    at_once: int | None = Field(None, ge=1)
    """How many variants of a case are screened side by side."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Another seed begins with other variants."""

    def tries_of(self, variants: _Variants) -> int:
        usual, sizes = len(variants) // 4, _sizes(variants)
        if {*sizes} == {2} and len(variants) > len(sizes):
            usual = min(usual, TRIES_A_CHANGE * len(sizes))
        return min(len(variants), self.tries or max(_FEWEST_TRIES, usual))

    def most_compared(self, variants: _Variants) -> int:
        """In full blocks: the baseline, the leaders, and an ablation of two variants a setting."""
        leaders, settings = MOST_LEADERS + 1, len(_sizes(variants))
        if settings < 2:
            return leaders
        return max(leaders, min(self.tries_of(variants), leaders + 2 * settings + MOST_TOGETHER))

    def round_size(self, tries: int, cases: int) -> int:
        """Small enough to learn from each round. Several cases learn as much with fewer variants of each."""
        usual = min(4, tries // _FEWEST_ROUNDS) if cases < 3 else 2
        return self.at_once or max(2, usual, math.ceil(tries / _MOST_ROUNDS))

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_the_tries(cls, data: Any) -> Any:
        return {"tries": data} if isinstance(data, str) and data.isdecimal() else data

    @model_validator(mode="after")
    def _screens_the_same_thing(self) -> Self:
        if fixed := sorted(self.screen.keys() & {"gpus", "ref", "image"}):
            raise Mistake(f"with another `{fixed[0]}`, the order would say nothing. Remove it", "screen", fixed[0])
        return self


def _sizes(variants: _Variants) -> list[int]:
    """How many values each parameter has, of those that vary. Not to set it is one."""
    values = defaultdict(list)
    for name, value in (each for own in variants for each in own.items()):
        values[name].append(value)
    sizes = (len({*own}) if len(own) == len(variants) else len({*own}) + 1 for own in values.values())
    return [each for each in sizes if each > 1]
