"""What a log shows of the training itself: its loss, its skipped steps, where it began, and a server's work."""

import math

import pytest

from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import read_log, read_pieces
from perfsweep.measure.logs.value import measure_log
from perfsweep.report.log import describe
from perfsweep.sweep.measure import Measure


def lines(form, steps=(10, 20), losses=(3.5, 2.5)):
    return "".join(
        form.replace("STEP", str(n)).replace("LOSS", str(x)) + "\n" for n, x in zip(steps, losses, strict=True)
    )


MEGATRON = " iteration STEP/ 20 | elapsed time per iteration (ms): 5.0 | {}: LOSS | number of skipped iterations: {} |"
DEEPSPEED = "epoch=0/micro_step=STEP/global_step=STEP, RunningAvgSamplesPerSec=5.0, CurrSamplesPerSec=5.0, "


@pytest.mark.parametrize(
    "form",
    [
        "iter STEP: loss LOSS, time 123.45ms",
        "step=STEP loss=LOSS aux_loss=0.1 z_loss=0.2 loss_scale=1024",
        "step STEP | loss scale: 8 | load balancing loss: 1.0 | lm loss: LOSS",
        "Step STEP: train loss LOSS, val loss 9.0",
        "step STEP loss: LOSS\nvalidate step: STEP  loss: 9.0\neval_loss=9\nbest loss 1",
        '{"step": STEP, "train/loss": LOSS, "eval/loss": 9}',
        "test_train.py:12 global_step=STEP Loss: tensor(LOSS, device='cuda:0')",
        " 10%|#  | STEP/99 [00:01<00:09, 9.9it/s, loss=7.0]\r 10%|#  | STEP/99 [00:01<00:09, 9.9it/s, loss=LOSS]",
        "0: step STEP loss LOSS\n1: step STEP loss LOSS",
        ':::MLLOG {"key": "train_loss", "value": LOSS, "metadata": {"step": STEP}}',
        f"step STEP loss LOSS\n{DEEPSPEED}",
        MEGATRON.format("lm loss", 0),
        MEGATRON.format("lm_loss", 0),
    ],
)
def test_the_training_loss_is_found_by_its_step(form):
    assert read_pieces([lines(form)]).losses == {10: 3.5, 20: 2.5}


@pytest.mark.parametrize(
    ("text", "losses"),
    [
        (lines("train_loss: LOSS  time/step: 12.5 ms"), [3.5, 2.5]),
        (lines("{'loss': LOSS, 'epoch': 0.STEP}"), [3.5, 2.5]),
        (lines("epoch 0 step STEP loss LOSS") + lines("epoch 1 step STEP loss LOSS"), [3.5, 2.5, 3.5, 2.5]),
        ("loss=nan\n" + lines("loss=LOSS"), [3.5, 2.5]),
        ("0% packet loss 3\ncross 5\nloss: infinite\nloss_weight: 2\nTest: [1/9] Loss 1.2\n", []),
    ],
)
def test_losses_without_a_step_of_their_own_are_counted(text, losses):
    assert read_pieces([text]).losses == dict(enumerate(losses, 1))


def test_a_loss_that_is_not_finite_fails_a_log_in_no_known_format():
    measure = Measure(pattern=r"took (\S+)", better="lower")
    log = read_pieces([lines("step STEP took 2 loss LOSS", losses=(3.5, "NaN"))], measure.pattern)
    outcome = measure_log(log, measure)
    assert (outcome.failure, outcome.evidence) == ("nan", ("step 20 took 2 loss NaN",))
    assert math.isnan(log.losses[20])


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        (lines(MEGATRON.format("lm loss", 3)), [3, 3]),
        (lines(f"step=STEP, skipped=LOSS, lr=[0.1]\n{DEEPSPEED}", losses=(4, 5)), [4, 1]),
        (lines(f"step=1STEP, skipped=LOSS, lr=[0.1]\n{DEEPSPEED}", losses=(4, 5)), [0, 1]),
        (lines(DEEPSPEED), [None, None]),
        (lines("{'loss': 2.0, 'grad_norm': LOSS, 'epoch': 0.STEP}", losses=("inf", 1.5)), [1, 0]),
    ],
)
def test_skipped_steps_are_those_since_the_line_before(text, skipped):
    assert [step.skipped for step in read_pieces(text.splitlines(keepends=True)).steps.values()] == skipped


def test_parse_says_what_one_log_shows_of_its_training():
    log = read_pieces(["resumed from /c at step 5\n" + lines(MEGATRON.format("lm loss", 8))])
    skips, resumed = describe(log, Measure(), Setting())["warnings"][:2]
    assert ("skipped 80%" in skips, "after step 5" in resumed) == (True, True)


def test_neox_has_no_loss_where_it_skipped_every_step():
    assert read_pieces([lines(MEGATRON.format("lm_loss", 10), losses=(3.5, 0.0))]).losses == {10: 3.5}


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("  Continuing training from global step 80", 80),
        ("  Resuming training from checkpoint with epoch 2 and global step 80", 80),
        ("  successfully loaded checkpoint from /c [ t 1/1, p 1/1 ] at iteration 80", 80),
        ("  successfully loaded checkpoint from /c [ t 1/1, p 1/1 ] at iteration 0", None),
        ("Training starts at step 81", 80),
        ("Training starts at step 1", None),
        ("Restoring states from the checkpoint path at /c/epoch=0-step=80.ckpt", 80),
        ("resumed from /c at step 80", 80),
        (lines(MEGATRON.format("lm loss", 0)) + "resumed from /c at step 10", None),
    ],
)
def test_a_log_says_where_it_resumed(line, step):
    assert read_pieces([line + "\n"]).found.figures.get("resumed_at") == step


def test_a_servers_work_is_the_total_of_its_results():
    result = (
        "== Serving Benchmark Result ==\nSuccessful requests:  10\nTotal input tokens:  200\n"
        f"Total generated tokens:  30\nTotal generated tokens (retokenized):  29\n{'=' * 50}\n"
    )
    found = read_pieces([result, result]).found
    assert found.table == [{"requests": 10, "input_tokens": 200, "output_tokens": 30}] * 2
    assert found.figures == {"requests": 20, "input_tokens": 400, "output_tokens": 60}


def test_the_samples_show_how_they_trained(samples):
    def read(name, pattern=None):
        return read_log(samples / f"misjudged/{name}.log", pattern)

    assert {step.skipped for step in read("skipped_steps/overflows_0").steps.values()} == {1}
    assert read("neox_loss/good_0").losses[30] == 4
    assert read("serving_unequal_output/one_token_0").found.figures["output_tokens"] == 200
    assert read("trainer_resumed/resumed_0").found.figures["resumed_at"] == 80
    measure = Measure(pattern=r"seconds: ([\d.]+)", better="lower")
    outcome = measure_log(read("maxtext_nan", measure.pattern), measure)
    assert (outcome.failure, outcome.detail.endswith("at step 3")) == ("nan", True)
