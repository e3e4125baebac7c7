"""Which sweeps are nightly, and the nights of each."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from perfsweep.credentials.blotting import blot
from perfsweep.errors import InputError
from perfsweep.store.database import Store
from perfsweep.store.lease import has_driver
from perfsweep.store.tables import NightSource, Retirement, Run, now
from perfsweep.sweep.values import nearest

#: Of each sweep, only so many are looked at.
MOST_NIGHTS = 120


@dataclass(frozen=True)
class RecordedRun:
    id: str
    at: datetime
    #: As a report words it. None for a run that ended without storing it.
    state: str | None

    @property
    def has_failed(self) -> bool:
        return self.state in ("failed", "refused", "no data", "interrupted")

    @property
    def is_a_night(self) -> bool:
        """Whether it has come to an end of its own."""
        return self.state not in ("running", "paused", "cancelled")


@dataclass
class NightlySweep:
    name: str
    #: Empty if it has never got as far as a run.
    cluster: str
    #: The oldest first.
    runs: list[RecordedRun] = field(default_factory=list)
    #: Set when a night has since tried to start it, and could not.
    not_started: NightSource | None = None

    def __str__(self) -> str:
        return f"{self.name} on {self.cluster}" if self.cluster else self.name


def nightly_sweeps(session: Session) -> list[NightlySweep]:
    """Those that have a recorded run, and have not been retired since."""
    retired = {(each.sweep, each.cluster): each.at for each in session.scalars(select(Retirement))}

    def is_retired(name: str, cluster: str, last: datetime) -> bool:
        return (name, cluster) in retired and last <= retired[name, cluster]

    sweeps = [
        NightlySweep(name, cluster, runs)
        for (name, cluster), runs in _recorded_runs(session).items()
        if not is_retired(name, cluster, runs[-1].at)
    ]
    for source in session.scalars(select(NightSource).where(NightSource.error.is_not(None)).order_by(NightSource.at)):
        own = [each for each in sweeps if each.name == source.sweep]
        if not own and not any(
            is_retired(name, cluster, source.at) for name, cluster in retired if name == source.sweep
        ):
            sweeps.append(NightlySweep(source.sweep, "", not_started=source))
        for each in own:
            if not each.runs or each.runs[-1].at < source.at:
                each.not_started = source
    return sweeps


def note_start(store: Store, source: str, name: str, error: str | None) -> None:
    """`source` is as a night's `sweeps` has it. With an `error`, there is no run, and `name` is only a guess."""
    with store.alone() as session:
        known = session.get(NightSource, blot(source))
        row = NightSource(source=blot(source), sweep=name, error=error and blot(error), since=now(), at=now())
        if known and error:
            row.sweep = known.sweep
            if known.error:
                row.since = known.since
        session.merge(row)


def retire(store: Store, names: list[str], cluster: str = "") -> list[NightlySweep]:
    """Takes them off the morning until they next run. Their history stays."""
    with store.alone() as session:
        listed = [each for each in nightly_sweeps(session) if not cluster or each.cluster == cluster]
        known = sorted({each.name for each in listed})
        for name in names:
            if name not in known:
                where = f" on {cluster}" if cluster else ""
                cure = nearest(name, known) if known else "None is listed."
                raise InputError(f"There is no nightly sweep `{name}`{where}. {cure}")
        chosen = [each for each in listed if each.name in names]
        for each in chosen:
            session.merge(Retirement(sweep=each.name, cluster=each.cluster, at=now()))
    return chosen


def _recorded_runs(session: Session) -> dict[tuple[str, str], list[RecordedRun]]:
    """By sweep and cluster. A run on several clusters stands as its children."""
    parents = select(Run.parent_id).where(Run.parent_id.is_not(None))
    place = func.row_number().over(partition_by=(Run.name, Run.cluster_name), order_by=Run.created_at.desc())
    placed = (
        select(Run.id, place.label("place"))
        .where(Run.recorded.is_(True), Run.profile_of.is_(None), Run.id.not_in(parents))
        .subquery()
    )
    ending = Run.finished_at, Run.cancelled_at, Run.is_paused, Run.overview
    query = (
        select(Run.id, Run.name, Run.cluster_name, Run.created_at, *ending)
        .join(placed, placed.c.id == Run.id)
        .where(placed.c.place <= MOST_NIGHTS)
        .order_by(Run.created_at, Run.id)
    )
    found = defaultdict(list)
    for run in session.execute(query).all():
        state: str | None
        if run.cancelled_at:
            state = "cancelled"
        elif run.finished_at:
            state = run.overview["state"] if run.overview else None
        elif has_driver(session.get_one(Run, run.id)):
            state = "running"
        else:
            state = "paused" if run.is_paused else "interrupted"
        found[run.name, run.cluster_name].append(RecordedRun(run.id, run.created_at, state))
    return found
