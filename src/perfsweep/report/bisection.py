"""A bisection's results, as a sentence and a table."""

from collections.abc import Callable

from perfsweep.hints import Hint
from perfsweep.report.layout import Cell, Sheet
from perfsweep.report.phrases import change_and_interval
from perfsweep.strategies.bisect.progress import BisectionResults
from perfsweep.strategies.bisect.search import short
from perfsweep.wording import count


def answer(found: BisectionResults, *, is_running: bool = False) -> str:
    good, left = short(found.last_good), [*map(short, found.candidates)]
    among = f"one of {', '.join(left)}" if len(left) < 6 else f"one of the {len(left)} from {left[0]} to {left[-1]}"
    return {
        "found": f"The first slow {found.param} is {left[0]}{f' ({found.subject})' if found.subject else ''}. "
        f"The last good one is {good}.",
        "narrowed": f"The first slow {found.param} is {among}. Those before {left[-1]} could not be judged.",
        "no difference": f"{left[-1]} is not slower than {good}, so there is nothing to search for.",
        "failed": f"The two ends could not be compared: {found.steps[-1].detail if found.steps else ''}.",
        "over budget": f"The budget ran out. If there is a first slow {found.param}, it is {among}. "
        f"{Hint('bisect', found.run_id, {'budget': 'MORE'})}",
        "unfinished": f"Running: {count(len(left), 'value')} left."
        if is_running
        else f"Not finished: {count(len(left), 'value')} left. {Hint('bisect', found.run_id)}",
    }[found.state]


def sheet(found: BisectionResults, link: Callable[[str], str] = lambda run_id: "") -> Sheet:
    """`link` gives the address of a run's report."""
    numeric = ["change", "95% interval", "n"]
    made = Sheet([found.param, *numeric, "outcome", "run"], numeric)
    for each in found.steps:
        change, interval = change_and_interval(each.change_pct, each.interval_pct)
        tone = {"good": "faster", "bad": "slower"}.get(each.outcome, "warning")
        outcome = Cell(each.outcome, tone, made.mark([each.detail] if each.detail else []))
        made.rows.append(
            [
                *map(Cell, (short(each.value), change, interval, str(each.n))),
                outcome,
                Cell(each.run_id, link=link(each.run_id)),
            ]
        )
    return made
