"""What a profile is of. It is stored with the run, beside its sweep."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Subject:
    """Add only fields that have a default."""

    case: str
    #: Each side's step time in its trials, where that is known.
    measured_us: list[float | None]
    #: How many steps each side covers, where perfsweep knows that. 0 otherwise.
    steps: list[int]
    #: Whether a step is not the same work on both sides.
    is_unequal: bool = False
    #: For a regression: its series, and the variant that both sides are.
    series: str | None = None
    variant: str | None = None
