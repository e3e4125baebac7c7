"""Says why one variant of a run is slower than another."""

from typing import Literal

from prefect import State, flow
from prefect.runtime import flow_run

from perfsweep.flows.sweep import go_on
from perfsweep.strategies import profiling


@flow(name="profile", persist_result=False)
def profile(
    run: str = "",
    cases: list[str] = [],  # noqa: B006
    variants: list[str] = [],  # noqa: B006
    tool: Literal["default", "pytorch", "nsys"] = "default",
    budget_gpu_hours: float = 0,
) -> State[BaseException | None]:
    """Profile two variants of a run, and say where the time goes. The explanation joins the run's report.

    Args:
        run: The run's id, or the start of it. Its flow run's id or address will do too.
        cases: Which case, as key=value, such as dtype=fp8. Empty: the one with the largest difference.
        variants: One variant to hold against the baseline, or two. Empty: the choice and the baseline.
        tool: The profiler for NVIDIA's launchers. The default is the sweep's, or the launcher's. A script has its own.
        budget_gpu_hours: A cap for the profile. 0: what the run's budget has left.
    """
    request = profiling.Request(cases, variants, None if tool == "default" else tool, budget_gpu_hours)
    return go_on(run, lambda store, name: profiling.begin(store, name, request, str(flow_run.id)), *cases, *variants)
