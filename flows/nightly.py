"""A night's sweeps, side by side, and one message."""

from collections import Counter
from collections.abc import Sequence

from prefect import State, flow
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from perfsweep.credentials.blotting import blot
from perfsweep.engine.allowances import open_night
from perfsweep.errors import InputError
from perfsweep.flows.sweep import run_sweep
from perfsweep.report import message, news
from perfsweep.store.database import open_store
from perfsweep.store.tables import now
from perfsweep.tasks import channels, clock
from perfsweep.tasks.artifacts import show_history
from perfsweep.tasks.children import sweeps_of
from perfsweep.tasks.night import NightSweep, reporting_despite_a_pause, wait
from perfsweep.tasks.notify import Notifier, SweepNews
from perfsweep.tasks.root import rename, root_flow_run
from perfsweep.tasks.states import is_cancelled
from perfsweep.wording import count, listed


@flow(name="nightly", persist_result=False)
def nightly(
    sweeps: list[str],
    cluster: str = "",
    report_by: str = "",
    skip_after: str = "4h",
    notify: str = "",
    budget_gpu_hours: float = 0,
) -> State[None]:
    """Run the night's sweeps, add them to the history, and send one message.

    Args:
        sweeps: Names of files in sweeps/, or their paths.
        cluster: A cluster for all of them, or several between commas. Empty: each sweep's own.
        report_by: A time of day in the schedule's time zone, such as 07:00. What is known by then is published.
        skip_after: A night that starts more than this late is skipped, such as 4h. `off` never skips.
        notify: A Prefect notification block, by type and name: slack-webhook/perf. Empty: the message is only logged.
        budget_gpu_hours: A cap for the whole night, spent in the order of the sweeps. 0: none.
    """
    due = clock.due_at()
    name = clock.name_night(due)
    with root_flow_run() as root:
        rename(name)
        notifier, is_first_try = Notifier(notify, root.id, due, root.site), root.by_a_person and flow_run.run_count < 2
        try:
            if notify.strip() and is_first_try:
                channels.load(notify)
        except InputError as error:
            cure = "No job was submitted. Mend the block and press Retry, which also runs the night without it."
            return Failed(message=f"{error} {cure}")
        try:
            if budget_gpu_hours < 0:
                raise InputError("`budget_gpu_hours` is below zero. Give the night's GPU-hours, or 0 for no cap.")
            deadline, why = clock.next_at(report_by, due), clock.too_late(due, skip_after)
        except InputError as error:
            notifier.tell_not_run("not run", str(error))
            return Failed(message=str(error))
        earlier = {source: child for child, source in sweeps_of(root.id).items()}
        if why and not earlier:
            notifier.tell_not_run("skipped", why)
            return Completed(name="Skipped", message=why)
        if budget_gpu_hours:
            with open_store() as store:
                open_night(store, root.id, budget_gpu_hours)
        sources = enumerate(dict.fromkeys(sweeps), 1)
        night = [NightSweep(root, run_sweep, source, cluster, place, name, earlier) for place, source in sources]
        with reporting_despite_a_pause(root.id, deadline):
            is_over = wait(night, budget_gpu_hours, clock.report_at(deadline, now(), is_resumed=bool(earlier)))
        if not is_over:
            notifier.tell([sweep.news() for sweep in night])
            wait(night, budget_gpu_hours)
        for sweep in night:
            sweep.tell_error()
        ended = [sweep.news() for sweep in night]
        unsent = notifier.tell(ended)
        show_history(root.site)
        # A list of flow runs shows no message. The state's name stays, because users' automations go by it.
        if findings := message.findings([sweep.results for sweep in ended if sweep.results]):
            rename(f"{name}: {', '.join(findings)}")
    said = "\n\n".join(filter(None, [_outcome(ended), unsent, root.site.morning()]))
    return root.end(_ending(root.id, night, ended, blot(said), is_told=not unsent))


def _ending(
    flow_run_id: str, night: Sequence[NightSweep], ended: Sequence[SweepNews], said: str, *, is_told: bool
) -> State[None]:
    states = {"cancelled" if sweep.state == "waiting" else sweep.state for sweep in ended}
    if not is_told or not states or states - {"done", "cancelled"}:
        return Failed(message=said)
    if "cancelled" in states and any(sweep.cancelled_in_prefect for sweep in night) and not is_cancelled(flow_run_id):
        # Prefect cancels whatever runs under a Cancelled flow run, so the sweep's own Retry would never get far.
        return Completed(name="PartlyCancelled", message=said)
    return (Cancelled if "cancelled" in states else Completed)(message=said)


def _outcome(ended: Sequence[SweepNews]) -> str:
    runs = [sweep.results for sweep in ended if sweep.results]
    states = [f"{number} {state}" for state, number in Counter(sweep.state for sweep in ended).items()]
    parts = [f"{', '.join([*message.findings(runs), *states]) or 'There are no `sweeps`'}."]
    for results in runs:
        items = news.of_sweep(results)
        if regressed := [item.brief for item in items if item.kind == "regression"]:
            parts.append(f"Regressed in {results.name}: {listed(regressed, 8)}.")
        if fixed := sum(item.kind == "fixed" for item in items):
            parts.append(f"Fixed in {results.name}: {count(fixed, 'regression')}.")
    for sweep in ended:
        if sweep.error:
            parts.append(f"{sweep.name}: {sweep.error}")
        elif sweep.state != "done":
            why = " ".join(message.troubles(sweep.results)) if sweep.results else ""
            parts.append(f"{sweep.name}: {why or f'{sweep.state}.'}")
    return "\n\n".join(parts)
