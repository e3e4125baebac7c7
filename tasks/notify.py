"""Sends the night's message, once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from perfsweep.errors import InputError
from perfsweep.judge.model import Results
from perfsweep.report.links import SiteLinks
from perfsweep.report.message import compose
from perfsweep.store.database import open_store
from perfsweep.store.tables import Notice, now
from perfsweep.tasks import channels
from perfsweep.tasks.clock import name_night

log = logging.getLogger(__name__)

_WAITING = "Not started. The night's budget was held for the sweeps before it."


@dataclass(frozen=True)
class SweepNews:
    #: As the night's `sweeps` names it.
    source: str
    name: str
    state: str
    is_over: bool
    results: Results | None
    #: Why it did not reach its end.
    error: str | None


@dataclass(frozen=True)
class Notifier:
    #: The night's `notify`. Without one, the message is only logged.
    block: str
    flow_run_id: str
    due: datetime
    site: SiteLinks

    def tell(self, sweeps: Sequence[SweepNews]) -> str | None:
        """The first message covers every sweep. A later one covers those that have since ended, or changed state.

        Returns why the message could not be sent, if it could not.
        """
        with open_store() as store, store.session() as session:
            before = session.get(Notice, self.flow_run_id)
            endings = [(sweep, f"{sweep.source} {sweep.state}") for sweep in sweeps if sweep.is_over]
            ended = [sweep for sweep, ending in endings if not (before and ending in before.told)]
            if before and not ended:
                return None
            news = ended if before else sweeps
            runs = [sweep.results for sweep in news if sweep.results]
            errors = {sweep.name: sweep.error for sweep in news if sweep.error}
            errors |= {sweep.name: _WAITING for sweep in news if sweep.state == "waiting"}
            title = f"{self._title}, the rest" if before else self._title
            if why := self._send(*compose(title, runs, errors, self.site, self.due.tzinfo)):
                return why
            told = [*(before.told if before else []), *(ending for _, ending in endings)]
            session.merge(Notice(key=self.flow_run_id, told=told, sent_at=now()))
            session.commit()
        return None

    def tell_not_run(self, how: str, why: str) -> None:
        self._send(f"{self._title}: {how}", f"{why}\n{self.site.runs()}".strip())

    @property
    def _title(self) -> str:
        return f"perfsweep, {name_night(self.due)}"

    def _send(self, subject: str, body: str) -> str | None:
        log.info("%s\n%s", subject, body)
        try:
            if self.block.strip():
                channels.deliver(self.block, subject, body)
        except InputError as error:
            log.error("%s", error)
            return str(error)
        return None
