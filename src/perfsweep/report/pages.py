"""What the HTML pages and their charts share."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from perfsweep.credentials.blotting import blot

GREY, PALE, GREEN, RED, BLUE, AMBER = "#59636e", "#eaeef2", "#1a7f37", "#cf222e", "#0969da", "#9a6700"
#: The charts are drawn for white paper. In dark mode, a page swaps these of their colours.
_IN_THE_DARK = {
    "#fff": "#0d1117",
    "#1f2328": "#e6edf3",
    GREY: "#9ea7b3",
    PALE: "#262c36",
    GREEN: "#3fb950",
    RED: "#ff7b72",
    BLUE: "#58a6ff",
    AMBER: "#d9a531",
    "#d0d7de": "#444c56",
    "#0072b2": "#3d8bff",
    "#ddf4ff": "#132c4a",
    "#ffebe9": "#3c1618",
}


def _without_credentials(value: object) -> object:
    return type(value)(blot(value)) if type(value) in (str, Markup) and isinstance(value, str) else value


@cache
def pages() -> Environment:
    made = Environment(
        loader=PackageLoader("perfsweep.report"),
        autoescape=True,
        finalize=_without_credentials,
        undefined=StrictUndefined,
    )
    made.filters["prose"] = lambda text: Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
    made.globals |= {"in_the_dark": _IN_THE_DARK, "site_root": None}
    return made
