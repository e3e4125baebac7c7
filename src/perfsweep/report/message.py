"""The night's message: a few lines a sweep, in plain text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from perfsweep.report import phrases
from perfsweep.report.layout import count
from perfsweep.report.results import Results

_MOST_CHARACTERS = 300


def compose(title: str, runs: Sequence[Results], errors: Mapping[str, str]) -> tuple[str, str]:
    """The subject and the body. `errors` says, by its name, why a sweep did not reach its end."""
    states = Counter(each.state for each in runs if each.name not in errors) + Counter(failed=len(errors))
    subject = f"{title}: {', '.join(f'{number} {state}' for state, number in states.items())}"
    lines = [f"{name}: {_brief(error)}" for name, error in errors.items()]
    for each in sorted(runs, key=lambda each: each.state == "done"):
        if each.name not in errors or any(variant.n for variant in each.variants):
            lines += _lines(each)
    hours = sum(each.gpu_hours for each in runs)
    return subject, "\n".join([*lines, f"{hours:,.1f} GPU-hours."])


def _lines(results: Results) -> Iterator[str]:
    state = "" if results.state == "done" else f" ({results.state})"
    yield f"{results.name} on {results.cluster}{state}: {' '.join(phrases.opening(results, most=2))}"
    failures = Counter(trial.failure for trial in results.trials if trial.status == "failed" and not trial.infeasible)
    if failures:
        yield f"  Failed: {', '.join(f'{number} {failure}' for failure, number in failures.most_common(3))}."
    if skipped := [trial.detail for trial in results.trials if trial.status == "skipped" and trial.detail]:
        yield f"  {count(len(skipped), 'trial')} not run. {_brief(skipped[0])}"


def _brief(text: str) -> str:
    return " ".join(text.split())[:_MOST_CHARACTERS]
