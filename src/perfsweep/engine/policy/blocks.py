"""The blocks that a case needs next: its repeats, those of an extension, and those that confirm a regression."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from perfsweep.history import suspects
from perfsweep.judge.case import CaseTrials
from perfsweep.outcomes import Status
from perfsweep.plan.extension import MoreBlocks
from perfsweep.plan.plan import JobShape, Plan
from perfsweep.store.snapshot import stored_limits
from perfsweep.store.tables import Run


@dataclass(frozen=True)
class Block:
    """One attempt at running these variants once each."""

    case: int
    #: 0 until a new block is given the case's next number.
    number: int
    variants: Sequence[str]
    #: It decides the variants' order. A repeat that is too long for one job has several blocks.
    repeat: int
    paired: bool
    #: The tokens of the attempt before.
    after: Sequence[str] = ()
    confirms: bool = False
    purpose: str | None = None
    #: Nodes to keep off, as many as can be spared, from the first on.
    away_from: Sequence[str] = ()

    def shapes(self, plan: Plan, run: Run) -> list[JobShape]:
        plan = plan.for_purpose(self.purpose)
        return plan.jobs(plan.cases[self.case - 1], self.repeat, self.variants, stored_limits(run).seconds, self.paired)


def repeats(run: Run, trials: CaseTrials, *, is_settled: bool) -> Iterator[Block]:
    """First the minimum number together, then one at a time while another could change the answer."""
    sweep, done = trials.plan.sweep, max(trials.repeats.values(), default=0)
    if not (variants := runnable(trials)):
        return
    until = sweep.fewest_blocks
    # When a variant may turn out not to fit, one repeat goes ahead to find out. After a crash, so does the next.
    if sweep.infeasible and not trials.screening and done <= 1 + bool(trials.failing):
        if not done or (is_settled and done == 1 and trials.failing):
            until = min(until, done + 1)
        elif not is_settled:
            until = min(until, done)
    owed = [*_owed(run, trials, range(1, until + 1), variants)]
    # Every block of a cut repeat has the baseline, so the first goes ahead to find out whether that runs.
    if len(trials.repeats) < 2 and sum(each.repeat == 1 for each in owed) + len(trials.repeats) > 1:
        owed = owed[:1] if not trials.jobs else owed if is_settled else []
    if owed or (is_settled and (owed := [*_to_link(run, trials, variants)])):
        yield from owed
    elif is_settled and sweep.fewest_blocks <= done < sweep.repeats.max and (wanted := unsettled(trials)):
        yield from new_blocks(run, trials, done + 1, wanted)


def extension(run: Run, trials: CaseTrials, more: MoreBlocks, *, is_settled: bool) -> Iterator[Block]:
    """All its blocks together, with one look at their end. For a new variant, the first goes ahead."""
    can_run, done = {*runnable(trials)}, max(trials.repeats.values(), default=0)
    wanted = [name for name in more.variants if name in can_run]
    is_scouting = more.newcomers and (done < more.first_repeat or (done == more.first_repeat and not is_settled))
    if len(wanted) >= min(2, len(more.variants)):
        last = more.first_repeat if is_scouting else more.last_repeat
        yield from _owed(run, trials, range(more.first_repeat, last + 1), wanted)


def confirmations(run: Run, own: CaseTrials, again: CaseTrials) -> Iterator[Block]:
    """For the variants that do not measure as on earlier nights, on other nodes."""
    if len({*again.repeats.values()}) == suspects.RERUNS or not (variants := suspects.to_run_again(run, own)):
        return
    # Where too few nodes are left to keep off them all, those of the slowest trials come first.
    slowest = sorted(
        (own.last[name][block] for name in variants for block in own.counted(name)),
        key=lambda each: each.trial.value or 0,
        reverse=not own.advice.metric.higher_is_better,
    )
    nodes = list(dict.fromkeys(node for each in slowest for node in each.job.nodes))
    first = max(own.repeats.values()) + 1
    for block in _owed(run, again, range(first, first + suspects.RERUNS), variants):
        yield replace(block, confirms=True, away_from=nodes)


def runnable(trials: CaseTrials) -> list[str]:
    """The variants that are worth running and that Slurm takes, the baseline first."""
    refused = {
        name
        for name, attempts in trials.last.items()
        if any(each.job.refused and not each.job.reopened for each in attempts.values())
    }
    return [name for name in trials.worth_running if name not in refused]


def unsettled(trials: CaseTrials) -> list[str]:
    """The variants for which another block could change the answer, and those that they are compared with."""

    def yields_values(name: str) -> bool:
        recent = [each.trial.status for _, each in sorted(trials.last[name].items())][-2:]
        return name in worth_running and Status.OK in recent and recent[-1] in (Status.OK, Status.FAILED)

    wanted, worth_running = set[str](), {*trials.worth_running}
    for advice in (each for part in trials.advice.judged for each in (part, part.among_the_rest)):
        if advice and advice.feasible and yields_values(baseline := advice.feasible[0]):
            own = {*filter(yields_values, advice.undecided)}
            wanted |= own and {baseline, *own}
            leaders = {*filter(yields_values, advice.close_leaders)}
            wanted |= leaders if len(leaders) > 1 else set()
    return [name for name in trials.feasible if name in wanted]


def new_blocks(run: Run, trials: CaseTrials, repeat: int, variants: Sequence[str]) -> list[Block]:
    """One, or several that each have the first variant. A case that has run unpaired stays so."""
    plan, case, limit = trials.plan, trials.case, stored_limits(run).seconds
    paired = not plan.unpaired_because(case, limit) and all(job.paired for job in trials.jobs)
    return [
        Block(case.number, 0, each, repeat, paired)
        for each in (plan.cut(case, variants, limit) if paired else [variants])
    ]


def _owed(run: Run, trials: CaseTrials, wanted: Iterable[int], variants: Sequence[str]) -> Iterator[Block]:
    """For the variants that have yet to run in these repeats, beside the first."""
    first, *rivals = variants
    planned = {(name, trials.repeats[block]) for name in variants for block in trials.last[name]}
    for repeat in wanted:
        if owed := [name for name in rivals or [first] if (name, repeat) not in planned]:
            yield from new_blocks(run, trials, repeat, [*dict.fromkeys([first, *owed])])


def _to_link(run: Run, trials: CaseTrials, variants: Sequence[str]) -> Iterator[Block]:
    """Where a failing baseline was all that tied cut blocks together, the rest meet its stand-in. That is done once."""
    if len(trials.repeats) == len({*trials.repeats.values()}):
        return
    advice, fewest = trials.advice.among_the_rest or trials.advice, trials.plan.sweep.fewest_blocks
    if (first := advice.feasible[0]) not in variants:
        return
    lacking = [name for name, each in advice.comparisons.items() if each.n < fewest and name in variants]
    for repeat in range(1, fewest + 1):
        blocks = {name: [each for each in trials.last[name] if trials.repeats[each] == repeat] for name in lacking}
        if owed := [name for name, own in blocks.items() if len(own) == 1 and own[0] not in trials.last[first]]:
            yield from new_blocks(run, trials, repeat, [first, *owed])
