"""What each section is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from perfsweep.judge.case import CaseTrials, labelled_cases
from perfsweep.judge.model import Results
from perfsweep.plan.several import Plans
from perfsweep.report.document import Block
from perfsweep.report.links import PageLinks, SiteLinks
from perfsweep.report.phrases import is_by_row
from perfsweep.store.snapshot import stored_plans
from perfsweep.store.tables import Run

Blocks = Iterator[Block | None]


class Form(Enum):
    TERMINAL = auto()
    #: For a pull request. It has no chart, and no path of this machine.
    MARKDOWN = auto()
    #: Markdown for Prefect's UI.
    ARTIFACT = auto()
    #: The only one that has everything.
    PAGE = auto()


@dataclass(frozen=True)
class Report:
    results: Results
    form: Form
    #: None for `compare`, and for runs side by side. A page always has one.
    run: Run | None = None
    links: SiteLinks | PageLinks = field(default_factory=SiteLinks)
    #: The metrics that were picked for one table.
    columns: Sequence[str] = ()
    #: The id of its parent, or of its bisection.
    part_of: str | None = None

    @property
    def is_a_page(self) -> bool:
        return self.form is Form.PAGE

    @property
    def has_table_of_choices(self) -> bool:
        """The answer of one case, of an A/A run and of a benchmark's rows reads better as sentences."""
        return len(self.results.choices) > 1 and not (self.results.aa or is_by_row(self.results))

    @property
    def shows_paths(self) -> bool:
        """Where there are no links to stand for them."""
        return self.form in (Form.TERMINAL, Form.PAGE) and not self.links.report(self.results.run_id)

    @property
    def is_of_a_launcher(self) -> bool:
        """Only someone who runs NVIDIA's launchers has llmb-run's figures to hold ours against."""
        return bool(self.run) and self.plans.sweep.workload.submits_itself

    @property
    def stored(self) -> Run:
        assert self.run
        return self.run

    @cached_property
    def plans(self) -> Plans:
        return stored_plans(self.stored)

    @cached_property
    def trials(self) -> dict[str, CaseTrials]:
        """By their case's label in the results."""
        return labelled_cases(self.stored)
