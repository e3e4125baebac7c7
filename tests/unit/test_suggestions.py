"""The measures that are offered for a log in no known format."""

import json
import random
import statistics
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from perfsweep.cli.main import app
from perfsweep.measure.logs.reader import read_log
from perfsweep.measure.logs.suggestions import suggest
from perfsweep.measure.logs.value import measure_log
from perfsweep.sweep.measure import Measure
from perfsweep.sweep.yamlfile import read_yaml

#: Lines in the shapes of real programs. A step takes `t` seconds, which is `ms`, and does `r` things a second.
BAR = "{n}%|\u2588\u258d  | {n}/100 [00:{n:02}<01:{n:02}, {bar}"
PROGRAMS = {
    "nanoGPT": ("iter {n}: loss {loss:.4f}, time {ms:.2f}ms, mfu {mfu:.2f}%\n", "ms"),
    "llm.c": (
        "step {n:4}/74 | loss {loss:.6f} (+0.{n}z)| norm {loss:.4f} (-1.{n}z)| lr 3.00e-04 | {ms:.2f} ms "
        "| {mfu:.1f}% bf16 MFU | {r:.0f} tok/s\n",
        "r",
    ),
    "timm": (
        "Train: 0 [{n:4}/1251 ({n:3}%)]  Loss: {loss:.3g} (6.94)  Time: {t:.3f}s, {r:7.2f}/s  (9.498s,   56.12/s)  "
        "LR: 1.000e-05  Data: 0.012 (0.034)\n",
        "r",
    ),
    "MaxText": (
        "I0317 10:00:{n:02}.658792 1253444766 metric_logger.py:181] completed step: {n}, seconds: {t:.3f}, "
        "TFLOP/s/device: {mfu:.3f}, Tokens/s/device: {r:.3f}, total_weights: 31850, loss: {loss:.3f}\n",
        "r",
    ),
    "Lightning": (
        f"\rEpoch 0: {BAR}, v_num=0, train_loss={{loss:.3f}}]"
        "\rValidation DataLoader 0: 50%|##  | 5/10 [00:01<00:01, 99.{n:02}it/s]",
        "1/t",
    ),
    "tqdm": (f"\r {BAR}]", "1/t"),
    "imagenet": (
        "Epoch: [0][{n:4}/5005]\tTime {t:6.3f} ( 0.456)\tData  0.001 ( 0.100)\tLoss {loss:.4e} (7.0e+00)\n"
        "Test: [{n:3}/196]\tTime  9.000 ( 9.000)\tAcc@1  {mfu:.2f} ( 1.00)\n",
        "t",
    ),
    "word_language_model": (
        "| epoch   1 | {n:5}/ 2983 batches | lr 20.00 | ms/batch {ms:5.2f} | loss {loss:5.2f} | ppl {mfu:8.2f}\n",
        "ms",
    ),
    "dict": ("{{'step': {n}, 'time': 17000000{n:02}.5, 'tokens': {n}000, 'step_time': {t:.4f}}}\n", "t"),
    "logging": ("2026-01-02 03:04:{n:02},123 INFO step={n} elapsed={n}.5s tokens_per_sec={r:,.1f}\n", "r"),
    "Keras": ("{n}/100 [=====>....] - ETA: 1{n}s - {ms:.0f}ms/step - loss: {loss:.4f}\n", "ms"),
}


def log_of(folder, line, seconds, prefix=""):
    chance, text = random.Random(seconds), "Loading shards: 100%|####| 2/2 [00:01<00:00,  77.10it/s]\n"
    for n in range(1, 31):
        t = seconds * chance.uniform(0.99, 1.01)
        bar = f"{1 / t:5.2f}it/s" if t < 1 else f"{t:5.2f}s/it"
        figures = {"t": t, "ms": 1e3 * t, "r": 4096 / t, "mfu": 10 / t, "loss": chance.uniform(2, 3), "bar": bar}
        text += prefix + line.format(n=n, **figures)
    (file := folder / "log").write_text(text)
    return file


def pasted(suggestion, file):
    measure = Measure.model_validate(read_yaml(suggestion.to_paste.encode(), "pasted").data["measure"])
    return measure_log(read_log(file, measure.pattern), measure).value


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("prefix", ["", " 3: [rank3]: "])
def test_the_first_is_the_speed_and_holds_for_a_variant_of_another_speed(tmp_path, program, prefix):
    line, figure = PROGRAMS[program]
    first, *others = suggest(log_of(tmp_path, line, 0.5, prefix))
    assert first.count == 30
    assert first.better == ("higher" if figure in ("r", "1/t") else "lower")
    for t in (0.05, 1, 12):
        expected = {"t": t, "ms": 1e3 * t, "r": 4096 / t, "1/t": 1 / t}[figure]
        assert pasted(first, log_of(tmp_path, line, t, prefix)) == pytest.approx(expected, rel=0.02)
    # A counter or a clock ends at 30, and nothing else does.
    assert [each.example for each in others if "30" in each.example.replace("=", " ").replace(".5s", "").split()] == []


def test_a_log_of_counters_and_clocks_has_nothing_to_offer(tmp_path):
    line = (
        "[Mon Jan 2 03:04:{n:02} 2026] epoch 1 step {n}/50, seen {n}00 of 5000 ({n}%), time 17000000{n:02}, t={n}.5s\n"
    )
    assert suggest(log_of(tmp_path, line, 1)) == []


WORDS = st.sampled_from(["time", "Step time (ms)", "tok/s", "a.b", "it's", "loss", "Acc@1", "x[0]", "#", "\\", ""])
FIELDS = st.tuples(
    WORDS,
    st.sampled_from([" ", ": ", "=", "': '", '": ', " :\t"]),
    st.sampled_from(["{:.2f}", "{:8.1f}", "{:,.0f}", "{:.3e}", "-{:.1f}"]),
    st.sampled_from(["", "ms", " s", " img/s", "%", "k", " GiB", "s/it"]),
    st.sampled_from([" ", ", ", " | ", ",", "\n", "\r", "\x1b[0m "]),
)


@given(st.lists(FIELDS, min_size=1, max_size=5), st.lists(st.floats(1, 1e5), min_size=2, max_size=6))
def test_whatever_is_offered_works_when_pasted(tmp_path_factory, fields, values):
    lines = (
        "".join(
            f"{name}{gap}{form.format(value + at)}{unit}{end}" for at, (name, gap, form, unit, end) in enumerate(fields)
        )
        for value in values
    )
    (file := tmp_path_factory.getbasetemp() / "log").write_text("\n".join(lines))
    for each in suggest(file):
        assert pasted(each, file) == each.value > 0


def test_the_manuals_example_is_what_is_offered(tmp_path):
    first = suggest(log_of(tmp_path, "iter {n}: loss {loss:.2f}, time {ms:.2f}ms\n", 0.123))[0]
    assert first.to_paste in (Path(__file__).parents[2] / "docs/logs.md").read_text().splitlines()


def test_parse_prints_each_measure_on_a_line_of_its_own(tmp_path):
    (file := tmp_path / "log").write_text("".join(f"iter {n}: time {t}ms\n" for n, t in enumerate([90, 41, 40, 42])))
    [offered] = json.loads(CliRunner().invoke(app, ["parse", str(file), "--json"]).stdout)["suggestions"]
    assert (offered["count"], offered["value"]) == (4, statistics.median([40, 42]))
    assert suggest(file)[0].to_paste in CliRunner().invoke(app, ["parse", str(file)]).stdout.splitlines()
