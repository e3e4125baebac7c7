"""The blocks that are tried again, under every strategy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from perfsweep.judge.case import CaseTrials, cases_of, screened_cases
from perfsweep.outcomes import INFRASTRUCTURE, Purpose, Status
from perfsweep.plan.plan import Plan
from perfsweep.store.tables import Block, Run, Trial
from perfsweep.strategies.blocks import NextBlock


def retries(trials: CaseTrials) -> list[NextBlock]:
    """A block is tried again for one reason at a time, and a person's Retry comes first."""
    asked = [*_after_a_retry(trials)]
    numbers = {each.number for each in asked}
    return [*asked, *(each for each in _unfinished(trials) if each.number not in numbers)]


def failed_trials(plan: Plan, run: Run) -> list[Trial]:
    """Those that a person's Retry is for."""
    cases = [*cases_of(plan, run), *cases_of(plan, run, Purpose.CONFIRMING)]
    # Once a case's leaders have met, its screening is over.
    begun = {each.case.number for each in cases if each.blocks}
    cases += [each for number, each in screened_cases(plan, run).items() if number not in begun]
    last = [trial for case in cases for name in case.feasible for trial in case.last[name].values()]
    return [trial for trial in last if trial.status == Status.FAILED]


def _after_a_retry(trials: CaseTrials) -> Iterator[NextBlock]:
    for number in sorted({block.number for block in trials.blocks if block.retry_failed}):
        blocks = [block for block in trials.blocks if block.number == number]
        last = {name: trials.last[name][number] for name in trials.feasible if number in trials.last[name]}
        owed = [name for name, trial in last.items() if trial.block.retry_failed and trial.status == Status.FAILED]
        if owed and all(block.is_collected for block in blocks):
            # A pair never joins two allocations, so a paired block is repeated whole.
            yield _again([max(blocks, key=lambda block: block.attempt)], [*last] if blocks[0].paired else owed)


def _unfinished(trials: CaseTrials) -> Iterator[NextBlock]:
    """After a fault of the cluster, or when a cancelled run is resumed.

    A paired block is repeated whole, but for trials whose own failure is already the result.
    """
    attempts, feasible = defaultdict(list), {*trials.feasible}
    for block in trials.blocks:
        attempts[block.attempt_key].append(block)
    for blocks in attempts.values():
        if not all(block.is_collected for block in blocks):
            continue
        latest = [
            trial
            for block in blocks
            for trial in block.trials
            if trial.variant in feasible and trials.last[trial.variant][block.number] is trial
        ]
        may_retry = blocks[0].retries < trials.plan.sweep.retries
        faulted = may_retry and any(trial.failure in INFRASTRUCTURE for trial in latest)
        owed = any(block.reopened for block in blocks) and any(
            trial.status in (Status.CANCELLED, Status.SKIPPED) and trial.variant not in trials.dropped
            for trial in latest
        )
        if faulted or owed:
            kept = [each.variant for each in latest if each.status != Status.FAILED or each.failure in INFRASTRUCTURE]
            if kept := [name for name in kept if name not in trials.dropped]:
                yield _again(blocks, kept)


def _again(blocks: Sequence[Block], variants: Sequence[str]) -> NextBlock:
    first, tokens = blocks[0], [each.token for each in blocks]
    return NextBlock(first.case_number, first.number, variants, first.repeat, first.paired, tokens, first.purpose)
