"""The report, against a golden file. To accept a change, delete the file and run the test."""

from pathlib import Path

from rich.console import Console

from perfsweep.judge.model import Choice, ComparisonResult, Results, TrialResult, VariantResult
from perfsweep.report.run import as_text

GOLDEN = Path(__file__).with_name("golden") / "terminal.txt"
NEAR = "The difference is real, but may be smaller than the margin of 1%."
FEW = "Too few pairs for a verdict: 1, where 3 are needed."


def test_every_kind_of_row():
    crashed = {"status": "failed", "failure": "exit_code", "detail": "the script exited with 1", "log": "/runs/r/log"}
    results = Results(
        run_id="llama-0101-abc123",
        name="llama",
        cluster="gb200",
        state="failed",
        started_at="2026-01-01T00:00:00+00:00",
        metric="step_time",
        unit="s",
        higher_is_better=False,
        margin_pct=1,
        gpu_hours=12.5,
        folder="/runs/r",
        notes=["The budget of 13 GPU-hours ended the run."],
        variants=[
            VariantResult("gpus=8", "on", 4, 0.8123, None, True),
            VariantResult("gpus=8", "off", 4, 0.7871, None, False),
            VariantResult("gpus=8", "[red]", 4, 0.8125, None, False),
            VariantResult("gpus=16", "on", 0, None, "cuda_oom", False),
            VariantResult("gpus=16", "off", 3, 12.31, None, True),
            VariantResult("gpus=16", "[red]", 1, 12.9, None, False),
        ],
        comparisons=[
            ComparisonResult("gpus=8", "on", "off", 4, -3.1, (-5.6, -0.6), "faster", [NEAR], True),
            ComparisonResult("gpus=8", "on", "[red]", 4, 0.02, (-0.4, 0.44), "equivalent", [], True),
            ComparisonResult(
                "gpus=16",
                "off",
                "[red]",
                1,
                4.8,
                None,
                "inconclusive",
                [FEW],
                True,
                caveats=["failed_trials"],
                harms=["failed_trials"],
            ),
        ],
        choices=[
            Choice("gpus=8", "off", [], "Use off, which is 3.1% faster than on (0.6 to 5.6) in 4 paired blocks."),
            Choice("gpus=16", "off", [], "Use off: on does not fit (cuda_oom); [red] failed in 2 of 3 trials."),
        ],
        trials=[
            TrialResult("gpus=8", "on", 1, status="ok", value=0.8123),
            *(TrialResult("gpus=16", "[red]", block, evidence=["KeyError: 'x'"], **crashed) for block in (2, 3)),
        ],
    )
    console = Console(width=120)
    with console.capture() as captured:
        console.print(as_text(results))
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    expected = GOLDEN.read_text() if GOLDEN.exists() else None
    if expected is None:
        GOLDEN.write_text(text)
    assert text == expected
