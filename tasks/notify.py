"""Sends the night's message, and each sweep's own, once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from perfsweep.errors import InputError
from perfsweep.history.morning import SweepStatus, morning
from perfsweep.history.roster import note_start
from perfsweep.judge.model import Results
from perfsweep.report.links import SiteLinks
from perfsweep.report.message import compose
from perfsweep.report.morning import in_a_message
from perfsweep.store.database import open_store
from perfsweep.store.tables import Notice, now
from perfsweep.tasks import channels
from perfsweep.tasks.clock import name_night
from perfsweep.wording import listed

log = logging.getLogger(__name__)

#: By its state, what is said of a sweep that has no results.
_WITHOUT_RESULTS = {
    "waiting": "Not started. The night's budget was held for the sweeps before it.",
    "starting": "It is only now starting.",
}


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

    def is_of(self, status: SweepStatus) -> bool:
        if not self.results:
            return status.sweep == self.name
        own = {self.results.run_id, *(each.run_id for each in self.results.runs)}
        return any(run.id in own for run in status.runs)


@dataclass(frozen=True)
class Notifier:
    #: The night's `notify`. Without one, the message is only logged.
    block: str
    #: The key of its Notice. For the block of a sweep, the name of that block follows the id.
    flow_run_id: str
    due: datetime
    site: SiteLinks
    #: What its messages begin with.
    statuses: Sequence[SweepStatus] = ()

    def tell(self, sweeps: Sequence[SweepNews]) -> str | None:
        """Returns why some message could not be sent, if one could not."""
        with open_store() as store:
            for sweep in sweeps:
                if sweep.results or (sweep.error and sweep.state == "failed"):
                    note_start(store, sweep.source, sweep.name, None if sweep.results else sweep.error)
            statuses = morning(store)
        unsent = [replace(self, statuses=statuses)._tell_once(sweeps)]
        for block in sorted({each.notify for each in statuses if each.notify} - {self.block.strip()}):
            own = [each for each in statuses if each.notify == block]
            to_its_owners = replace(self, block=block, flow_run_id=f"{self.flow_run_id} {block}", statuses=own)
            if theirs := [sweep for sweep in sweeps if any(map(sweep.is_of, own))]:
                unsent.append(to_its_owners._tell_once(theirs))
            else:
                unsent.append(to_its_owners._tell_of_silence())
        return "\n\n".join(filter(None, unsent)) or None

    def _tell_of_silence(self) -> str | None:
        """Those who have had no message of this night would otherwise never hear of it."""
        silent = {
            f"silent {topic.run_id}": status.sweep
            for status in self.statuses
            for topic in status.topics
            if topic.kind == "silent"
        }
        with open_store() as store, store.session() as session:
            if not (untold := {key: name for key, name in silent.items() if not session.get(Notice, key)}):
                return None
            subject = f"{self._title}: no run of {listed([*dict.fromkeys(untold.values())])}"
            if why := self._send(subject, "If a sweep is not to run again, `perfsweep retire SWEEP` says so."):
                return why
            for key, name in untold.items():
                session.merge(Notice(key=key, told=[name], sent_at=now()))
            session.commit()
        return None

    def _tell_once(self, sweeps: Sequence[SweepNews]) -> str | None:
        """The first message covers every sweep. A later one covers those that have since ended, or changed state."""
        with open_store() as store, store.session() as session:
            before = session.get(Notice, self.flow_run_id)
            endings = [(sweep, f"{sweep.source} {sweep.state}") for sweep in sweeps if sweep.is_over]
            ended = [sweep for sweep, ending in endings if not (before and ending in before.told)]
            if before and not ended:
                return None
            news = ended if before else sweeps
            runs = [sweep.results for sweep in news if sweep.results]
            errors = {sweep.name: sweep.error for sweep in news if sweep.error}
            unbegun = {sweep.name: _WITHOUT_RESULTS[sweep.state] for sweep in news if sweep.state in _WITHOUT_RESULTS}
            title = f"{self._title}, the rest" if before else self._title
            if why := self._send(*compose(title, runs, errors, self.site, self.due.tzinfo, unbegun)):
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
        if opening := "\n".join(in_a_message(self.statuses, self.site, self.due.tzinfo)):
            body = f"{opening}\n\n{body}"
        log.info("%s\n%s", subject, body)
        try:
            if self.block.strip():
                channels.deliver(self.block, subject, body)
        except InputError as error:
            log.error("%s", error)
            return str(error)
        return None
