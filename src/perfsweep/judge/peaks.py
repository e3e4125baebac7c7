"""Each variant's best row of a table among those that keep the limits, as a server's throughput within a latency."""

from collections.abc import Iterator, Mapping, Sequence

from perfsweep.judge.advice import Advice
from perfsweep.judge.choice import choose, gains
from perfsweep.judge.model import Best, Peak
from perfsweep.judge.names import as_sentence
from perfsweep.judge.side_metrics import limits
from perfsweep.sweep.built_in import in_words
from perfsweep.wording import listed, quantity, row_name

_MOST_NAMED = 4


def over_a_limit(row: Advice, name: str) -> bool:
    return "broken" in limits(row.sides[name], row.declared).values()


def _is_shown(row: Advice, name: str) -> bool:
    """A row that lacks a limit's figure, or enough trials for a verdict, counts only where the variant has no other."""
    side = row.sides[name]
    return len(side.measured) >= row.rules.fewest and "not checked" not in limits(side, row.declared).values()


def best_rows(rows: Mapping[str, Advice]) -> dict[str, Best]:
    """A variant that keeps the limits in no row is left out."""
    first, found = next(iter(rows.values())), {}
    better = max if first.metric.higher_is_better else min
    for name in first.feasible:
        kept = [at for at, row in rows.items() if not over_a_limit(row, name)]
        kept = [at for at in kept if _is_shown(rows[at], name)] or kept
        if own := [Best(at, value) for at in kept if (value := rows[at].variant(name).value)]:
            found[name] = better(own, key=lambda each: each.value)
    return found


def peak(rows: Mapping[str, Advice], by: str, best: Mapping[str, Best], limited: Sequence[str]) -> Peak:
    """The best rows are held against each other as any variants are. One that has none stands with its first row."""
    first_at, first = next(iter(rows.items()))
    places = {name: best[name].at if name in best else first_at for name in first.params}
    advice = first.with_rows([each for name, at in places.items() for each in rows[at].rows if each.variant == name])
    choice = choose(advice)
    said = [*_figures(first, by, best, limited)]
    if len(first.params) > 1 and best:
        said.append(f"By those rows, {choice.reason[0].lower()}{choice.reason[1:]}")
    at = f"{by} {row_name(places[choice.variant], by)}" if choice.variant else ""
    return Peak(choice.variant, at, choice.is_baseline, next(gains([advice], [choice]), None), " ".join(said))


def _figures(row: Advice, by: str, best: Mapping[str, Best], limited: Sequence[str]) -> Iterator[str]:
    limit = f"the {'limits' if len(limited) > 1 else 'limit'} on {listed([*map(in_words, limited)])}"
    if not best:
        yield f"No choice: no variant keeps {limit} at any {by}."
        return
    names = sorted(best, key=lambda name: best[name].value, reverse=row.metric.higher_is_better)
    figures = [
        f"{name} reaches {quantity(best[name].value, row.metric.unit)} at {by} {row_name(best[name].at, by)}"
        for name in names[:_MOST_NAMED]
    ]
    yield as_sentence(f"Within {limit}, {figures[0]}", row.shown)
    yield from (as_sentence(each, row.shown) for each in figures[1:])
    if never := [name for name in row.feasible if name not in best and row.sides[name].measured]:
        yield as_sentence(f"{listed(never)} {'keep' if len(never) > 1 else 'keeps'} {limit} at no {by}", row.shown)
