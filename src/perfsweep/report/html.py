"""Renders a document as a page: one file, which needs no network and runs no script."""

from collections.abc import Iterable

from perfsweep.report.document import Block, shown
from perfsweep.report.pages import pages


def render(title: str, blocks: Iterable[Block | None], site_root: str | None = None, run_id: str = "") -> str:
    """`site_root` is the way to the site's first page, for a page of the site. That of a run links to its files."""
    template = pages().get_template("document.html.j2")
    return template.render(title=title, blocks=shown(blocks), site_root=site_root, run_id=run_id)
