"""How a variant is shown to a person: by what differs from the baseline. What is stored keeps the whole name."""

import re
from collections.abc import Iterable, Mapping

from perfsweep.plan.grid import label, params_in

THE_BASELINE = "the baseline"


def shown_names(baseline: str, names: Iterable[str]) -> dict[str, str]:
    """By the whole name, for those that are made of the baseline's parameters. It takes two or more."""
    base, every = params_in(baseline), dict.fromkeys([baseline, *names])
    if len(base) < 2 or len(every) < 2:
        return {}
    shown = {}
    for name in every:
        if label(own := params_in(name)) == name and [*own] == [*base]:
            shown[name] = label({key: value for key, value in own.items() if value != base[key]}) or THE_BASELINE
    # A name that the user gave to another variant keeps its meaning.
    return {name: short for name, short in shown.items() if short not in every}


def with_shown_names(text: str, shown: Mapping[str, str]) -> str:
    if not (present := sorted((name for name in shown if name in text), key=len, reverse=True)):
        return text
    return re.sub("|".join(map(re.escape, present)), lambda found: shown[found[0]], text)


def as_sentence(words: str, shown: Mapping[str, str]) -> str:
    """It may begin with a variant's name, which keeps its letters."""
    words = with_shown_names(words, shown)
    if words.startswith(THE_BASELINE):
        words = words[0].upper() + words[1:]
    return f"{words}."
