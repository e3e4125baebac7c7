"""A terminal is told commands and flags, and a browser deployments and fields. All of them exist."""

import inspect
import json
import shlex
from contextvars import copy_context
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from typer.main import get_command

from perfsweep.cli.main import app
from perfsweep.errors import ClusterError, InputError
from perfsweep.flows import accept, bisect, extend, profile, sweep
from perfsweep.hints import Hint, Option, in_a_browser, to_resume, to_retry

FLOWS = {
    "run": sweep.run_sweep,
    "extend": extend.extend,
    "profile": profile.profile,
    "bisect": bisect.bisect,
    "accept": accept.accept,
}
COMMANDS = get_command(app).commands


def in_the_ui(say):
    def said():
        in_a_browser.set(True)
        return say()

    return copy_context().run(said)


def fields_of(command):
    return inspect.signature(FLOWS[command].fn).parameters.keys()


@pytest.mark.parametrize("option", Option)
def test_an_option_is_a_flag_of_a_command_and_a_field_of_its_form(option):
    with_flag = [name for name in FLOWS if any(option.flag in each.opts for each in COMMANDS[name].params)]
    assert any(option.field in fields_of(name) for name in with_flag)


@pytest.mark.parametrize(
    "hint",
    [
        to_resume("r"),
        Hint("run", "r", {"retry-failed": ""}),
        Hint("bisect", "r", {"budget": "40"}),
        Hint("extend", "r", {"blocks": "3", "case": "a=it's 1", "variant": "b c"}),
    ],
)
def test_a_hint_can_be_followed_in_both(hint):
    _, command, *words = shlex.split(hint.command)
    assert "r" in COMMANDS[command].make_context(command, words).params.values()
    project = yaml.safe_load((Path(__file__).parents[2] / "prefect.yaml").read_text())
    assert hint.deployment in [each["name"] for each in project["deployments"]]
    assert hint.fields.keys() <= fields_of(command)


def test_an_error_names_what_its_reader_has_and_quotes_the_rest_as_it_is(load):
    def refusal():
        with pytest.raises(InputError) as caught:
            load(overrides=["steps --cluster"])
        return str(caught.value).partition(": ")[0]

    assert (refusal(), in_the_ui(refusal)) == ("--set steps --cluster", "`overrides` steps --cluster")
    stopped = ClusterError("2 jobs are left running.", to_retry("a-1"))
    assert str(stopped) == "2 jobs are left running. To resume it: perfsweep run --run-id a-1"
    assert in_the_ui(stopped.__str__) == "2 jobs are left running. To resume it, press Retry."


@pytest.mark.parametrize(
    ("hint", "parameters"),
    [
        (Hint("run", "r", {"retry-failed": ""}), {"run_id": "r", "retry_failed": True}),
        (Hint("bisect", "r", {"budget": "MORE"}), {"run_id": "r"}),
        (
            Hint("extend", "r", {"blocks": "3", "case": "a=1&2,b=#", "variant": "7"}),
            {"run": "r", "blocks": 3, "cases": ["a=1&2,b=#"], "variants": ["7"]},
        ),
    ],
)
def test_a_hints_link_fills_in_its_form(hint, parameters):
    address = urlsplit(hint.form("http://127.0.0.1/results/"))
    assert address.path == f"/results/forms/{hint.deployment}"
    assert json.loads(*parse_qs(address.query)["parameters"]) == parameters
    assert hint.form("") == to_retry("r").form("http://127.0.0.1/") == ""
