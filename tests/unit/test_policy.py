"""What the policy wants next, from runs that are made up."""

from datetime import timedelta

import pytest
from stored import plan_of

from perfsweep.engine.policy import decide
from perfsweep.judge.case import cases_of
from perfsweep.slurm.partitions import Limits
from perfsweep.slurm.site import Partition
from perfsweep.store.snapshot import new_run
from perfsweep.store.tables import Block, Job, Trial, now
from perfsweep.strategies.choosing import strategy_of

START = now()
#: A trial's status and failure, by its letter. A digit is a value.
ENDINGS = {
    "x": ("failed", "exit_code"),
    "o": ("failed", "cuda_oom"),
    "n": ("failed", "node_failure"),
    "u": ("failed", "not_applied"),
    "c": ("cancelled", "cancelled"),
    "s": ("skipped", None),
    "?": ("pending", None),
}


def job(block, endings, names="ab", **fields):
    """One letter or digit a trial, in the order of `names`. With a `?` the job is still queued."""
    trials = [
        Trial(
            position=at if block % 2 else len(endings) + 1 - at, variant=name, status=status, failure=failure, facts={}
        )
        for at, (name, ending) in enumerate(zip(names, endings, strict=False), 1)
        for status, failure in [ENDINGS.get(ending, ("ok", None))]
    ]
    for trial, ending in zip(trials, endings, strict=True):
        trial.value = int(ending) * (1 + (block * trial.position) % 3 / 1_000) if ending.isdecimal() else None
    phase = "queued" if "?" in endings else "collected"
    of_block = {"case_number": 1, "case_label": "", "attempt": 1, "retries": 0, "paired": True, "purpose": None}
    of_block |= {"reopened": False, "retry_failed": False}
    own = Block(
        number=block, repeat=block, trials=trials, **{name: fields.pop(name, of_block[name]) for name in of_block}
    )
    usual = {"phase": phase, "calls": 0, "reason": "", "nodes": [], "node_count": 1, "gpus": 8, "limit_s": 3_600}
    return Job(blocks=[own], **usual | {"avoid": [], "tied_to": []} | fields)


def decision(jobs, *, minutes=0, cancelled=False, run=None, **keys):
    plan = plan_of(**{"variants": {"a": {}, "b": {}}, "repeats": {"min": 3, "max": 5}} | keys)
    stored = new_run("r", plan)
    for name, value in (run or {}).items():
        setattr(stored, name, value)
    for number, each in enumerate(jobs, 1):
        each.token = each.blocks[0].token = str(number)
        each.number = number
    stored.jobs = jobs
    looked_at = None if minutes is None else START + timedelta(minutes=minutes)
    fresh = [each.token for each in jobs if each.phase == "collected"]
    return decide(strategy_of(plan, stored), cases_of(plan, stored), fresh, looked_at, cancelled=cancelled)


def three(*endings, names="ab"):
    return [job(block, each, names) for block, each in enumerate(endings, 1)]


ABC = {"variants": {"a": {}, "b": {}, "c": {}}}
RETRY = {"retry_failed": True}
FITS = {"infeasible": ["cuda_oom"]}


@pytest.mark.parametrize(
    ("jobs", "keys", "blocks"),
    [
        pytest.param([], {}, "1ab 2ab 3ab", id="the fewest blocks at once"),
        pytest.param([], {"matrix": {"size": ["s", "l"]}}, "1ab 1ab 2ab 2ab 3ab 3ab", id="cases take turns"),
        pytest.param(three("12", "12", "12"), {}, "", id="a clear effect stops"),
        pytest.param(three("12", "21", "12"), {}, "4ab", id="an open verdict gets one more"),
        pytest.param(three("12", "21", "??"), {}, "", id="not while one is under way"),
        pytest.param(three("12", "21", "12", "21", "12"), {}, "", id="nor past the most"),
        pytest.param(three("595", "594", "596", names="abc"), ABC, "4ac", id="only for the undecided"),
        pytest.param(three("12", "1x", "1x"), {}, "", id="nor for one that keeps failing"),
        pytest.param([], FITS, "1ab", id="one block finds out what fits"),
        pytest.param([job(1, "??")], FITS, "", id="and the rest wait for it"),
        pytest.param([job(1, "1o2", "abc")], ABC | FITS, "2ac 3ac", id="what does not fit is dropped"),
        pytest.param([job(1, "1x2", "abc")], ABC | FITS, "2abc", id="after a crash the second goes ahead too"),
        pytest.param([job(1, "1x2", "abc"), job(2, "???", "abc")], ABC | FITS, "", id="and is waited for"),
        pytest.param(three("x12", "x12", names="abc"), ABC | FITS, "3bc", id="what fails twice is dropped"),
        pytest.param(three("x12", "112", names="abc"), ABC | FITS, "3abc", id="and what fails once is not"),
        pytest.param(three("x12", "x21", "x12", names="abc"), ABC, "4bc", id="the baseline too"),
        pytest.param(
            three("515", "5x4", "516", "515", names="abc"), ABC, "5ac", id="a winner that fails stops no other"
        ),
        pytest.param(
            three("112", "x21", "x12", names="abc"), ABC, "4bc", id="the rest go on without a failing baseline"
        ),
        pytest.param(three("1n", "??", "??"), {}, "1ab", id="a fault repeats the whole block"),
        pytest.param(three("xn", "??", "??"), {}, "1b", id="but for a trial's own failure"),
        pytest.param([job(1, "1n", retries=2)], {"repeats": 1}, "", id="until the retries are spent"),
        pytest.param([job(1, "1c")], {"repeats": 1}, "", id="a cancelled block stays so"),
        pytest.param([job(1, "1c", reopened=True)], {"repeats": 1}, "1ab", id="until a person resumes"),
        pytest.param(
            [*three("1x", "1x"), job(3, "1s", reopened=True)], {}, "", id="a resume repeats nothing for what is dropped"
        ),
        pytest.param([job(1, "12"), job(2, "1x", **RETRY), job(3, "12")], {}, "2ab", id="Retry repeats what failed"),
        pytest.param([job(1, "1x", **RETRY), job(2, "1x", **RETRY)], {"repeats": 2}, "1ab 2ab", id="also if dropped"),
        pytest.param([job(1, "1n", retries=2, **RETRY)], {"repeats": 1}, "1ab", id="and after the last retry"),
        pytest.param([job(1, "xo2", "abc", **RETRY)], ABC | FITS | {"repeats": 1}, "1ca", id="not what does not fit"),
        pytest.param([job(1, "1x", **RETRY), job(1, "1x", attempt=2)], {"repeats": 1}, "", id="once for each Retry"),
        pytest.param(
            [job(1, "xn", **RETRY), job(1, "2", "b", attempt=2)], {"repeats": 1}, "1ba", id="on the same nodes"
        ),
        pytest.param(
            [job(1, "1", "a", paired=False), job(1, "x", "b", paired=False, **RETRY)],
            {"repeats": 1},
            "1b",
            id="or alone, if unpaired",
        ),
        pytest.param(
            [job(1, "1x", **RETRY), job(2, "1", "a"), job(1, "12", attempt=2)],
            {"repeats": 2},
            "3ab",
            id="a mended variant makes up the blocks that it missed",
        ),
        pytest.param([job(1, "cc", refused=True)], FITS, "", id="a refused case gets no more"),
        pytest.param([], {"run": {"stopped_at": START}}, "", id="a stopped run gets no more"),
    ],
)
def test_the_blocks_that_are_due(jobs, keys, blocks):
    assert " ".join(f"{each.number}{''.join(each.variants)}" for each in decision(jobs, **keys).blocks) == blocks


@pytest.mark.parametrize(
    ("jobs", "budget", "blocks", "is_over"),
    [
        ([], 100, 3, False),
        ([], 20, 2, False),
        ([], 5, 0, True),
        ([job(1, "??"), job(2, "??")], 20, 0, False),
        ([job(1, "12", elapsed_s=60), job(2, "??")], 20, 1, False),
        ([job(1, "12", elapsed_s=3_600), job(2, "12", elapsed_s=3_600)], 20, 0, True),
    ],
)
def test_a_job_counts_at_its_worst_until_it_has_ended(jobs, budget, blocks, is_over):
    found = decision(jobs, budget_gpu_hours=budget, slurm={"time": "30:00"})
    assert (len(found.blocks), bool(found.over_budget)) == (blocks, is_over)


def waiting(block, **fields):
    return job(block, "??", **{"slurm_id": "9", "slurm_state": "PENDING", "sent_at": START} | fields)


def planned(block, **fields):
    return job(block, "??", phase="planned", **fields)


def alone(block, name, ending):
    return job(block, ending, name, calls=1)


HOUR = {"queue_deadline": "1h"}
AGAIN = {"purpose": "confirming"}
NIGHT = {"confirm_wait": "1h", "minutes": 61, "run": {"recorded": True}}


@pytest.mark.parametrize(
    ("jobs", "keys", "tokens", "why"),
    [
        ([job(1, "12"), waiting(2), planned(3)], {"cancelled": True}, "23", None),
        (three("xx", "xx", "??"), {}, "3", "The first 4 trials all ended in exit_code"),
        (three("xx", "11", "??"), {}, "", None),
        (
            [alone(1, "b", "x"), alone(1, "a", "1"), alone(2, "b", "x"), alone(3, "a", "?"), alone(3, "b", "?")],
            {},
            "5",
            "A variant that",
        ),
        (three("??", "xx", "xx"), {}, "", None),
        (three("oo", "oo", "??"), FITS, "", None),
        ([waiting(1), planned(2), planned(1, case_number=2)], HOUR | {"minutes": 61}, "12", "No data"),
        ([waiting(1)], HOUR | {"minutes": 59}, "", None),
        ([waiting(1, sent_at=START - timedelta(days=1))], HOUR | {"minutes": None}, "", None),
        ([waiting(1, slurm_state="RUNNING")], HOUR | {"minutes": 61}, "", None),
        ([waiting(1, tied_to=["n1"])], HOUR | {"minutes": 61}, "", None),
        ([waiting(1, **AGAIN), planned(2, **AGAIN, case_number=2), planned(1, case_number=2)], NIGHT, "12", "No data"),
        ([waiting(1)], NIGHT, "", None),
        ([planned(1, withdrawn="Refused"), planned(2), waiting(3)], {}, "12", "Refused"),
        ([planned(1, withdrawn="Refused", avoid=["n1"]), planned(2)], {}, "1", "Refused"),
        (
            [waiting(1, reason="PartitionTimeLimit")],
            {"run": {"partition": Partition(Limits(60))}},
            "1",
            "It can never start",
        ),
        ([alone(1, "a", "n"), alone(1, "b", "?"), alone(2, "a", "?")], {}, "2", "A fault of the cluster"),
        ([alone(1, "b", "u"), alone(2, "a", "?"), alone(2, "b", "?")], {}, "23", "The settings of b are not applied"),
    ],
)
def test_the_jobs_that_are_withdrawn(jobs, keys, tokens, why):
    found = decision(jobs, **keys).withdrawals
    assert "".join(token for each in found for token in each.tokens) == tokens
    assert all(each.why is None if why is None else each.why.startswith(why) for each in found)
