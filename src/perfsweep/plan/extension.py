"""What `extend` has added to a run. It is stored with the run, beside its sweep."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, PlainSerializer

from perfsweep.slurm.site import Partition

_Moment = Annotated[datetime, PlainSerializer(lambda moment: moment.isoformat())]


class MoreBlocks(BaseModel):
    """Of one case."""

    #: The number of the case's last block before these.
    after: int
    first_repeat: int
    last_repeat: int
    #: Those that run, beginning with the one that the rest are held against. And those that are new to the case.
    variants: list[str]
    newcomers: list[str]


class Before(BaseModel):
    """All that an extension may change of its run, as it was."""

    #: The tokens of its blocks.
    blocks: list[str]
    #: The keys of its pins.
    refs: list[str]
    prepared: list[str]
    finished_at: _Moment
    stopped_at: _Moment | None
    over_budget: bool
    notes: list[str]
    partition: Partition
    allowance: float | None
    night_id: str | None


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
    #: Only while it can be taken back.
    before: Before | None = None
