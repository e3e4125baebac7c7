"""What the HTML pages and their charts share."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

GREY, PALE, GREEN, RED, BLUE = "#59636e", "#eaeef2", "#1a7f37", "#cf222e", "#0969da"


@cache
def pages() -> Environment:
    made = Environment(loader=PackageLoader("perfsweep.report"), autoescape=True, undefined=StrictUndefined)
    made.filters["prose"] = lambda text: Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
    return made
