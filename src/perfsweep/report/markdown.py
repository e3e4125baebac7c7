"""Results as Markdown, for a pull request and for Prefect's artifact."""

import base64
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from perfsweep.credentials.blotting import blot
from perfsweep.judge.model import ProfileResult, Results
from perfsweep.judge.overview import overview_of
from perfsweep.measure.traces.model import Explanation
from perfsweep.report import explanation, news, phrases, search, sheets, tables
from perfsweep.report.layout import Cell, Sheet
from perfsweep.report.links import SiteLinks
from perfsweep.report.problems import problems

# What GitHub or GitLab would make a mention or a link of. GitHub looks for these after it has undone escapes and
# entities. Both pass over code, which also has no invisible character to spoil what a reader copies.
_REFERENCE_START = (
    r'@(?=[\w.])|[#!&$^](?=\d)|%(?=[\w"])|~(?=[\w".?&-])|(?<![^\W_])(?i:GH|GL)-(?=\d)'
    r"|(?:\*iteration|\[(?:issue|epic|work_item|vulnerability|feature_flag|contact|cadence|wiki_page)):"
)
_REFERENCE = rf"(?:(?:{_REFERENCE_START})(?:[./-]*\w)*)+"
# An underscore inside a word is no emphasis. The rest would start a link, a list, a heading, a formula or, with a
# slash, one of GitLab's quick actions.
_MARKUP = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=#/]"
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_SPECIAL = re.compile(rf"(?P<reference>{_REFERENCE})|{_MARKUP}|[&<>]")


def escape(text: str) -> str:
    line = re.sub(r"[\n\r]", " ", blot(text)).strip()
    return re.sub(r"^(\d+)([.)](?:\s|$))", r"\1\\\2", _SPECIAL.sub(_as_text, line))


def _as_text(found: re.Match[str]) -> str:
    if found["reference"]:
        return f"`{found[0]}`"
    return _ENTITIES.get(found[0], f"\\{found[0]}")


def prose(text: str) -> str:
    """What is between backticks becomes code."""
    parts = re.split(r"(?<= )(`[^`\n\r]+`)(?=[ .,:;]|$)", text)
    padded = [
        part if at % 2 else re.sub(r"(?s)\S.*\S|\S", lambda found: escape(found[0]), part)
        for at, part in enumerate(parts)
    ]
    return "".join(padded).strip()


def render(results: Results, chart: str = "", site: SiteLinks = SiteLinks(), columns: Sequence[str] = ()) -> str:
    """`chart` is SVG. GitHub would not show it, and Prefect does. `columns` picks metrics."""
    has_several, one_table = len(results.choices) > 1 and not results.aa, tables.first(results, columns)
    choices = sheets.choices(overview_of(results)) if has_several and not phrases.is_by_row(results) else None
    state = "" if results.state == "done" else f" ({results.state_in_words})"
    about = f"{results.name} on {results.cluster}, run {results.run_id}{state}. {phrases.summary(results)}"
    parts = [
        *table(one_table or choices),
        *(
            escape(lead + rest) if has_several else f"**{escape(lead)}** {escape(rest)}".strip()
            for lead, rest in phrases.leads(results)
        ),
        ""
        if results.state == "done"
        else f"> **{results.state_in_words.capitalize()}.** {escape(phrases.summary(results))}",
        "\n".join(f"    {line}" for line in (results.error or "").splitlines()),
        *("  \n> ".join([f"> **{escape(each.headline)}**", *map(prose, each.details)]) for each in news.items(results)),
        image("Changes against the baseline", chart),
        *(part for sheet in tables.rest(results, columns) for part in table(sheet)),
        *(
            part
            for line, sentences in search.paragraphs(results)
            for part in (prose(" ".join(sentences)), line and f"    {line}")
        ),
        *(part for each in explanation.latest(results) for part in _profile(each, site)),
        *map(prose, news.background(results)),
        *_problems(results, site),
        *map(prose, phrases.remarks(results)),
        "  \n".join(map(escape, [about, *phrases.provenance(results)])) if results.run_id else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def explained(found: Explanation) -> list[str]:
    """Its paragraphs."""
    each = explanation.shown(found)
    warnings = (f"> {prose(text)}" for text in each.warnings)
    return [
        f"**{escape(each.summary)}**",
        *warnings,
        *table(each.parts),
        *table(each.kernels),
        *map(escape, each.remarks),
    ]


def link(words: str, address: str) -> str:
    """Empty without an address."""
    return address and f"[{words}]({quote(address, safe=':/%?=&#@')})"


def image(title: str, svg: str) -> str:
    return svg and f"![{title}](data:image/svg+xml;base64,{base64.b64encode(blot(svg).encode()).decode()})"


def table(sheet: Sheet | None) -> list[str]:
    """Two paragraphs: the table, and its footnotes."""
    if not sheet:
        return []
    rule = ["--:" if heading in sheet.numeric else ":--" for heading in sheet.headings]
    rows = [map(escape, sheet.headings), rule, *(map(_cell, row) for row in sheet.rows)]
    return ["\n".join(f"| {' | '.join(row)} |" for row in rows), "  \n".join(map(prose, sheet.notes))]


def _cell(cell: Cell) -> str:
    # In a cell a leading sign starts no list.
    text = re.sub(r"^\\(?=[-+/])", "", escape(cell.text))
    text = link(text, cell.link) or text
    return f"{f'**{text}**' if cell.tone in ('faster', 'slower', 'alarm') else text} {escape(cell.marks)}".strip()


def _profile(profile: ProfileResult, site: SiteLinks) -> Iterator[str]:
    yield f"### {escape(explanation.heading(profile))}"
    yield from explained(profile.explanation) if profile.explanation else [prose(phrases.about_profile(profile))]
    traces = ((name, each) for name, own in profile.traces.items() for each in own if site.address)
    yield ", ".join(link(escape(f"{name}: {Path(each).name}"), site.log(each)) for name, each in traces)


def _problems(results: Results, site: SiteLinks) -> Iterator[str]:
    for each in problems(results):
        yield f"{prose(each.subject + each.detail)} {link('Its log', site.log(each.log))}".strip()
        yield "\n".join(f"    {line}" for line in "\n".join(each.evidence).splitlines())
