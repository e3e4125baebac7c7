"""A profile is a run of one block: of two variants of another run, or of a regression and its last good pins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from perfsweep.errors import InputError
from perfsweep.hints import Option
from perfsweep.judge import profiles
from perfsweep.judge.case import CaseTrials, cases_of
from perfsweep.judge.choice import choose
from perfsweep.judge.of_run import results_of
from perfsweep.plan.pins import Pins, ref_of
from perfsweep.plan.plan import Plan
from perfsweep.plan.subject import Subject
from perfsweep.remote import folders
from perfsweep.store.database import Store
from perfsweep.store.lease import is_driven
from perfsweep.store.snapshot import new_run, stored_plan, stored_plans
from perfsweep.store.tables import Run
from perfsweep.strategies.budget import NOTHING_LEFT, Budget
from perfsweep.strategies.repeating import Repeating
from perfsweep.sweep.mistakes import sentence
from perfsweep.sweep.model import Matrix, Repeats
from perfsweep.sweep.profile import Tool
from perfsweep.sweep.values import Mistake, nearest
from perfsweep.workloads.nvidia.profiling import profiled

_MOST_A_NIGHT = 3
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1}


class Profiling(Repeating):
    gives_verdicts = False
    listed_artifacts = ("**/*.nsys-rep",)

    def conclude(self, store: Store) -> None:
        self.run.explained = asdict(profiles.explain_run(self.plan, self.run))


@dataclass(frozen=True)
class Request:
    cases: Sequence[str] = ()
    variants: Sequence[str] = ()
    tool: Tool | None = None
    budget_gpu_hours: float = 0


@dataclass(frozen=True)
class _Side:
    """A variant as one run had it."""

    run: Run
    trials: CaseTrials
    variant: str

    @property
    def params(self) -> dict[str, str]:
        """With what `prepare` printed, which is not run again."""
        plan = self.trials.plan
        variant = plan.cases[self.trials.case.number - 1].variants[self.variant]
        return variant.params | self.run.pins.outputs(plan.sweep.workload.prepare, variant)

    @property
    def step_us(self) -> float | None:
        if self.variant not in self.trials.case.variants:
            return None
        found = self.trials.advice.variant(self.variant)
        if found.value and found.unit in _MICROSECONDS and found.metric != "time_to_train_s":
            return found.value * _MICROSECONDS[found.unit]
        return 1e6 * found.metrics.get("step_time_s", 0) or None


def begin(store: Store, name: str, request: Request, flow_run_id: str | None = None) -> str:
    """Returns the profile's id. One of the same thing that has not ended is taken up again."""
    if flow_run_id and (own := store.driven_by(flow_run_id)):
        return own.id
    whole = store.find(name)
    try:
        _check_run(whole)
        run, trials, names = _chosen(whole, request)
        sides = {each: _Side(run, trials, each) for each in names}
        subject = Subject(trials.case.label, [], [], trials.advice.per_gpu)
        made = _profile(f"{run.id}.profile-{len(run.profiles) + 1}", run, sides, subject, request)
        alike = (each for each in run.profiles if (each.sweep, each.profile) == (made.sweep, made.profile))
        if unfinished := next((each for each in alike if not (each.finished_at or each.cancelled_at)), None):
            return unfinished.id
        budget = Budget(plan := stored_plan(made), made)
        if not budget.has_room(worst := budget.worst(plan.round)):
            raise Mistake(
                f"that could cost {worst:.2f} GPU-hours, and {budget.cap:.2f} are left. Give more with {Option.BUDGET}"
            )
    except Mistake as mistake:
        raise InputError(f"Run {whole.id} cannot be profiled: {sentence(str(mistake))}") from mistake
    made.flow_run_id = flow_run_id
    return _store(store, made)


def of_regressions(store: Store, run_id: str) -> Iterator[str]:
    """The ids of a recorded run's profiles. Each is stored when its turn comes, with what the budget then has left."""
    if (run := store.find(run_id)).cancelled_at or stored_plan(run).is_extended:
        return
    regressions = [
        each for each in results_of(run).series if each.status == "regression" and each.is_of_the_measure and each.value
    ]
    causes = [(each, each.cause) for each in regressions if each.cause and each.cause.new_build]
    for series, cause in sorted(causes, key=lambda each: -abs(each[0].change_pct or 0))[:_MOST_A_NIGHT]:
        profile_id, run, good = f"{run_id}.profile-{series.series}", store.find(run_id), store.get(cause.last_good_run)
        if known := store.get(profile_id):
            if not known.finished_at:
                yield profile_id
        elif good and not good.why_not_on_the_cluster:
            sides = {
                name: _Side(each, trials, series.variant)
                for name, each in (("last good", good), ("tonight", run))
                for trials in cases_of(stored_plan(each), each)
                if trials.case.label == series.case
            }
            subject = Subject(series.case, [], [], series=series.series, variant=series.variant)
            if len(sides) == 2:
                yield _store(store, _profile(profile_id, run, sides, subject, Request()))


def _check_run(run: Run) -> None:
    if run.profile_of:
        raise Mistake(f"it is a profile itself. Give {run.profile_of}")
    if why := run.why_not_on_the_cluster:
        raise Mistake(f"it was {why}, so its pins are not on the cluster. Start a new run")
    if is_driven(run) or not any(job.slurm_id for part in run.parts for job in part.jobs):
        raise Mistake("its trials have yet to run. Wait for its end")


def _chosen(whole: Run, request: Request) -> tuple[Run, CaseTrials, Sequence[str]]:
    """Of the cases that were asked for, the one in which its two variants differ most."""
    plans, names = stored_plans(whole), [text.strip() for text in request.variants if text.strip()]
    if unknown := [name for name in names if name not in plans.variants]:
        raise Mistake(f"no variant is called `{unknown[0]}`. {nearest(unknown[0], [*plans.variants][:500])}")
    if len(names) > 2 or len({*names}) < len(names):
        raise Mistake(f"a profile is of two variants. Give {Option.VARIANTS} once or twice, with different names")
    wanted = plans.wanted(request.cases)
    found = [
        (run, trials, pair)
        for run, plan in zip(whole.parts, plans, strict=True)
        for trials in cases_of(plan, run)
        if plans.label_of(trials.case) in wanted and (pair := _pair(trials, names))
    ]
    if not found:
        raise Mistake(
            f"no case has two such variants that ran well. Name two with {Option.VARIANTS}, or add one with `extend`"
        )

    def difference(trials: CaseTrials, pair: Sequence[str]) -> float:
        changes = {name: each.change_pct or 0 for name, each in trials.advice.comparisons.items()}
        return abs(changes.get(pair[0], 0) - changes.get(pair[1], 0))

    return max(found, key=lambda each: difference(*each[1:]))


def _pair(trials: CaseTrials, names: Sequence[str]) -> Sequence[str]:
    """The baseline, and the choice or else its nearest rival."""
    if not {*names} <= trials.plan.cases[trials.case.number - 1].variants.keys():
        return []
    if len(names) == 2:
        return names
    measured = [name for name in trials.feasible if trials.counted(name)]
    rivals = [choose(trials.advice).variant or "", *trials.advice.contest.ranking, *measured] if measured else []
    pair = [*dict.fromkeys(filter(None, [*measured[:1], *names, *rivals]))][:2]
    return pair if len(pair) == 2 else []


def _profile(profile_id: str, run: Run, sides: Mapping[str, _Side], subject: Subject, request: Request) -> Run:
    plan = stored_plan(run)
    sweep, variants, steps, pins = plan.sweep, {}, [], Pins(subfolder=run.pins.subfolder)
    settings = sweep.profile.model_copy(update={"tool": request.tool or sweep.profile.tool})
    for name, side in sides.items():
        if sweep.workload.submits_itself:
            own, covered = profiled(settings, side.params, sweep.workload.launcher)
        else:
            own, covered = side.params | settings.params, settings.steps or 0
        if commit := side.run.pins.commit(side.params):
            if side.run is not run:
                own["ref"] = commit
            pins.commits[ref_of(own)] = commit
            pins.texts[ref_of(own)] = side.run.pins.texts.get(ref_of(side.params), {})
            pins.folders[ref_of(own)] = folders.of_run(side.trials.plan.cluster, side.run)
        variants[name] = own
        steps.append(covered)
    keys: dict[str, object] = {"baseline": None, "search": None, "reference": None, "budget_gpu_hours": None}
    keys |= {"only": [], "only_cases": [], "infeasible": [], "require": [], "aa": False}
    keys |= {"params": {}, "derived": {}, "metrics": {}}
    keys |= {"matrix": Matrix(), "variants": variants, "repeats": Repeats(min=1, max=1), "pairing": "same-nodes"}
    keys |= {
        "workload": sweep.workload.model_copy(update={"prepare": None}),
        "measure": sweep.measure.model_copy(update={"steps": None, "warmup": None, "by": None}),
        "slurm": sweep.slurm | {name: value for each in plan.extensions for name, value in each.slurm.items()},
        "artifacts": [*profiles.PATTERNS, *sweep.artifacts][:64],
        "queue_deadline": sweep.queue_deadline or (sweep.confirm_wait if subject.series else 0),
    }
    made = new_run(profile_id, Plan(sweep.model_copy(update=keys), plan.cluster))
    made.profile_of, made.pins, made.partition = run.id, pins, run.partition
    made.profile = replace(subject, measured_us=[each.step_us for each in sides.values()], steps=steps)
    given, budget = request.budget_gpu_hours, Budget(plan, run)
    if not 0 <= given < float("inf") or (given and plan.max_gpu_hours is None):
        raise Mistake(f"{Option.BUDGET} needs GPU-hours above zero, and a sweep with a time limit")
    made.allowance = given or (budget.cap and max(NOTHING_LEFT, budget.cap - budget.committed))
    return made


def _store(store: Store, run: Run) -> str:
    with store.alone() as session:
        if not session.get(Run, run.id):
            session.add(run)
    return run.id
