"""What a search found besides its choice, as tables and sentences."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from perfsweep.judge.model import Results, SearchResult, ValueTried
from perfsweep.report.layout import Cell, Sheet
from perfsweep.report.sheets import by_case
from perfsweep.sweep.built_in import in_words
from perfsweep.wording import count, listed, percent, quantity

_MOST_EDGES, _MOST_VALUES = 8, 12
_PLAIN = r"[-/]?\w[\w./+-]*"


def to_paste(search: SearchResult) -> str:
    """The choice's parameters, as a line of a sweep file. A sweep reads every value as text, so 4 needs no quotes."""
    values = (
        f"{name}: {value if re.fullmatch(_PLAIN, value) else json.dumps(value, ensure_ascii=False)}"
        for name, value in search.params.items()
    )
    return f"params: {{{', '.join(values)}}}" if search.params else ""


def parameters(results: Results) -> Sheet | None:
    sheet = Sheet(["case", "parameter", "the fastest with each value"], [])
    sheet.caption = "From one screening trial a variant. A percentage is the extra time against the fastest of all."
    for search in results.search:
        for name, values in by_parameter(search).items():
            shown = values if len(values) <= _MOST_VALUES else [each for each in values if each.tried][:_MOST_VALUES]
            words = [f"{each.value or '(unset)'}: {outcome(each)}" for each in shown]
            words += [f"{len(values) - len(shown):,} more"] * (len(shown) < len(values))
            sheet.rows += [[Cell(search.case), Cell(name), Cell(" \u00b7 ".join(words))]] * bool(search.screened)
    return by_case(sheet) if sheet.rows else None


def by_parameter(search: SearchResult) -> dict[str, list[ValueTried]]:
    found = defaultdict(list)
    for each in search.values:
        found[each.parameter].append(each)
    return found


def outcome(value: ValueTried) -> str:
    if value.behind_pct is None:
        return f"{value.tried:,} failed" if value.tried else "not tried"
    return f"+{percent(value.behind_pct)}%" if value.behind_pct else "best"


def edges(search: SearchResult, most: int = _MOST_EDGES) -> Sheet | None:
    changes = defaultdict(list)
    for each in search.edges:
        changes[each.variant].append(f"{each.parameter}={each.value} ({each.unfit})")
    rows = [[Cell(name), Cell(", ".join(own))] for name, own in changes.items()]
    return Sheet(["this fits", "but not with"], [], rows[:most]) if rows else None


def screened(results: Results, search: SearchResult) -> Sheet:
    memory, has_memory = in_words(search.memory), any(each.memory_gb for each in search.screened)
    numeric = ["measured", "extra time", memory]
    sheet = Sheet(["variant", *numeric, "outcome"], numeric)
    for each in search.screened:
        value = quantity(each.value, results.unit) if each.value else ""
        behind = "" if each.behind_pct is None else f"{percent(each.behind_pct, '+')}%"
        figures = value, behind, f"{each.memory_gb:,.1f} GB" if each.memory_gb else ""
        sheet.rows.append(
            [*map(Cell, (each.variant, *figures)), Cell(each.unfit or "ok", "infeasible" * bool(each.unfit))]
        )
    return sheet if has_memory else sheet.without(memory)


def about_the_rest(results: Results, search: SearchResult) -> str:
    """What was tried and what was not."""
    unfit = sum(bool(each.unfit) for each in search.screened)
    said = (
        f"{search.tried:,} of {count(search.of, 'variant')} tried"
        + f", of which {unfit:,} could not be used" * bool(unfit)
    )
    if not search.untried_neighbours:
        return f"{said}."
    said += f". Not tried, and one step from the choice: {listed(search.untried_neighbours)}."
    if results.state != "done" or not results.folder:
        return said
    flags = ["--case", search.case] * (len(results.search) > 1) + ["--variant", search.untried_neighbours[0]]
    return f"{said} To try one: `{shlex.join(['perfsweep', 'extend', results.run_id, *flags])}`"


def paragraphs(results: Results) -> Iterator[tuple[str, list[str]]]:
    """For each case, the line to paste and the sentences that go with it."""
    choices = {each.case: each.variant for each in results.choices}
    for search in results.search:
        near = [
            f"{each.parameter}={each.value} ({each.unfit})"
            for each in search.edges
            if each.variant == choices[search.case]
        ]
        sentences = [
            about_the_rest(results, search),
            *[f"The choice stops fitting with {listed(near, 6)}."] * bool(near),
        ]
        yield to_paste(search), [f"{search.case}: {sentences[0]}" if search.case else sentences[0], *sentences[1:]]
