"""The speed of Trainer's run. Its own figure is too high when it resumed, or was stopped early."""

import math
import re
import statistics

from perfsweep.measure.logs.steps import Findings, all_finite

_BAR = re.compile(r"\| *(\d{1,12})/(\d{1,12}) \[(?:(\d{1,4}):)?(\d\d):(\d\d)<", re.ASCII)


def _counted_steps(figures: dict[str, float]) -> float:
    return figures.get("train_steps_per_second", 0) * figures.get("train_runtime", 0)


def note_the_last_step(text: str, figures: dict[str, float]) -> None:
    """A callback may stop the training early. Only the bar shows that: it is the one that ran for as long."""
    runtime, counted = figures.get("train_runtime", 0), _counted_steps(figures)
    bars = [
        (int(step), int(total))
        for step, total, hours, minutes, seconds in _BAR.findall(text)
        if abs(3_600 * int(hours or 0) + 60 * int(minutes) + int(seconds) - runtime) <= 2
        and abs(int(total) - counted) <= 1 + 0.001 * (runtime + counted)
    ]
    step, total = max(bars, default=(0, 0))
    # A bar is not drawn at every step.
    if step < 0.99 * total:
        figures |= {"ends_at": step, "planned_steps": total}


def _share_done(figures: dict[str, float]) -> float:
    """Trainer divides all the steps that were planned by the time, also where this run did only some of them."""
    counted = _counted_steps(figures)
    if not (planned := figures.get("planned_steps") or counted):
        return 1
    done = figures.get("ends_at", planned) - figures.get("begins_at", 0)
    # A subclass may have counted rightly.
    if counted and abs(counted - done) < abs(counted - planned):
        return 1
    return max(0, done / planned)


def work_out_the_speed(found: Findings) -> None:
    figures = found.figures
    share = figures["share_done"] = _share_done(figures)
    if not share:
        found.no_speed = "Trainer resumed from a checkpoint that had done every step. Start each trial afresh"
    elif not figures.get("begins_at") and _resumed_silently(found):
        found.no_speed = (
            f"Trainer's first loss is at epoch {figures['first_epoch']:g}, so it resumed from a checkpoint, and its "
            "speed counts steps that it did not do. Start each trial afresh, or pass --log_level info"
        )
    if found.no_speed:
        for name in ("samples_per_s", "tokens_per_s", "step_time"):
            figures.pop(name, None)
        return
    figures["samples_per_s"] = figures["train_samples_per_second"] * share
    if "train_tokens_per_second" in figures:
        figures["tokens_per_s"] = figures["train_tokens_per_second"] * share
    # It is printed with three decimals, which is too coarse for a long step.
    if figures.get("train_steps_per_second", 0) >= 0.2:
        figures["step_time"] = 1 / figures["train_steps_per_second"] / share


def place_the_losses(found: Findings) -> None:
    """They have no step number, and `logging_steps` may differ between variants. With none, `train_loss` covers all."""
    figures = found.figures
    steps = _counted_steps(figures) * figures["share_done"]
    if not 1 <= steps < 1e12:
        return
    figures["steps_done"] = round(steps)
    # Epochs are printed with two decimals.
    if figures.get("epochs", 0) >= 0.5 and figures.get("last_epoch") and not figures.get("begins_at"):
        steps *= min(1, figures["last_epoch"] / figures["epochs"])
    figures["steps_a_loss"] = max(1, round(steps / max(1, len(found.printed))))


def _resumed_silently(found: Findings) -> bool:
    """Its losses start late. So do those of an excerpt, but a resumed run also divides their sum by too many steps."""
    figures = found.figures
    if figures.get("epochs_seen", 0) < 2:
        return False
    first, last = figures["first_epoch"], figures["last_epoch"]
    gap = (last - first) / (figures["epochs_seen"] - 1)
    # Epochs are printed with two decimals.
    if first < 1.5 * gap + 0.01:
        return False
    losses = [step.loss for step in found.printed if step.loss is not None and all_finite(step.loss)]
    share = (last - first + gap) / last
    return bool(losses) and figures.get("train_loss", math.inf) < statistics.mean(losses) * (1 + share) / 2


def note_epoch(epoch: float, figures: dict[str, float]) -> None:
    if "last_epoch" not in figures or epoch < figures["last_epoch"]:
        figures |= {"first_epoch": epoch, "last_epoch": epoch, "epochs_seen": 1}
    elif epoch > figures["last_epoch"]:
        figures |= {"last_epoch": epoch, "epochs_seen": figures["epochs_seen"] + 1}
