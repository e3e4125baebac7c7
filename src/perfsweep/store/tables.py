"""The store's tables. A change here needs a migration; a test compares the two."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import JSON, ColumnElement, Double, ForeignKey, false, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from perfsweep.outcomes import Outcome, Purpose, Status
from perfsweep.plan.extension import Extension
from perfsweep.plan.pins import Pins
from perfsweep.plan.subject import Subject
from perfsweep.slurm.site import Partition
from perfsweep.store.columns import AnyText, Instant, Typed
from perfsweep.store.credentials import learn_on_load


def now() -> datetime:
    return datetime.now(UTC)


class Phase(StrEnum):
    """How far perfsweep has got with a job. Slurm's own state is kept beside it."""

    PLANNED = "planned"
    #: sbatch may or may not have made it.
    SENDING = "sending"
    QUEUED = "queued"
    #: It will not run (again), and its files are still on the cluster.
    ENDED = "ended"
    COLLECTED = "collected"


IN_FLIGHT = (Phase.SENDING, Phase.QUEUED)
OPEN = (Phase.PLANNED, *IN_FLIGHT, Phase.ENDED)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: AnyText,
        float: Double,
        datetime: Instant,
        list[str]: JSON,
        dict[str, Any]: JSON,
    }


@dataclass(frozen=True)
class ChildError:
    """What ended one cluster's part of a run before its time."""

    words: str
    exit_status: int


class Run(Base):
    __tablename__ = "runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    #: Random, and at the start of each job's token, so that two stores that chose one id do not meet.
    nonce: Mapped[str]
    name: Mapped[str]
    cluster_name: Mapped[str]
    sweep: Mapped[dict[str, Any]]
    cluster: Mapped[dict[str, Any]]
    overrides: Mapped[dict[str, Any]]
    #: As Slurm described it before the run's first job.
    partition: Mapped[Partition] = mapped_column(Typed(Partition))
    #: What earlier runs led it to expect when it began; see history.expectations.
    history: Mapped[dict[str, Any] | None]
    #: What it added to them: a judge.news.News.
    news: Mapped[dict[str, Any] | None]
    #: What its refs and `prepare` resolved to.
    pins: Mapped[Pins] = mapped_column(Typed(Pins))
    #: The llmb-config file of an experiment that perfsweep did not run.
    imported_from: Mapped[str | None]
    #: Whether it is part of the nightly series.
    recorded: Mapped[bool] = mapped_column(default=False)
    #: The Prefect flow run that drove it last.
    flow_run_id: Mapped[str | None] = mapped_column(index=True)
    #: Those that drove it before that.
    earlier_flow_runs: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    #: Things that the reader of the results should know.
    notes: Mapped[list[str]]
    #: Of the perfsweep that began it.
    version: Mapped[str]
    #: What stopped it before its end, until it is resumed, and whether that was a person's Pause.
    error: Mapped[str | None]
    is_paused: Mapped[bool] = mapped_column(default=False)
    #: A judge.overview.Overview of how it last ended, so that a list of runs needs no statistics.
    overview: Mapped[dict[str, Any] | None]
    #: As it last ended; see judge.kept.
    verdicts: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]
    cancelled_at: Mapped[datetime | None]
    #: When it was stopped because its first trials all failed alike, or `prepare` did not fit the budget.
    stopped_at: Mapped[datetime | None]
    #: Whether `budget_gpu_hours` ended it.
    over_budget: Mapped[bool] = mapped_column(default=False)
    #: When its folders were removed.
    cleaned_at: Mapped[datetime | None]
    lease_holder: Mapped[str | None]
    lease_epoch: Mapped[int]
    lease_expires_at: Mapped[datetime | None]
    #: A sweep on several clusters is a parent with no jobs, and a child on each. `place` orders the children.
    parent_id: Mapped[str | None] = mapped_column(index=True)
    place: Mapped[int | None]
    #: Of a parent, by the child's id.
    child_errors: Mapped[dict[str, ChildError]] = mapped_column(Typed(dict[str, ChildError]))
    #: The GPU-hours that it may spend of a budget that it shares with other runs.
    allowance: Mapped[float | None]
    #: The night whose budget it shares.
    night_id: Mapped[str | None] = mapped_column(index=True)
    extensions: Mapped[list[Extension]] = mapped_column(Typed(list[Extension]))
    #: A profile is a run of its own, with one block of two variants. These are the id of the run that it explains,
    #: what it is of, and once it has ended a judge.profiles.Explained.
    profile_of: Mapped[str | None] = mapped_column(index=True)
    profile: Mapped[Subject | None] = mapped_column(Typed(Subject | None))
    explained: Mapped[dict[str, Any] | None]

    #: The id of the user's own allocation, while its new jobs are to run in that.
    jobid: Mapped[str | None]
    #: Of a step of a bisection, which hands its nodes on to the next.
    bisection_id: Mapped[str | None]

    jobs: Mapped[list["Job"]] = relationship(order_by="Job.number", cascade="save-update, merge, delete, delete-orphan")
    children: Mapped[list["Run"]] = relationship(
        primaryjoin="Run.id == remote(foreign(Run.parent_id))", order_by="Run.place", lazy="selectin", join_depth=1
    )

    profiles: Mapped[list["Run"]] = relationship(
        primaryjoin="Run.id == remote(foreign(Run.profile_of))", order_by="Run.created_at", viewonly=True
    )

    @property
    def is_parent(self) -> bool:
        return not self.parent_id and bool(self.children)

    @property
    def is_profiled(self) -> bool:
        """Whether its trials run under a profiler."""
        return bool(self.profile_of)

    @property
    def why_not_on_the_cluster(self) -> str | None:
        """In a word, why the cluster has no folder of it."""
        if self.cleaned_at:
            return "cleaned"
        return "imported" if self.imported_from else None

    @property
    def has_fresh_settings(self) -> bool:
        """A resume and a profile may go by the files as they were when the run began."""
        return self.lease_epoch == 1 and not self.profile_of

    @classmethod
    def belongs_to(cls, run_id: str) -> ColumnElement[bool]:
        """The condition for that run, its children, and the profiles of either."""
        with_children = (cls.id == run_id) | (cls.parent_id == run_id)
        return with_children | cls.profile_of.in_(select(cls.id).where(with_children).correlate(None))

    @property
    def parts(self) -> list["Run"]:
        """The runs that have its jobs: its children, or else itself."""
        return self.children if self.is_parent else [self]

    @property
    def blocks(self) -> list["Block"]:
        """In the order in which they were planned, whichever job ran them. Without those that were taken back."""
        placed = [(block.place or job.number, block) for job in self.jobs for block in job.blocks]
        return [block for _, block in sorted(placed, key=lambda each: each[0]) if block.purpose != Purpose.TAKEN_BACK]

    @property
    def trials(self) -> list["Trial"]:
        return [trial for block in self.blocks for trial in block.trials]

    @property
    def last_blocks(self) -> defaultdict[int, int]:
        """By the case's number. A case numbers all its blocks in one row, whatever they are for."""
        return defaultdict(int, sorted((block.case_number, block.number) for job in self.jobs for block in job.blocks))

    def pass_to(self, flow_run_id: str | None) -> None:
        every = dict.fromkeys([*self.earlier_flow_runs, self.flow_run_id])
        self.earlier_flow_runs = [each for each in every if each and each != flow_run_id]
        self.flow_run_id = flow_run_id

    def jobs_in(self, *phases: Phase) -> list["Job"]:
        return [job for job in self.jobs if job.phase in phases]

    def siblings_of(self, job: "Job") -> list["Job"]:
        """The jobs that share an attempt at a paired block with it, in their order and with itself."""
        own = {block.attempt_key for block in job.blocks}
        return [each for each in self.jobs if any(block.attempt_key in own for block in each.blocks)]

    @property
    def refused_jobs(self) -> list["Job"]:
        """Those that Slurm has just refused, and that are still to be withdrawn."""
        return [job for job in self.jobs if job.phase == Phase.PLANNED and job.withdrawn]


class Job(Base):
    """One allocation that is asked of Slurm. It is made for one block, and may take those of jobs that still wait."""

    __tablename__ = "jobs"

    token: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    number: Mapped[int]
    #: Its name in Slurm, which ends with the token.
    name: Mapped[str]
    #: The name of its folder, here and on the cluster. It has the script, the claim and Slurm's output.
    folder: Mapped[str]
    node_count: Mapped[int]
    gpus: Mapped[int]
    limit_s: Mapped[int | None]
    #: Nodes that it must keep away from.
    avoid: Mapped[list[str]] = mapped_column(default=list)
    #: Nodes that its logs name as having failed.
    blamed_nodes: Mapped[list[str]] = mapped_column("suspects", default=list)
    #: The nodes of its block's first job, while it must have the same.
    tied_to: Mapped[list[str]] = mapped_column("pinned", default=list)
    #: Which call of its tool is to submit it, from 1. 0 when perfsweep calls sbatch itself.
    calls: Mapped[int] = mapped_column(default=0)
    #: Whether perfsweep cancelled it because its log was silent. A job of its own sees to that itself.
    stalled: Mapped[bool] = mapped_column(default=False)
    #: Jobs with the same fit can run each other's blocks. None when it runs only its own, and no other job may.
    fit: Mapped[str | None]
    #: Whether it asked for all of its time limit. Any other may be started with the time of its own block.
    firm: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: Whether other jobs may have been offered its block.
    offered: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: Whether it has been told to take no further block.
    released: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: In a bisection: whether its allocation went on to the next step, and whether it came from the step before.
    handed_on: Mapped[bool] = mapped_column(default=False, server_default=false())
    inherited: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: Whether it is a step in the user's own allocation. `slurm_id` is then that allocation's.
    borrowed: Mapped[bool] = mapped_column(default=False, server_default=false())
    phase: Mapped[str]
    slurm_id: Mapped[str | None]
    slurm_cluster: Mapped[str] = mapped_column(default="")
    slurm_state: Mapped[str | None]
    reason: Mapped[str] = mapped_column(default="")
    nodes: Mapped[list[str]] = mapped_column(default=list)
    #: Why perfsweep gave it up before it ran. On a planned job: why it is about to.
    withdrawn: Mapped[str | None]
    #: Whether that was because Slurm would never run it.
    refused: Mapped[bool] = mapped_column(default=False)
    sent_at: Mapped[datetime | None]
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    #: From Slurm's record of it.
    queue_wait_s: Mapped[int | None]
    elapsed_s: Mapped[int | None]

    blocks: Mapped[list["Block"]] = relationship(
        order_by="[Block.number, Block.case_number, Block.attempt]", lazy="selectin", back_populates="job"
    )

    def __str__(self) -> str:
        """What it is running, or else all that it ran."""
        first, *rest = [*map(str, self.open_blocks or self.blocks)] or [self.folder]
        return f"{first} and {len(rest)} more" if rest else first

    @property
    def own_block(self) -> "Block":
        """The one that it was made for, which has its token and its folder."""
        return next(block for block in self.blocks if block.token == self.token)

    @property
    def open_blocks(self) -> list["Block"]:
        return [block for block in self.blocks if not block.is_collected]

    @property
    def is_on_cluster(self) -> bool:
        """Whether its folder may have been written, so that a job may claim it."""
        return bool(self.sent_at or self.offered)

    @property
    def is_holding(self) -> bool:
        """Whether it has its nodes, and may go on with another block."""
        return bool(self.fit) and self.phase == Phase.QUEUED and self.slurm_state == "RUNNING" and not self.released

    @property
    def is_stretched(self) -> bool:
        """Whether it asks for more time than its own block needs."""
        return bool(self.fit) and (self.limit_s or 0) > (self.own_block.limit_s or 0)

    @property
    def trials(self) -> list["Trial"]:
        return [trial for block in self.blocks for trial in block.trials]

    @property
    def gpu_hours(self) -> float | None:
        """What it used, once Slurm has said."""
        return None if self.elapsed_s is None else self.gpus * self.elapsed_s / 3_600


class Block(Base):
    """The trials of one attempt at a block that run one after another, in one job. A retry is another row.

    A paired block is one row. One that is unpaired, or whose jobs a tool submits, is a row for each trial.
    """

    __tablename__ = "blocks"

    token: Mapped[str] = mapped_column(primary_key=True)
    job_token: Mapped[str] = mapped_column(ForeignKey("jobs.token"), index=True)
    #: The name of the folder that has its trials, here and on the cluster. A job's first block shares the job's.
    folder: Mapped[str]
    case_number: Mapped[int]
    case_label: Mapped[str]
    number: Mapped[int]
    #: A repeat that is too long for one job is cut into several blocks.
    repeat: Mapped[int]
    #: A Purpose, when its trials are no part of a verdict.
    purpose: Mapped[str | None]
    attempt: Mapped[int]
    #: The attempts before it that the cluster's faults ended.
    retries: Mapped[int]
    paired: Mapped[bool]
    #: Whether the run was resumed after this was cancelled or given up, so that it is owed another attempt.
    reopened: Mapped[bool] = mapped_column(default=False)
    #: Whether a person has asked for its failed trials to be run again.
    retry_failed: Mapped[bool] = mapped_column(default=False)
    #: The most time that it needs of a job.
    limit_s: Mapped[int | None]
    #: The nodes of jobs that may not take it.
    avoid: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    #: The number of the job that was made for it, if another has taken it.
    place: Mapped[int | None]
    #: Whether its files have been read, which may be before its job has ended.
    fetched: Mapped[bool] = mapped_column(default=False, server_default=false())

    job: Mapped[Job] = relationship(lazy="immediate", back_populates="blocks")
    trials: Mapped[list["Trial"]] = relationship(order_by="Trial.position", lazy="selectin", back_populates="block")

    def __str__(self) -> str:
        kind = Purpose.SCREENING if self.purpose == Purpose.SCREENING else "block"
        parts = [self.case_label, f"{kind} {self.number}"]
        if not self.is_whole:
            parts.append(self.trials[0].variant)
        if self.purpose == Purpose.CONFIRMING:
            parts.append("to confirm")
        if self.attempt > 1:
            parts.append(f"attempt {self.attempt}")
        return ", ".join(filter(None, parts))

    @property
    def is_whole(self) -> bool:
        """Whether it has every trial of its attempt."""
        return self.paired and not self.job.calls

    @property
    def attempt_key(self) -> tuple[int, int, int, str]:
        """The same for the rows that stand or fall together."""
        return self.case_number, self.number, self.attempt, "" if self.paired else self.token

    @property
    def is_collected(self) -> bool:
        """Whether its trials have their last status."""
        return self.fetched or self.job.phase == Phase.COLLECTED


class Trial(Base):
    __tablename__ = "trials"

    block_token: Mapped[str] = mapped_column(ForeignKey("blocks.token"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    variant: Mapped[str]
    #: The name of its folder, in its block's.
    folder: Mapped[str]
    limit_s: Mapped[int | None]
    status: Mapped[str]
    failure: Mapped[str | None]
    value: Mapped[float | None]
    detail: Mapped[str] = mapped_column(default="")
    evidence: Mapped[list[str]] = mapped_column(default=list)
    warnings: Mapped[list[str]] = mapped_column(default=list)
    #: Its metrics, its loss curve and what it ran on; see trials.facts.
    facts: Mapped[dict[str, Any]] = mapped_column(default=dict)

    block: Mapped[Block] = relationship(lazy="immediate", back_populates="trials")

    @property
    def path(self) -> str:
        """Its folder, from the folder that has the run's jobs."""
        return f"{self.block.folder}/{self.folder}"

    @property
    def nodes(self) -> list[str]:
        return self.block.job.nodes

    def take(self, outcome: Outcome) -> None:
        if outcome.failure:
            self.status = Status.FAILED
        else:
            self.status = Status.OK if outcome.value else Status.SKIPPED
        self.value, self.failure, self.warnings = outcome.value, outcome.failure, list(outcome.warnings)
        # A terminal should not be sent escapes.
        self.detail, *self.evidence = (
            re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", line) for line in (outcome.detail, *outcome.evidence)
        )


class Night(Base):
    """A night that has a budget. Its id is that of its flow run."""

    __tablename__ = "nights"

    id: Mapped[str] = mapped_column(primary_key=True)
    budget_gpu_hours: Mapped[float]


class Notice(Base):
    """A message that has been sent, so that a night which is resumed does not send it again."""

    __tablename__ = "notices"

    key: Mapped[str] = mapped_column(primary_key=True)
    #: The sweeps that it told in full, each with the state in which it had ended.
    told: Mapped[list[str]]
    sent_at: Mapped[datetime]


class NightSource(Base):
    """One of a night's `sweeps`. A file that cannot be loaded leaves no run, and this is all that tells of it."""

    __tablename__ = "night_sources"

    source: Mapped[str] = mapped_column(primary_key=True)
    #: Its name when it last started, or else that of its file.
    sweep: Mapped[str]
    #: Why it could not start, since when, and when that was last tried.
    error: Mapped[str | None]
    since: Mapped[datetime]
    at: Mapped[datetime]


class Retirement(Base):
    """A nightly sweep that is not expected to run again, unless it has since."""

    __tablename__ = "retirements"

    sweep: Mapped[str] = mapped_column(primary_key=True)
    cluster: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]


class BadNode(Base):
    """Jobs keep away from it `until` then."""

    __tablename__ = "bad_nodes"

    cluster: Mapped[str] = mapped_column(primary_key=True)
    node: Mapped[str] = mapped_column(primary_key=True)
    why: Mapped[str]
    #: The run that found it.
    run_id: Mapped[str]
    until: Mapped[datetime]


class Series(Base):
    """One cluster, sweep, case and variant, over the nights. Its id comes from plan.series."""

    __tablename__ = "series"

    id: Mapped[str] = mapped_column(primary_key=True)
    cluster: Mapped[str]
    sweep: Mapped[str]
    case_label: Mapped[str]
    variant: Mapped[str]
    params: Mapped[dict[str, Any]]
    #: These are its latest run's.
    metric: Mapped[str]
    unit: Mapped[str]
    higher_is_better: Mapped[bool]
    margin_pct: Mapped[float]
    #: Whether it follows one of the sweep's `metrics`, and not its measure.
    is_side_metric: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: Where it follows one row of a benchmark's table: the series of the whole, and the row's label.
    row_of: Mapped[str | None]
    row: Mapped[str | None]


class Point(Base):
    """What one run measured of a series. It outlives the run's folder."""

    __tablename__ = "points"

    series_id: Mapped[str] = mapped_column(ForeignKey("series.id"), primary_key=True)
    run_id: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    #: Only recorded points make up the nightly series. The others tell later runs what cost and noise to expect.
    recorded: Mapped[bool]
    #: Where the sweep names none, another log format may bring another metric. Those are never mixed.
    metric: Mapped[str]
    #: What was measured, times `factor`. None is a gap.
    value: Mapped[float | None]
    #: It keeps a series' values comparable when a step's work changes, or a release reads the logs otherwise.
    factor: Mapped[float] = mapped_column(default=1.0, server_default="1")
    #: What its mean step adds to its value, on the logarithmic scale.
    stalls: Mapped[float | None]
    #: Whether the judge found a fault in it, and nobody has accepted that.
    is_faulty: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: These three are a stats.night.Judgement's.
    variance: Mapped[float | None]
    starts_level: Mapped[bool]
    finding: Mapped[str | None]
    #: The variant's verdict against `baseline`, and whether that was a confirmed flip. An unconfirmed one is left out.
    baseline: Mapped[str | None]
    verdict: Mapped[str | None]
    flipped: Mapped[bool]
    #: Its trials, and their cost, which is None unless the run was done.
    trials: Mapped[int]
    gpu_hours: Mapped[float | None]
    #: Of its case.
    noise_pct: Mapped[float | None]
    noise_freedom: Mapped[int | None]
    #: When someone made its change the new level.
    accepted_at: Mapped[datetime | None]
    #: What it ran on: a history.differences.Facts.
    facts: Mapped[dict[str, Any]]


class Regression(Base):
    """Confirmed by the run `run_id`, and open until a later one finds it fixed or someone accepts it."""

    __tablename__ = "regressions"

    series_id: Mapped[str] = mapped_column(ForeignKey("series.id"), primary_key=True)
    run_id: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    #: The two levels, as the points' values. They are equal where only `caveats` are wrong with it.
    before: Mapped[float]
    after: Mapped[float]
    #: These three make up the judge.series.Departure that was announced.
    cause: Mapped[dict[str, Any]]
    caveats: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    departure: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")
    #: `fixed` or `accepted`, and the run that found it fixed.
    closed_as: Mapped[str | None]
    closed_by: Mapped[str | None]


class Bisection(Base):
    """Each of its steps is a run, whose id is the bisection's and the step's number."""

    __tablename__ = "bisections"

    id: Mapped[str] = mapped_column(primary_key=True)
    #: A bisect.search.Search, with the cluster and the overrides.
    search: Mapped[dict[str, Any]]
    #: From good to bad, and what each commit says. Empty until the repository has been asked.
    values: Mapped[list[str]]
    subjects: Mapped[dict[str, Any]]
    #: The value that each step tried.
    tried: Mapped[list[str]]
    #: By run id, why a step's value could not be checked out or prepared.
    unbuilt: Mapped[dict[str, Any]]
    budget_gpu_hours: Mapped[float | None]

    def step_id(self, number: int) -> str:
        return f"{self.id}.{number}"


learn_on_load(Run, Series, Bisection)
