"""Lengths of time as Slurm writes them."""

import re

_WITH_DAYS = re.compile(r"(\d{1,5})-(\d{1,5})(?::(\d{1,5})(?::(\d{1,5}))?)?", re.ASCII)
_WITHOUT_DAYS = re.compile(r"(\d{1,7})(?::(\d{1,5})(?::(\d{1,5}))?)?", re.ASCII)


def read_time(text: str) -> int | None:
    """Seconds in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. None for anything else, such as UNLIMITED."""
    if found := _WITH_DAYS.fullmatch(text):
        units = [86_400, 3_600, 60, 1]
    elif found := _WITHOUT_DAYS.fullmatch(text):
        units = [3_600, 60, 1] if found[3] else [60, 1, 0]
    else:
        return None
    return sum(int(part or 0) * unit for part, unit in zip(found.groups(), units, strict=True))


def write_time(seconds: int) -> str:
    days, rest = divmod(seconds, 86_400)
    clock = f"{rest // 3_600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    return f"{days}-{clock}" if days else clock


def say_time(seconds: float) -> str:
    """For people: 45 s, 20 min, 1 h 30 min."""
    whole = round(seconds)
    parts = ((whole // 3_600, "h"), (whole // 60 % 60, "min"), (whole % 60, "s"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 s"
