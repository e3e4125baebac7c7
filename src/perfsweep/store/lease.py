"""One process drives a run. Every write checks the lease's epoch, so one that lost the lease changes nothing."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import psutil
from sqlalchemy import select, update
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.orm import Session, selectinload

from perfsweep.errors import LeaseError
from perfsweep.store.database import Store
from perfsweep.store.tables import Run, now

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=20)
#: How long a detached run's process may take to start.
_STARTING = timedelta(minutes=3)
_RENEW_SECONDS = 3
_MOST_RESTARTS = 20

T = TypeVar("T")


class Lease:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._epoch = 0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> "Lease":
        """Wait out one expiry. A holder that renews in that time is alive, and keeps the run."""
        seen = None
        while not self._epoch:
            with self._store.session() as session:
                query = select(Run.lease_holder, Run.lease_epoch, Run.lease_expires_at).where(Run.id == self._run_id)
                holder, epoch, expires = session.execute(query).one()
            if not is_held(holder, expires):
                self._take(epoch)
            elif seen and seen != expires:
                raise LeaseError(
                    f"Run {self._run_id} is being driven by {_describe(holder)}. Watch it with "
                    f"`perfsweep show {self._run_id}`, or end it with `perfsweep cancel {self._run_id}`."
                )
            else:
                if not seen:
                    log.info(
                        "Run %s is held by %s: waiting to see whether that is alive",
                        self._run_id,
                        _describe(holder),
                    )
                seen = expires
                time.sleep(0.2)
        self._renewer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(LeaseError, OperationalError), self._store.session() as session:
            self.commit(session, lease_holder=None, lease_expires_at=None)

    def commit(self, session: Session, **values: object) -> None:
        """Commit the session's changes, if the run is still ours. The row stays locked from the check to the commit."""
        ours = update(Run).where(Run.id == self._run_id, Run.lease_epoch == self._epoch)
        if not session.connection().execute(ours.values(values or {"lease_expires_at": now() + LEASE})).rowcount:
            session.rollback()
            raise LeaseError(f"Another process took over run {self._run_id}. See `perfsweep show {self._run_id}`.")
        session.commit()

    def _take(self, epoch: int) -> None:
        free = update(Run).where(Run.id == self._run_id, Run.lease_epoch == epoch)
        values = {
            "lease_holder": _this_process(),
            "lease_epoch": epoch + 1,
            "lease_expires_at": now() + LEASE,
        }
        with self._store.engine.begin() as connection:
            if connection.execute(free.values(values)).rowcount:
                self._epoch = epoch + 1

    def _keep(self) -> None:
        # In a thread, because one call to the cluster may take longer than the lease.
        with suppress(LeaseError):
            while not self._released.wait(_RENEW_SECONDS):
                with suppress(OperationalError), self._store.session() as session:
                    self.commit(session)


class HeldRun:
    """A run's rows, for the one process that has its lease."""

    def __init__(self, store: Store, session: Session, lease: Lease, run_id: str) -> None:
        self.store, self._session, self._lease = store, session, lease
        self.run = session.get_one(Run, run_id, options=[selectinload(Run.jobs)])
        self.known_cancelled = False

    def save(self) -> None:
        self._lease.commit(self._session)

    def fail(self, error: str, *, is_paused: bool = False) -> None:
        """Stores only the error. What the interrupted step had changed is dropped, as a kill would drop it."""
        self._session.rollback()
        self._lease.commit(self._session, error=error, is_paused=is_paused)

    def tell_outage(self, words: str | None) -> None:
        """As its `error`, while it waits for its cluster. It stores nothing of the step that is under way."""
        with suppress(OperationalError), self.store.session() as session:
            self._lease.commit(session, error=words)

    def is_cancelled(self) -> bool:
        """Asks the store, where any process may have put a cancel."""
        if not self.known_cancelled:
            with self.store.session() as session:
                self.known_cancelled = bool(session.scalar(select(Run.cancelled_at).where(Run.id == self.run.id)))
        return self.known_cancelled

    def despite_restarts(self, step: Callable[[], T]) -> T:
        """If the database server restarts during a step, take it again from what is stored, as a resume would."""
        for _ in range(_MOST_RESTARTS):
            try:
                return step()
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                self._session.rollback()
        return step()


def is_held(holder: str | None, expires: datetime | None) -> bool:
    """A holder on this machine whose process is gone need not be waited for."""
    if not holder or not expires or expires < now():
        return False
    machine, _, pid = holder.rpartition(" ")
    try:
        return machine != _machine() or psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_driven(run: Run) -> bool:
    """Whether some process holds it or one of its children, or is about to."""
    return any(map(has_driver, (run, *run.parts)))


def has_driver(run: Run) -> bool:
    """A lease with no holder is kept for a process that is starting, and any process may take it."""
    if not run.lease_holder:
        return bool(run.lease_expires_at and run.lease_expires_at > now())
    return is_held(run.lease_holder, run.lease_expires_at)


def expect_a_driver(store: Store, run: Run) -> None:
    """For a run that nothing drives. It then shows as running."""
    unchanged = update(Run).where(Run.id == run.id, Run.lease_epoch == run.lease_epoch)
    with store.engine.begin() as connection:
        connection.execute(unchanged.values(lease_holder=None, lease_expires_at=now() + _STARTING, error=None))


def expect_no_driver(store: Store, run_id: str, why: str) -> None:
    """Nothing changes if the run was taken up."""
    waiting = update(Run).where(Run.id == run_id, Run.lease_holder.is_(None), Run.lease_expires_at.is_not(None))
    with store.engine.begin() as connection:
        connection.execute(waiting.values(lease_expires_at=None, error=why))


def is_ours(holder: str | None) -> bool:
    return holder == _this_process()


def _this_process() -> str:
    return f"{_machine()} {os.getpid()}"


def _machine() -> str:
    # Containers may share a host name and still number their processes apart.
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.stat().st_ino if namespace.exists() else 0}"


def _describe(holder: str | None) -> str:
    host, _, pid = str(holder).split(" ")
    return f"process {pid} on {host}"
