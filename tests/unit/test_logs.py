import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.measure.logs.causes import container_error
from perfsweep.measure.logs.formats import megatron
from perfsweep.measure.logs.reader import read_log
from perfsweep.measure.logs.steps import Findings
from perfsweep.measure.logs.trim import trim
from perfsweep.measure.logs.value import measure_log
from perfsweep.sweep.measure import Measure


def line(step, ms, last=20, more="lm loss: 2.5E+00 | grad norm: 1.000 | number of skipped iterations:   0 |"):
    return f" [2026-01-01 00:00:00] iteration {step:8}/{last:8} | elapsed time per iteration (ms): {ms} | {more}\n"


def lines(times, every=1, last=None):
    return "".join(line(step * every, ms, last or len(times) * every) for step, ms in enumerate(times, 1))


def printed(text):
    megatron.read(text, found := Findings())
    return found.printed


@pytest.fixture
def measured(tmp_path):
    def measured(text, **settings):
        (tmp_path / "log").write_bytes(text if isinstance(text, bytes) else text.encode())
        measure = Measure(**settings)
        return measure_log(read_log(tmp_path / "log", measure.pattern), measure)

    return measured


@pytest.mark.parametrize(
    ("text", "settings", "seconds"),
    [
        (lines([9_000] * 10 + [100] * 40), {}, 0.1),
        (lines([3_600, 1_400, 1_400, 1_400]), {}, 1.4),
        (lines([900, 100, 200, 300], every=10), {}, 0.2),
        (lines([900, 100, 300], every=10, last=35), {}, 0.2),
        (line(1, 9_000) + lines([900, 100], every=10), {}, 0.1),
        (line(1, 9_000, 40) + lines([900, 500, 100, 300], every=10), {"warmup": 15}, 0.2),
        (line(1, 9_000, 30) + lines([900, 100, 300], every=10), {"steps": "10-30"}, 0.2),
        (line(101, 9_000, 130) + "".join(line(100 + 10 * at, at**2, 130) for at in (1, 2, 3)), {}, 0.0065),
        (lines([900, 100, 200, 300]), {"warmup": 0}, 0.375),
        (lines([900, 100, 200, 700]), {"steps": "2-3"}, 0.15),
        (lines([900, 100, 200], last=9_999), {"steps": "2-3"}, 0.15),
    ],
    ids=[
        "ten steps",
        "half of a short log",
        "log interval",
        "end between lines",
        "the first step is printed too",
        "a line that is part warm-up",
        "a line that is part before the window",
        "resumed",
        "none",
        "window",
        "window, early exit",
    ],
)
def test_warm_up_is_left_out(measured, text, settings, seconds):
    assert measured(text, statistic="mean", **settings).value == pytest.approx(seconds)


def test_a_line_that_must_count_though_it_includes_the_warm_up_is_told(measured):
    assert "includes the warm-up" in measured(line(1, 9_000, 10) + line(10, 900, 10)).warnings[0]


def test_bridges_lines_without_a_number_come_once_an_interval(measured):
    lines = [f"Step Time : {seconds}s GPU utilization: 1TFLOP/s/GPU\n" for seconds in (9, 1, 1)]
    assert measured("train_iters: 30\nlog_interval: 10\n" + "".join(lines), statistic="mean").value == 1


def test_the_median_ignores_a_stall(measured):
    assert measured(lines([100] * 19 + [9_000])).value == 0.1


def test_throughput_can_be_the_metric(measured):
    text = line(1, 5, 1, "throughput per GPU (TFLOP/s/GPU): 274.6 |")
    assert measured(text, metric="tflops_per_gpu").value == 274.6


@pytest.mark.parametrize(
    ("text", "settings", "failure", "words"),
    [
        (lines([100] * 47, last=50), {}, "incomplete", "ends at step 47 of 50"),
        (lines([100] * 49, last=50) + line(50, 100, 50).partition("0 | lm")[0], {}, "incomplete", "step 49 of 50"),
        (lines([100] * 44, last=49) + line(47, 100, 49), {}, "incomplete", "ends at step 47 of 49"),
        (lines([100] * 9, last=50), {"pattern": r"ms.: (\d+)", "better": "lower"}, "incomplete", "step 9 of 50"),
        ("train_iters: 8\n" + "Step Time : 1s GPU utilization: 1TFLOP/s/GPU\n" * 3, {}, "incomplete", "step 3 of 8"),
        ("hello\n", {}, "incomplete", "set `measure.pattern`"),
        (lines([100] * 5), {"steps": "35-44"}, "incomplete", "the log has steps 1-5"),
        (lines([100] * 5), {"warmup": 5}, "incomplete", "nothing is left"),
        (line(1, 5, 1, "lm loss: NAN |"), {}, "nan", "step 1"),
        (line(1, 5, 1, "grad norm: inf | number of skipped iterations: 0 |"), {}, "nan", "step 1"),
        ("took abc", {"pattern": r"took (\S+)", "better": "lower"}, "incomplete", "'abc', which is not a number"),
        ("took nan", {"pattern": r"took (\S+)", "better": "lower"}, "nan", "not finite"),
        ("took 0", {"pattern": r"took (\S+)", "better": "lower"}, "incomplete", "above zero"),
        ("nothing", {"pattern": r"took (\S+)", "better": "lower"}, "incomplete", "matches nothing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_no_number_comes_with_a_reason(measured, text, settings, failure, words):
    outcome = measured(text, **settings)
    assert (outcome.value, outcome.failure) == (None, failure)
    assert words in outcome.detail


def test_an_overflow_that_megatron_skipped_is_no_divergence(measured):
    assert measured(line(1, 5, 1, "grad norm: inf | number of skipped iterations: 1 |")).value == 0.005


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("rate 12.5/s\n", 12.5),
        ("rate 1,234.5/s\n", 1_234.5),
        ("rate 1/s\rrate 1/s\rrate 7/s\rrate 7/s", 7),
        ("rate 1e3/s", 1_000),
    ],
)
def test_a_pattern_finds_anyones_number(measured, text, value):
    assert measured(text, pattern=r"^rate (\S+)/s$", better="higher").value == value


def test_a_long_log_with_colours_stray_bytes_and_a_restart(measured):
    noise = b"NCCL INFO \xff\x00 " * 9 + b"\r\n"
    steps = (lines([900] * 15, last=20) + lines([100] * 20)).replace("iteration ", "\x1b[32miteration\x1b[0m ", 99)
    assert measured(b"".join(noise * 900 + each for each in steps.encode().splitlines(True))).value == 0.1


@given(
    st.lists(
        st.tuples(st.sampled_from(["", "0: ", "host-1:  ", "[default7]:"]), st.integers(1, 10**7), st.booleans()),
        max_size=9,
    )
)
def test_prefixes_and_fused_lines_change_nothing(records):
    text = "".join(
        prefix + line(step, tenths / 10).rstrip("\n" if fused else "")
        for step, (prefix, tenths, fused) in enumerate(records, 1)
    )
    assert [step.step_time_s for step in printed(text)] == pytest.approx([tenths / 10_000 for _, tenths, _ in records])


@given(st.integers(0, 200))
def test_a_line_cut_anywhere_gives_its_time_or_none(length):
    assert [step.step_time_s for step in printed(line(7, 1234.5)[:length])] in ([], [1.2345])


CHATTER = "3: gpu-07:4711:4790 [3] NCCL INFO Channel 02/0 : 3[3] -> 4[4] via P2P/CUMEM\n"
STEP = "0: iteration {}/ 3 | elapsed time per iteration (ms): 250.0 |"


def test_steps_and_causes_are_found_among_nccls_lines_also_when_fused_with_them(tmp_path):
    fused = [STEP.format(1) + "\n", STEP.format(2) + CHATTER, CHATTER[:50] + STEP.format(3) + "\n"]
    fused.append("CUDA out of memory" + CHATTER)
    (file := tmp_path / "log").write_text("".join(CHATTER * 5_000 + each for each in fused) + CHATTER * 30_000)
    log = read_log(file)
    assert (list(log.steps), list(log.signs)) == ([1, 2, 3], ["cuda_oom"])
    assert len(read_log(file, r"Channel (\d+)").matches) == 50_003


def test_steps_that_all_end_in_one_line_of_nccls_are_not_taken_for_its_chatter(tmp_path):
    step = STEP.replace("/ 3", "/ 200")
    (file := tmp_path / "log").write_text("".join(step.format(at) + CHATTER * 9 for at in range(1, 201)))
    assert len(read_log(file).steps) == 200


@pytest.mark.parametrize("line", [CHATTER.strip() + "CUDA out of memory\n", CHATTER[:50] + "CUDA out of memory\n"])
def test_a_cause_that_follows_nccls_words_on_one_line_is_found_in_a_large_log(tmp_path, line):
    (file := tmp_path / "log").write_text(CHATTER * 5_000 + line + CHATTER * 30_000)
    assert list(read_log(file).signs) == ["cuda_oom"]


def test_of_a_huge_log_the_two_ends_are_kept(tmp_path):
    (file := tmp_path / "log").write_text(f"first\n{CHATTER * 300_000}last\n")
    assert "all 21 MiB were read" in trim(file, "/there/log")
    kept = [line for line in file.read_text().splitlines(keepends=True) if line != CHATTER]
    assert (kept[::2], kept[1].endswith("/there/log]\n"), trim(file, "")) == (["first\n", "last\n"], True, None)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (
            ["child 7 failed with error code: 1", "    [INFO] Querying registry", "    [ERROR] URL returned 401"],
            "[ERROR] URL returned 401",
        ),
        (
            ["container start failed with error code: 1", "    enroot-mount: failed to mount: /data", "couldn't start"],
            "enroot-mount: failed to mount: /data",
        ),
        (["    [INFO] Extracting", "couldn't chdir to /work", "couldn't start container"], "couldn't chdir to /work"),
        (["couldn't start container"], "couldn't start container"),
        (["ignoring --container-mounts because neither --container-image nor --container-name is set"], None),
    ],
)
def test_a_container_that_cannot_start_is_explained_in_enroots_words(said, cause):
    echo = "srun: error: n1: task 1: Exited with exit code 1\n"
    assert container_error("".join(f"slurmstepd: error: pyxis: {each}\n" for each in said) + echo) == cause


def test_a_pattern_over_two_lines_finds_every_match_in_a_large_log(tmp_path):
    (file := tmp_path / "log").write_text((CHATTER * 3 + "result\n12\n") * 3_000)
    assert len(read_log(file, r"result\n(\d+)").matches) == 3_000


def test_a_crash_is_found_behind_a_megabyte_of_nccls_lines(tmp_path):
    (file := tmp_path / "log").write_text("Traceback (most recent call last):\nValueError: no\n" + CHATTER * 15_000)
    assert read_log(file).crash == "ValueError: no"
