"""Searches an ordered list of values for the first slow one."""

from prefect import State, flow
from prefect.states import Cancelled, Completed, Failed

from perfsweep.engine.holding import dismiss
from perfsweep.engine.run_ids import name_run, store_run
from perfsweep.errors import InputError, PerfsweepError
from perfsweep.flows.sweep import run_sweep
from perfsweep.plan.load import load_plan
from perfsweep.plan.several import Plans
from perfsweep.report.bisection import answer
from perfsweep.store.database import Store, open_store
from perfsweep.strategies.bisect.search import Search, search_in, values_between
from perfsweep.strategies.bisect.steps import Bisector, NextStep
from perfsweep.tasks.artifacts import show_bisection
from perfsweep.tasks.children import ChildRun
from perfsweep.tasks.clusters import find_cluster
from perfsweep.tasks.driving import driving, open_run
from perfsweep.tasks.root import RootFlowRun, rename, root_flow_run, state_message, suffix_of
from perfsweep.tasks.steps import pin, publish


@flow(name="bisect", persist_result=False)
def bisect(
    sweep: str = "",
    param: str = "ref",
    good: str = "",
    bad: str = "",
    values: list[str] = [],  # noqa: B006
    case: str = "",
    variant: str = "",
    cluster: str = "",
    overrides: list[str] = [],  # noqa: B006
    budget_gpu_hours: float = 0,
    run_id: str = "",
) -> State[BaseException | None]:
    """Find the first commit, container or other value with which a sweep is slow.

    Args:
        sweep: The name of a file in sweeps/, or a whole sweep pasted as YAML. Needed, except to resume.
        param: The parameter to search: `ref` for the commits of the sweep's repository, `image`, or any other.
        good: A value with which it is fast.
        bad: A value with which it is slow.
        values: The values in their order. Empty: the commits between the two.
        case: Which case to run, if the sweep has several, such as dtype=fp8,gpus=8.
        variant: Which variant to run. Empty: the baseline.
        cluster: The name of a Slurm Cluster block or of a file in clusters/. Empty: the one that the sweep names.
        overrides: Parameters for every trial, each as key=value.
        budget_gpu_hours: A cap for all steps together. 0: the sweep's.
        run_id: Usually empty. An earlier bisection's id resumes it.
    """

    def load() -> tuple[Search, list[str]]:
        plan = load_plan(sweep, cluster, overrides, clusters=find_cluster)
        search = search_in(plan, param.strip(), good.strip(), bad.strip(), case.strip(), variant.strip())
        return search, values_between(search, values)

    link = ""
    try:
        with root_flow_run() as root, open_store() as store:
            link = root.site.runs()
            own_id = name_run("bisect", suffix_of(root.id))
            is_retry = not run_id and store.bisection(own_id)
            bisector = Bisector(
                store, run_id or own_id, load if sweep.strip() and not is_retry else None, budget_gpu_hours
            )
            rename(f"bisect {param} from {good} to {bad}" if good else bisector.id)
            link = root.site.report(bisector.id)
            plan = None
            for step in bisector.steps():
                show_bisection(bisector.results, root.site, is_running=True)
                plan = step.plan
                try:
                    _take(root, store, bisector, step)
                except InputError as error:
                    bisector.skip(step, error)
            if plan and plan.sweep.hold:
                dismiss(plan, bisector.id, root.connections)
            show_bisection(results := bisector.results, root.site)
    except PerfsweepError as error:
        return Failed(data=error, message=state_message(str(error), link=link))
    ending = {"unfinished": Cancelled, "failed": Failed, "over budget": Failed}.get(results.state, Completed)
    return root.end(ending(message=state_message(answer(results), link=link)))


def _take(root: RootFlowRun, store: Store, bisector: Bisector, step: NextStep) -> None:
    """As a child flow run. The commits are listed first, so that two ends in the wrong order cost no trial."""
    store_run(store, step.run_id, Plans.of(step.plan))
    bisector.enrol(step)
    if bisector.lacks_values:
        with driving(root, step.plan, step.run_id) as driver:
            pin(step.run_id)
            open_run(step.run_id).watch.raise_if_paused()
            bisector.list_commits(driver.run, driver.run_each)
            if driver.is_cancelled():
                publish(step.run_id)
                return
    child = ChildRun(root, run_sweep, step.run_id, " against ".join(reversed(step.plan.variants)), run_id=step.run_id)
    child.ended.wait()
    if child.error:
        raise child.error
