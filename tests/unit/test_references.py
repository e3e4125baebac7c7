"""Users' text mentions nobody in a pull request, links to nothing and commands nothing."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from stored import finished, plan_of

from perfsweep.judge.of_run import results_of
from perfsweep.report import markdown
from perfsweep.report.run import as_markdown

GFM = MarkdownIt().enable(["table", "strikethrough"])
REFERENCES = ["@name", "@org/team", "#12", "GH-12", "gh-12", "o/r#12", "!12", "%12", "~label", '~"a b"', "&12", "$12"]
LIVE = re.compile(r'@\w|[#!%&$]\d|~[\w"]|\bGH-\d', re.IGNORECASE)


def live(text):
    """As the sites look: for references in the parsed text outside code, and for commands in the source."""
    words = [each.content for token in GFM.parse(text) for each in token.children or () if each.type == "text"]
    return [*filter(LIVE.search, words), *re.findall(r"(?m)^/.*", text)]


@pytest.mark.parametrize("text", [*REFERENCES, "/close"])
def test_a_name_a_case_and_a_log_line_stay_text(text):
    plan = plan_of(variants={"base": {}, text: {}, f"{text} 2": {}}, matrix={"model": [text, "other"]})
    values = {"base": 1, text: 0.5, f"{text} 2": f"{text}\r{text}\n{text}"}
    page = as_markdown(results_of(finished(plan, lambda case, variant, block: values[variant])))
    assert (live(page), f"\n>     {text}\n" in page) == ([], True)


@given(st.lists(st.sampled_from([*REFERENCES, *"`\\*_|[]&#@/ .a1\n", "/close", "&#64;"])).map("".join))
def test_what_a_reader_copies_is_what_was_written(text):
    escaped = markdown.escape(text)
    shown = "".join(each.content for each in GFM.parseInline(escaped)[0].children)
    assert (shown, live(escaped), live(markdown.prose(text))) == (text.replace("\n", " ").strip(), [], [])


def test_ordinary_text_and_commands_are_left_alone():
    text = "It is 5% faster! Run `perfsweep run --set who=@me,n=#1`."
    assert markdown.prose(text) == text
