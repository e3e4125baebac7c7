"""Events, for users' own automations."""

import uuid
from dataclasses import asdict

from prefect.events import emit_event

from perfsweep.credentials.blotting import blot_all
from perfsweep.judge.model import Results
from perfsweep.report import phrases


def sweep_ended(results: Results) -> None:
    outcome = {"done": "finished", "cancelled": "cancelled"}.get(results.state, "failed")
    fields = ("case", "baseline", "variant", "n", "change_pct", "interval_pct", "verdict", "caveats")
    payload = {
        "state": results.state,
        "summary": " ".join(phrases.opening(results, most=8)),
        "gpu_hours": results.gpu_hours,
        "choices": [*map(asdict, results.choices[:200])],
        "comparisons": [{name: getattr(each, name) for name in fields} for each in results.comparisons[:200]],
    }
    # The server drops a second event with the same id, as when a run that had ended is resumed.
    once = uuid.uuid5(uuid.NAMESPACE_URL, f"{results.run_id} {results.started_at} {results.state} {len(results.jobs)}")
    about = {"run_id": results.run_id, "cluster": results.cluster, "recorded": results.recorded}
    _emit(f"perfsweep.sweep.{outcome}", _sweep(results.name), payload=about | payload, id=once)
    news = [
        (str(each.status), asdict(each))
        for each in results.series
        if each.status in ("regression", "improvement", "fixed")
    ]
    news += [("accepted", asdict(each)) for each in results.series if each.accepted]
    for kind, each in [*news, *(("flip", asdict(each)) for each in results.flips if each.confirmed)]:
        once = uuid.uuid5(uuid.NAMESPACE_URL, f"{results.run_id} {results.started_at} {kind} {each['series']}")
        _emit(f"perfsweep.sweep.{kind}", _sweep(results.name), payload=about | each, id=once)


def sweep_broke(name: str, why: str, *, recorded: bool) -> None:
    """It could not begin, or lost its cluster."""
    _emit("perfsweep.sweep.failed", _sweep(name), payload={"state": "failed", "summary": why, "recorded": recorded})


def _emit(event: str, resource: dict[str, str], payload: object, id: uuid.UUID | None = None) -> None:
    emit_event(event, resource, payload=blot_all(payload), id=id)


def _sweep(name: str) -> dict[str, str]:
    return {"prefect.resource.id": f"perfsweep.sweep.{name}", "prefect.resource.name": name}
