"""One sweep, from its file to its verdicts."""

from prefect import State, flow
from prefect.states import Cancelled, Completed, Failed

from perfsweep.engine.opening import plan_for
from perfsweep.tasks.driving import driving
from perfsweep.tasks.steps import collect, generate, judge, pin, poll, publish, submit


@flow(name="sweep", persist_result=False)
def run_sweep(sweep: str = "", cluster: str = "", overrides: list[str] = [], run_id: str = "") -> State[None]:  # noqa: B006
    """Run a sweep on a Slurm cluster and compare its variants.

    Args:
        sweep: The path of a sweep file. May be left empty to resume a run.
        cluster: A cluster's name or file, in place of the one that the sweep names.
        overrides: Parameters for every trial, each as key=value.
        run_id: The id of a run to resume, or one to give a new run.
    """
    with driving(plan_for(sweep, cluster, overrides, run_id), run_id) as run:
        pin(run)
        while generate(run):
            submit(run)
            if ended := poll(run):
                judge(run, collect(run, ended))
        state = publish(run)
    ending = {"done": Completed, "cancelled": Cancelled}.get(state, Failed)
    return ending(message=f"Run {run}: {state}. See `perfsweep show {run}`.")
