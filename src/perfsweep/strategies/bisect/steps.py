"""Keeps a bisection's row, and says which run it needs next."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlalchemy import update

from perfsweep.bash import quote_path
from perfsweep.errors import InputError, LeaseError, PinError
from perfsweep.hints import Option
from perfsweep.plan.plan import Plan
from perfsweep.remote import folders
from perfsweep.ssh.shell import Reply
from perfsweep.store.database import Store
from perfsweep.store.snapshot import check_name, stored_plan
from perfsweep.store.tables import Bisection, Run
from perfsweep.strategies.bisect.progress import BisectionResults, bisection_results
from perfsweep.strategies.bisect.search import Search, short
from perfsweep.strategies.budget import committed
from perfsweep.workloads.repository import Repository

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NextStep:
    run_id: str
    plan: Plan
    #: Whether it compares the two ends.
    is_first: bool


class Bisector:
    def __init__(
        self, store: Store, run_id: str, load: Callable[[], tuple[Search, list[str]]] | None, budget: float
    ) -> None:
        """`load` gives the search and its values; without it, the bisection must exist.

        With a `budget` of 0, a bisection keeps the one that it has, and a new one takes the sweep's.
        """
        check_name(run_id := store.own_id(run_id))
        if store.get(run_id):
            raise InputError(f"`{run_id}` is the id of a run. Choose a new {Option.RUN_ID} for the bisection.")
        self._store, self.id = store, run_id
        search, values = load() if load else (None, [])
        with store.alone() as session:
            if not (row := session.get(Bisection, run_id)):
                if not search:
                    raise InputError(f"There is no bisection `{run_id}` to resume. A new one needs a sweep.")
                search.plan(search.good, search.bad, budget=budget or None)
                row = Bisection(id=run_id, search=search.model_dump(mode="json"), values=values, tried=[])
                row.subjects, row.unbuilt, row.budget_gpu_hours = {}, {}, search.sweep.budget_gpu_hours
                session.add(row)
            self._search = Search.model_validate(row.search)
            if search and search != self._search:
                raise InputError(
                    f"Bisection {run_id} began with another search. Choose a new {Option.RUN_ID}, or give only it."
                )
            row.budget_gpu_hours = budget or row.budget_gpu_hours
        self._row = row

    @property
    def results(self) -> BisectionResults:
        return bisection_results(self._store, self._row)

    @property
    def lacks_values(self) -> bool:
        """Until the repository has been asked for the commits between the two ends."""
        return not self._row.values

    def steps(self) -> Iterator[NextStep]:
        """Each must have been driven before the next is asked for. One that is then unfinished ends the search."""
        driven = None
        while (results := self.results).next:
            last = results.steps[-1] if results.steps else None
            ends = next((each for each in results.steps if each.outcome == "bad"), None)
            left, resumes = self._budget_left(results), bool(last and last.outcome == "unfinished")
            if last and (run := self._store.get(last.run_id)):
                if resumes and driven != run.id:
                    driven = run.id
                    yield NextStep(run.id, stored_plan(run), not ends)
                    continue
                had = stored_plan(run).sweep.budget_gpu_hours or 0
                if resumes or (last.outcome == "over budget" and left is not None and left <= had):
                    return
            value = results.next if ends else self._search.bad
            good = self._row.values[0] if ends else self._search.good
            plan = self._search.plan(
                good, value, abs(ends.change_pct or 0) / 2 if ends and not ends.harms else None, left
            )
            if not resumes:
                self._change(tried=[*self._row.tried, value])
            log.info("Comparing %s with %s", short(value), short(good))
            driven = self._row.step_id(len(self._row.tried))
            yield NextStep(driven, plan, not ends)

    def enrol(self, step: NextStep) -> None:
        """Marks the step's run, which must be stored, as part of this bisection."""
        with self._store.alone() as session:
            session.execute(update(Run).filter_by(id=step.run_id).values(bisection_id=self.id))

    def list_commits(self, run: Run, run_each: Callable[[list[str]], list[Reply]]) -> None:
        """From the clone that the first step made. Only first parents count, so a merge is one value."""
        if not (commits := run.pins.commits):
            return
        good, bad = commits[self._search.good], commits[self._search.bad]
        plan = stored_plan(run)
        workload = plan.sweep.workload
        if workload.has_local_repo:
            reply = Reply(0, Repository.of(workload).log(good, bad), "")
        else:
            clone = quote_path(f"{folders.of_run(plan.cluster, run)}/source/git")
            options = "--no-show-signature --first-parent --reverse --format='%H %s'"
            asked = f"git merge-base --is-ancestor {good} {bad} && git --no-pager log {options} {good}..{bad}"
            [reply] = run_each([f"cd {clone} && {asked}"])
        if not (subjects := dict(re.findall(r"(?m)^([0-9a-f]{40,64}) ?([^\x00-\x1f]{0,120})", reply.stdout))):
            raise InputError(
                f"{self._search.bad} does not come after {self._search.good} in {workload.repo}. "
                f"Give the older commit as {Option.GOOD}, or list the "
                f"commits with {Option.VALUES}. {reply.stderr.strip()}".strip()
            )
        self._change(values=[good, *subjects], subjects=subjects)

    def skip(self, step: NextStep, error: InputError) -> None:
        """A value that cannot be checked out or prepared is left out. Any other error is raised again."""
        run = self._store.get(step.run_id)
        if step.is_first or not run or run.jobs or not run.pins.failures:
            raise error
        log.warning("%s", error)
        said = error.why if isinstance(error, PinError) else ""
        self._change(unbuilt=self._row.unbuilt | {step.run_id: f"It could not be prepared. {said}".strip()})

    def _budget_left(self, results: BisectionResults) -> float | None:
        if not self._row.budget_gpu_hours:
            return None
        runs = filter(None, (self._store.get(each.run_id) for each in results.steps))
        # A step with nothing left still gets its run, which says what a round would cost.
        return max(1e-6, self._row.budget_gpu_hours - sum(map(committed, runs)))

    def _change(self, **fields: object) -> None:
        with self._store.alone() as session:
            row = session.get_one(Bisection, self.id)
            if row.tried != self._row.tried:
                raise LeaseError(
                    f"Another process drives bisection {self.id}. Follow it with: perfsweep show {self.id}"
                )
            for name, value in fields.items():
                setattr(row, name, value)
        self._row = row
