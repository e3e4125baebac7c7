"""What a run added to the history. It is stored as the run's `news`."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from perfsweep.judge.series import Flip, SeriesResult
from perfsweep.store.tables import Run

#: How many jobs a run has, whether it is recorded, and whether it is cancelled.
Ending = tuple[int, bool, bool]


@dataclass(frozen=True)
class News:
    series: list[SeriesResult] = field(default_factory=list)
    flips: list[Flip] = field(default_factory=list)
    #: A run that ends again in the same way has nothing to add.
    as_of: Ending | None = None


_NEWS = TypeAdapter(News)


def news_of(run: Run) -> News:
    return as_news(run.news)


def as_news(stored: object) -> News:
    return _NEWS.validate_python(stored) if stored else News()


def ending_of(run: Run) -> Ending:
    return len(run.blocks), bool(run.recorded), bool(run.cancelled_at)
