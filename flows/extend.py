"""More blocks or another variant for a run that has ended."""

from prefect import State, flow
from prefect.runtime import flow_run

from perfsweep.flows.sweep import go_on
from perfsweep.strategies import extending
from perfsweep.wording import count


@flow(name="extend", persist_result=False)
def extend(
    run: str = "",
    blocks: int = 0,
    cases: list[str] = [],  # noqa: B006
    variants: list[str] = [],  # noqa: B006
    add_variants: list[str] = [],  # noqa: B006
    slurm: list[str] = [],  # noqa: B006
    budget_gpu_hours: float = 0,
) -> State[BaseException | None]:
    """Add blocks or a variant to a run that has ended. It keeps its id and its pins.

    Args:
        run: The run's id, or the start of it. Its flow run's id or address will do too.
        blocks: How many blocks to add. 0: as many as the open verdicts are likely to take.
        cases: The cases to extend, each as key=value, such as dtype=fp8. Empty: all of them.
        variants: The variants to run again beside the baseline. Empty: all of them.
        add_variants: New variants, each as NAME:key=value, such as big-batch:micro_batch_size=4.
        slurm: Options of sbatch for the new jobs, each as key=value. To leave out a node: exclude=gpu012.
        budget_gpu_hours: A new cap for the whole run, with what it has already spent. 0: as it was.
    """
    request = extending.Request(blocks, cases, variants, add_variants, slurm, budget_gpu_hours)
    asked = [count(blocks, "block") if blocks else "", *cases, *variants, *add_variants, *slurm]
    return go_on(run, lambda store, name: extending.extend(store, name, request, str(flow_run.id)), *asked)
