"""Where a log reaches the step of `stop_after`.

The job looks for that step with grep, in remote/stop_after.sh. So that both see the same, they share these rules.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from perfsweep.sweep.measure import Measure


@dataclass(frozen=True)
class Rule:
    """Its expressions must mean the same to Python and to `grep -P`. One with a group `value` ends there."""

    format: str
    #: For `grep -E`. Each line that the rule needs has one of these.
    words: str
    #: Matches a line of progress, and captures its step unless the lines are counted.
    step: str
    is_counted: bool = False
    #: Captures the steps to a counted line, or else the number that stands for TOTAL in `step`.
    setting: str = ""


@dataclass(frozen=True)
class Reach:
    #: The last step that counts, and the log's first.
    goal: int
    first: int
    #: Which text has the first step, and where its line starts.
    start: tuple[int, int]
    #: Which text has the step that reached the goal, and where its line ends. None if no step did.
    end: tuple[int, int] | None


_STEP = r"(?P<value>\d{1,12})"
_BAR = r"^(?: *\d+: )? *\d+%\|[^|\n]*\| *"
#: Of those that find a step, the first counts.
_RULES = (
    Rule("megatron", "iteration", rf"iteration +{_STEP}(?= */ *\d+ *\|.*elapsed time per iteration \(ms\): )"),
    Rule(
        "megatron",
        "Step Time|log_interval",
        r"Step Time ?: *[^\s]+s GPU utilization: ",
        is_counted=True,
        setting=r"(?<!\w)log_interval(?: \.{3,}|:) (?P<value>[1-9]\d{0,8})(?=\s)",
    ),
    Rule(
        "nemo",
        "train_step_timing",
        r"(?:Training epoch \d+, |Epoch \d+:)(?=.*train_step_timing in s).*?[|,] global_step(?:: |=)"
        r"(?P<value>\d{1,12}(?:\.\d*)?(?:e\+\d)?)",
    ),
    Rule("nemo", "train_step_timing", rf"Training epoch \d+, iteration {_STEP}(?=/\d+ .*train_step_timing in s)"),
    Rule("torchtitan", "step: ", rf"step: +{_STEP}(?= +loss: .* memory: .* mfu: )"),
    Rule(
        "mlperf",
        ":::MLLOG",
        r':::MLLOG \{(?=.*"tracked_stats").*?"(?:train_step_time|throughput)": *(?=[0.]*[1-9])',
        is_counted=True,
    ),
    Rule("deepspeed", "SamplesPerSec", rf"(?:global_step=|\d/){_STEP}(?=, (?:RunningAvg)?SamplesPerSec=)"),
    # Trainer's lines of loss have no step. Its bar has, and is told from other bars by being drawn just before them.
    Rule(
        "hf-trainer",
        r"%\||'loss': ",
        rf"{_BAR}{_STEP}(?=/TOTAL \[[^\]\n]*\d(?:it/s|s/it))",
        setting=rf"{_BAR}\d+/{_STEP}(?= \[[^%]*?\{{'loss': )",
    ),
)


def rules_for(measure: Measure) -> Sequence[Rule]:
    if measure.pattern:
        return [Rule("", "^", measure.pattern, is_counted=True)]
    return [rule for rule in _RULES if measure.format in ("auto", rule.format)]


def setting_of(rule: Rule, texts: Iterable[str]) -> int | None:
    if not rule.setting:
        return None
    lines = [line for text in texts if re.search(rule.words, text) for line in text.split("\n")]
    needed = "".join(f"{line}\n" for line in lines if re.search(rule.words, line))
    found = re.search(rule.setting, needed, re.MULTILINE)
    return int(found["value"]) if found else None


def reach(rule: Rule, setting: int | None, texts: Iterable[str], stop_after: int) -> Reach | None:
    """None if the rule finds no step. A run that resumes beyond `stop_after` goes on for that many steps."""
    pattern = re.compile(rule.step.replace("TOTAL", str(setting)) if rule.setting else rule.step, re.MULTILINE)
    group = pattern.groupindex.get("value", pattern.groups)
    found, count = None, 0
    for index, text in enumerate(texts):
        for match in pattern.finditer(text):
            if match[group] is None:
                continue
            count += 1
            step = count * (setting or 1) if rule.is_counted else round(float(match[group]))
            if not found:
                goal = stop_after if rule.is_counted or step <= stop_after else step - 1 + stop_after
                found = Reach(goal, step, (index, text.rfind("\n", 0, match.start()) + 1), None)
            if step >= found.goal:
                end = text.find("\n", match.end() - 1) + 1 or len(text)
                return Reach(found.goal, found.first, found.start, (index, end))
    return found
