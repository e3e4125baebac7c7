"""Tables as plain text, and the look that they all have in a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from perfsweep.credentials.blotting import blot

STYLES = {
    "faster": "bold green",
    "slower": "bold red",
    "equivalent": "cyan",
    "inconclusive": "yellow",
    "infeasible": "magenta",
    "baseline": "dim",
    "running": "green",
    "warning": "yellow",
    "alarm": "red",
}
#: A column of words is folded down to this width, and no further.
_NARROWEST = 8


@dataclass(frozen=True)
class Cell:
    text: str
    #: A verdict, `baseline`, `infeasible` or `alarm`: what colour it takes.
    tone: str = ""
    #: The footnotes that apply, as in [1][2].
    marks: str = ""
    #: Where it leads, in a page or in Markdown.
    link: str = ""
    #: What a page shows in place of the text. It is not escaped.
    html: str = ""


@dataclass
class Sheet:
    headings: list[str]
    numeric: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    #: Each one's number, by its text.
    footnotes: dict[str, int] = field(default_factory=dict)
    #: A line below it, on how to read it.
    caption: str = ""

    @property
    def notes(self) -> list[str]:
        return [*filter(None, [self.caption]), *(f"[{number}] {text}" for text, number in self.footnotes.items())]

    def mark(self, notes: list[str]) -> str:
        return "".join(f"[{self.footnotes.setdefault(note, len(self.footnotes) + 1)}]" for note in notes)

    def without(self, *headings: str) -> "Sheet":
        kept = [at for at, heading in enumerate(self.headings) if heading not in headings]
        rows = [[row[at] for at in kept] for row in self.rows]
        return Sheet([self.headings[at] for at in kept], self.numeric, rows, self.footnotes, self.caption)


def spaced(*sections: Sequence[RenderableType]) -> RenderableType:
    return Group(*[part for section in sections if section for part in (Text(), *section)][1:])


def draw(sheet: Sheet | None) -> list[list[RenderableType]]:
    """Two sections: the table, and its footnotes."""
    if not sheet:
        return []
    return [[_Drawn(sheet)], [Text(note, "dim") for note in sheet.notes]]


@dataclass(frozen=True)
class _Drawn:
    sheet: Sheet

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Where the columns do not fit the terminal, each row is a paragraph."""
        sheet, needed = self.sheet, 0
        for at, heading in enumerate(sheet.headings):
            longest = max(len(heading), *(len(row[at].text) for row in sheet.rows), 0)
            needed += 2 + (longest if heading in sheet.numeric else min(longest, _NARROWEST))
        if needed - 2 <= options.max_width:
            drawn = table(*sheet.headings, numeric=sheet.numeric)
            for row in sheet.rows:
                drawn.add_row(*map(_text, row))
            yield drawn
            return
        first_figure = next((at for at, heading in enumerate(sheet.headings) if heading in sheet.numeric), 0)
        for row in sheet.rows:
            cells = [
                Text.assemble((f"{name} ", "dim"), _text(cell)) if cell.text else None
                for name, cell in zip(sheet.headings, row, strict=True)
            ]
            yield Text("  ").join(filter(None, cells[:first_figure]))
            yield Padding(Text("  ").join(filter(None, cells[first_figure:])), (0, 0, 0, 4), expand=False)


def _text(cell: Cell) -> Text:
    return Text.assemble((blot(cell.text), STYLES.get(cell.tone, "")), (f" {cell.marks}".rstrip(), "dim"))


def table(*headings: str, numeric: Sequence[str] = ()) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="bold")
    for heading in headings:
        is_number = heading in numeric
        made.add_column(Text(heading), justify="right" if is_number else "left", overflow="fold", no_wrap=is_number)
    return made
