"""The `search` section."""

import math
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from perfsweep.sweep.values import Mistake, Params, Section

#: How many screened variants meet the baseline in full blocks.
USUAL_LEADERS, MOST_LEADERS = 3, 4
_FEWEST_TRIES, _FEWEST_ROUNDS, _MOST_ROUNDS = 4, 6, 20


class Search(Section):
    model_config = ConfigDict(use_attribute_docstrings=True)

    tries: int | None = Field(None, ge=2)
    """The most variants of a case that are run at all. Default: a quarter."""
    screen: Params = {}
    """Parameters for the short trials that only sort the variants."""
    at_once: int | None = Field(None, ge=1)
    """How many variants of a case are screened side by side."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Another seed begins with other variants."""

    def tries_of(self, variants: int) -> int:
        return min(variants, self.tries or max(_FEWEST_TRIES, variants // 4))

    def round_size(self, variants: int, cases: int) -> int:
        """Small enough to learn from each round. Several cases learn as much with fewer variants of each."""
        tries = self.tries_of(variants)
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
