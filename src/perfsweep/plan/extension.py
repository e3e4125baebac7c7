"""What `extend` has added to a run. It is stored with the run, beside its sweep."""

from pydantic import BaseModel


class MoreBlocks(BaseModel):
    """Of one case."""

    #: The number of the case's last block before these.
    after: int
    first_repeat: int
    last_repeat: int
    #: Those that run, beginning with the one that the rest are held against. And those that are new to the case.
    variants: list[str]
    newcomers: list[str]


class Extension(BaseModel):
    #: What was asked for, so that the same command again resumes it. And the flow run that asked, if any.
    request: str
    flow_run_id: str | None = None
    #: By the case's number.
    cases: dict[int, MoreBlocks] = {}
    #: The variants that the sweep does not have, each with its own parameters.
    variants: dict[str, dict[str, str]] = {}
    slurm: dict[str, str] = {}
    budget_gpu_hours: float | None = None
