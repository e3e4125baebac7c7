"""Adds blocks or variants to a run that has ended. They are stored first, and run when it is driven again."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from perfsweep.errors import InputError
from perfsweep.hints import Hint, Option, to_resume
from perfsweep.judge.case import CaseTrials, cases_of, labelled_cases
from perfsweep.judge.of_run import results_of
from perfsweep.measure.observation import own_failure
from perfsweep.outcomes import OUT_OF_MEMORY, Failure
from perfsweep.plan import grid
from perfsweep.plan.checks import check
from perfsweep.plan.extension import Before, Extension, MoreBlocks
from perfsweep.plan.load import read_options
from perfsweep.plan.plan import Plan
from perfsweep.plan.several import Plans
from perfsweep.slurm.queue import read_nodes
from perfsweep.stats.rules import FEWEST_TRIALS
from perfsweep.store.database import Store
from perfsweep.store.lease import is_driven
from perfsweep.store.snapshot import stored_plan, stored_plans
from perfsweep.store.tables import Run
from perfsweep.strategies import blocks
from perfsweep.strategies.blocks import NextBlock
from perfsweep.strategies.budget import Budget
from perfsweep.strategies.repeating import Repeating
from perfsweep.sweep.mistakes import sentence
from perfsweep.sweep.values import Mistake, check_line, check_param, nearest
from perfsweep.wording import listed
from perfsweep.workloads.nvidia import knobs, shapes

_MOST_BLOCKS = 200
#: With other values of these, the new trials would not be of the same thing.
_SIZING = r"nodes|gres|gpus.*|ntasks.*|cpus-per.*|mincpus|clusters"


@dataclass(frozen=True)
class Request:
    blocks: int = 0
    cases: Sequence[str] = ()
    variants: Sequence[str] = ()
    #: Each as NAME:key=value.
    add_variants: Sequence[str] = ()
    slurm: Sequence[str] = ()
    budget_gpu_hours: float = 0


class Extending(Repeating):
    def more(self, trials: CaseTrials, *, is_settled: bool) -> list[NextBlock]:
        """All the last extension's blocks together, with one look at their end. For a new variant, one goes ahead."""
        if not (added := self.plan.more_blocks(trials.case)):
            return []
        more, can_run, done = added[-1], {*blocks.runnable(trials)}, max(trials.repeats.values(), default=0)
        wanted = [name for name in more.variants if name in can_run]
        if len(wanted) < min(2, len(more.variants)):
            return []
        is_scouting = more.newcomers and (done < more.first_repeat or (done == more.first_repeat and not is_settled))
        last = more.first_repeat if is_scouting else more.last_repeat
        return [*blocks.owed(self.run, trials, range(more.first_repeat, last + 1), wanted)]

    def conclude(self, store: Store) -> None:
        """Its blocks ran on another day, and leave the history as it was."""


def extend(store: Store, name: str, request: Request, flow_run_id: str | None = None) -> str:
    """Returns the run's id. The same request again, before its blocks have run, adds nothing."""
    driven = store.driven_by(flow_run_id) if flow_run_id else None
    found = driven or store.find(name)
    asked = json.dumps(asdict(request))
    with store.alone() as session:
        run = session.get_one(Run, found.id)
        if any(_has(part, asked, flow_run_id) for part in run.parts):
            return run.id
        try:
            _check_run(run, request)
            _add(
                run,
                request,
                Extension(request=asked, flow_run_id=flow_run_id, budget_gpu_hours=request.budget_gpu_hours or None),
            )
        except Mistake as mistake:
            raise InputError(f"Run {run.id} cannot be extended: {sentence(str(mistake))}") from mistake
        run.pass_to(flow_run_id)
    return run.id


def _has(run: Run, request: str, flow_run_id: str | None) -> bool:
    if flow_run_id and any(each.flow_run_id == flow_run_id for each in run.extensions):
        return True
    is_unfinished = not run.finished_at or run.cancelled_at
    return bool(is_unfinished and run.extensions and run.extensions[-1].request == request)


def _check_run(run: Run, request: Request) -> None:
    if why := run.why_not_on_the_cluster:
        raise Mistake(f"it was {why}. Start a new run")
    if run.profile_of:
        raise Mistake(f"it is a profile. Extend {run.profile_of}")
    if is_driven(run):
        raise Mistake("it is still running. Wait for its end, or cancel it")
    if not 0 <= request.blocks <= _MOST_BLOCKS:
        raise Mistake(f"{request.blocks} is not a number of blocks to add. Give 1 to {_MOST_BLOCKS}")
    if not 0 <= request.budget_gpu_hours < float("inf"):
        raise Mistake(f"{request.budget_gpu_hours:g} is not a budget. Give GPU-hours above zero")


def _add(run: Run, request: Request, extension: Extension) -> None:
    plans, results = stored_plans(run), results_of(run)
    asks_for_blocks = bool(request.blocks or request.variants or request.add_variants or request.cases)
    is_whole = results.state not in ("interrupted", "cancelled", "refused")
    if not is_whole and (asks_for_blocks or not (request.slurm or request.budget_gpu_hours)):
        raise Mistake(
            f"it is {results.state_in_words}, with blocks left to run. "
            f"Only {Option.SLURM} and {Option.BUDGET} can change those. {to_resume(run.id)}"
        )
    added = _read_variants(request.add_variants, plans)
    added |= {
        name: own for each in plans.first.extensions for name, own in each.variants.items() if name in request.variants
    }
    options = [_read_options(request.slurm, own) for own in plans]
    blamed = [
        part.id
        for part, own in zip(run.parts, options, strict=True)
        if _blame(part, own.get("exclude", ""), plans.sweep.retries)
    ]
    only_goes_on = not is_whole or (bool(results.over_budget or blamed) and not asks_for_blocks)
    more = {} if only_goes_on else _more_blocks(run, plans, request, added)
    for part, plan, slurm in zip(run.parts, plans, options, strict=True):
        cases = {case.number: more[label] for case in plan.cases if (label := plans.label_of(case)) in more}
        for number, each in cases.items():
            each.after = part.last_blocks[number]
        # What only resumes a run, or mends its old trials, leaves no earlier ending to go back to.
        is_new_work = is_whole and (cases or only_goes_on) and part.id not in blamed
        before = _as_it_is(part) if is_new_work else None
        keys = {"cases": cases, "variants": added if cases else {}, "slurm": slurm, "before": before}
        part.extensions = [*part.extensions, extension.model_copy(update=keys)]
        _check_plan(stored_plan(part), added)
        if cases or only_goes_on or part.id in blamed:
            part.finished_at = None
    if request.budget_gpu_hours:
        for part in (run, *run.parts):
            part.allowance = part.night_id = None
    if run.is_parent:
        run.finished_at = None
    else:
        _check_budget(run)


def _as_it_is(run: Run) -> Before | None:
    if not run.finished_at:
        return None
    return Before(
        blocks=[block.token for block in run.blocks],
        refs=[*run.pins.commits],
        prepared=[*run.pins.prepared],
        finished_at=run.finished_at,
        stopped_at=run.stopped_at,
        over_budget=run.over_budget,
        notes=run.notes,
        partition=run.partition,
        allowance=run.allowance,
        night_id=run.night_id,
    )


def _blame(run: Run, left_out: str, retries: int) -> bool:
    """A trial that crashed on a node which is now left out counts as a fault of the cluster, and so is run again."""
    nodes, found = {*read_nodes(left_out)}, False
    for trial in run.trials:
        block, blamed = trial.block, sorted(nodes & {*trial.nodes})
        if blamed and own_failure(trial.failure) and trial.failure not in OUT_OF_MEMORY:
            trial.detail = f"it ended in {trial.failure} on a node that was then left out: {trial.detail}"
            trial.failure, block.job.blamed_nodes, found = Failure.NODE_FAILURE, blamed, True
            # A retry is owed even where the sweep allows none.
            block.retries = min(block.retries, retries - 1)
    return found


def _more_blocks(run: Run, plans: Plans, request: Request, added: Mapping[str, object]) -> dict[str, MoreBlocks]:
    """By the case's label."""
    cases, wanted = labelled_cases(run), [name.strip() for name in request.variants if name.strip()]
    if unknown := [name for name in wanted if name not in plans.variants and name not in added]:
        raise Mistake(f"no variant is called `{unknown[0]}`. {nearest(unknown[0], [*plans.variants][:500])}")
    found = {}
    for label in plans.wanted(request.cases):
        if each := _of_case(cases[label], request.blocks, wanted, [*added]):
            found[label] = each
    if found:
        return found
    if wanted or request.blocks:
        raise Mistake(
            f"{listed(wanted) or 'its variants'} cannot be compared with anything in those cases. "
            f"Its report says why. {Hint('run', run.id, {'retry-failed': ''}, 'To retry what failed')}"
        )
    raise Mistake(f"no verdict is open. To run more blocks all the same, give {Option.BLOCKS}")


def _of_case(trials: CaseTrials, number: int, wanted: Sequence[str], added: Sequence[str]) -> MoreBlocks | None:
    """With no number of blocks: as many as a newcomer's verdict takes, or as the open verdicts are likely to."""
    every = trials.plan.cases[trials.case.number - 1].variants
    runnable = blocks.runnable(trials) if trials.blocks else []
    newcomers = [*dict.fromkeys([*added, *(name for name in wanted if name in every)])]
    newcomers = [name for name in newcomers if not (trials.blocks and name in trials.case.variants)]
    variants = [*(name for name in wanted if name in runnable), *newcomers]
    if not (wanted or added):
        variants = blocks.unsettled(trials) if runnable and not number else runnable
    # A baseline that has failed cannot be chosen, so what matters is its stand-in.
    rest = trials.advice.among_the_rest
    first = sorted(runnable, key=lambda name: not rest or name != rest.feasible[0])[:1]
    if not variants or (len(variants := [*dict.fromkeys([*first, *variants])]) < min(2, len(trials.case.variants))):
        return None
    needs = [
        each.more_blocks or FEWEST_TRIALS
        for advice in trials.advice.judged
        for name, each in advice.comparisons.items()
        if name in variants
    ]
    number = number or (
        max(FEWEST_TRIALS, trials.plan.sweep.repeats.min) if newcomers else max(needs, default=FEWEST_TRIALS)
    )
    last = max([trials.plan.sweep.fewest_blocks, *trials.repeats.values()])
    return MoreBlocks(after=0, first_repeat=last + 1, last_repeat=last + number, variants=variants, newcomers=newcomers)


def _read_variants(texts: Sequence[str], plans: Plans) -> dict[str, dict[str, str]]:
    """A parameter that every variant sets is one that the workload needs, so a new one gets the baseline's."""
    first, *rest = plans.variants.values()
    needed = {name: value for name, value in first.items() if all(name in own for own in rest)}
    added: dict[str, dict[str, str]] = {}
    for text in filter(str.strip, texts):
        try:
            if not (found := re.fullmatch(r"(?s)(.+?): ?(\+?[\w.-]+=.*)", text.strip())):
                raise ValueError("write it as NAME:key=value")
            if (name := check_line(found[1]).strip()) in plans.variants:
                raise ValueError(
                    f"the run has a variant `{name}`. Choose another name, or give it to {Option.VARIANTS}"
                )
            if plans.sweep.aa:
                raise ValueError("an A/A run has only its baseline. Start a new run")
            for key, value in grid.params_in(found[2]).items():
                check_param(key, value)
                _check_it_takes_effect(key, plans.first)
                added.setdefault(name, dict(needed))[key] = value
        except ValueError as error:
            raise InputError(f"{Option.ADD_VARIANT} {text}: {sentence(str(error))}") from error
    return added


def _check_it_takes_effect(key: str, plan: Plan) -> None:
    if key in plan.overrides:
        raise ValueError(f"the run's {Option.SET} {key} would replace it. Start a new run without that")
    known = dict.fromkeys(name for layer in plan.layers for name in layer)
    if not (key in known or key in knobs.OURS or plan.may_use(key)):
        raise ValueError(f"the sweep has no parameter `{key}`, and its script does not name it. {nearest(key, known)}")


def _read_options(texts: Sequence[str], plan: Plan) -> dict[str, str]:
    options = read_options(texts)
    if sizing := [name for name in options if re.fullmatch(_SIZING, name)]:
        raise Mistake(f"with another `{sizing[0]}`, the new trials could not be compared with the old. Start a new run")
    if options.get("exclude"):
        options["exclude"] = ",".join(filter(None, [plan.options.get("exclude"), options["exclude"]]))
    return options


def _check_plan(plan: Plan, added: Mapping[str, object]) -> None:
    workload = plan.sweep.workload
    if added:
        check(plan)
    for case, variant in (
        (case, case.variants[name]) for case in plan.cases for name in added if name in case.variants
    ):
        if unmet := plan.unmet(case.params, variant.name):
            raise Mistake(f"in {variant.name}, {unmet}. Change it, or choose other cases with {Option.CASES}")
        if reason := workload.submits_itself and shapes.misfit(knobs.as_knobs(variant.params, workload.launcher)):
            raise Mistake(f"in {variant.name}, {reason}. Change one of them")


def _check_budget(run: Run) -> None:
    """The budget is a cap on the whole run, so an extension that could not begin is refused."""
    plan = stored_plan(run)
    budget, strategy = Budget(plan, run), Extending(plan, run)
    if not budget.cap:
        return
    cases = [each for each in cases_of(plan, run) if each.case.number in plan.extensions[-1].cases]
    due = [block for each in cases for block in strategy.more(each, is_settled=True)]
    least = min((budget.worst(block.shapes(plan, run)) for block in due), default=0)
    if not budget.has_room(least):
        raise Mistake(
            f"{budget.committed:.2f} of its {budget.cap:g} GPU-hours are spent, and one more block could cost "
            f"{least:.2f}. Raise the run's total with {Option.BUDGET}"
        )
