"""Describes perfsweep's interface as facts, one a line. A release's facts must hold in every later version."""

import dataclasses
import inspect
import json
import pkgutil
import sys
from pathlib import Path

import yaml
from released.program import COMMAND, answer, perfsweep
from typer.main import get_command

FLOWS = [
    "perfsweep.flows.sweep.run_sweep",
    "perfsweep.flows.nightly.nightly",
    "perfsweep.flows.bisect.bisect",
    "perfsweep.flows.clean_up.clean_up",
    "perfsweep.flows.extend.extend",
    "perfsweep.flows.profile.profile",
    "perfsweep.flows.accept.accept",
]
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}


def commands(place):
    COMMAND.load()
    yield from _command("perfsweep", get_command(sys.modules[COMMAND.module].app))


def _command(name, command):
    yield f"{name}: exists"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        spellings = [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts + each.secondary_opts
        for spelling in spellings:
            yield f"{name}: {spelling} {'is a switch' if getattr(each, 'is_flag', False) else 'takes a value'}"
        if each.multiple or each.nargs == -1:
            yield f"{name}: {spellings[0]} may be repeated"
        yield (
            f"{name}: requires {spellings[0]}" if each.required else f"{name}: {spellings[0]} {_default(each.default)}"
        )
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner)


def file_keys(place):
    for kind in ("sweep", "cluster"):
        schema = json.loads(perfsweep(f"schema {kind}")[1])
        yield from _keys(f"{kind} file", schema, schema)


def _keys(owner, part, schema):
    if reference := part.get("$ref"):
        yield from _keys(owner, schema["$defs"][reference.rpartition("/")[2]], schema)
    forms = part.get("anyOf", [])
    # Where any of several sets of keys will do, only a key that is in all of them is required.
    if forms and all(form.keys() == {"required"} for form in forms):
        forms = [{"required": set.intersection(*(set(form["required"]) for form in forms))}]
    for form in [*forms, *filter(None, [part.get("items")])]:
        yield from _keys(owner, form, schema)
    yield from (f"{owner}: may be {choice}" for choice in part.get("enum", []))
    yield from (f"{owner}: requires {key}" for key in part.get("required", []))
    for key, inner in part.get("properties", {}).items():
        yield f"{owner}: has {key}"
        # A section's default is that of each of its keys.
        if "default" in inner and not isinstance(inner["default"], dict):
            yield f"{owner}: {key} {_default(inner['default'])}"
        yield from _keys(f"{owner} > {key}", inner, schema)


def flows(place):
    from prefect.blocks.core import Block

    for entry_point in FLOWS:
        flow = pkgutil.resolve_name(entry_point)
        yield f"{entry_point}: is the flow {flow.name}"
        yield from _signature(entry_point, flow.fn)
    # Importing the flows has registered the block.
    block = Block.get_block_class_from_key("slurm-cluster").model_json_schema()
    yield from _keys("block slurm-cluster", block, block)
    perfsweep("init project")
    for each in yaml.safe_load(Path("project/prefect.yaml").read_text())["deployments"]:
        flow = pkgutil.resolve_name(each["entrypoint"])
        yield f"deployment {flow.name}/{each['name']}: is in the work pool {each['work_pool']['name']}"


def python(place):
    from perfsweep import api
    from perfsweep.sandbox.cluster import running

    for name in api.__all__:
        yield f"api: has {name}"
        if inspect.isfunction(thing := getattr(api, name)):
            yield from _signature(f"api.{name}", thing)
        elif isinstance(thing, type) and issubclass(thing, api.PerfsweepError):
            yield f"api.{name}: is a PerfsweepError"
            yield f"api.{name}: is a PerfsweepError with exit_status {int(thing.exit_status)}"
    plan = api.load("every-key.yaml")
    yield from _attributes("Plan", plan)
    yield from _attributes("Plan.cases[]", plan.cases[0])
    yield from _attributes("Plan.cases[].variants[]", plan.cases[0].variants["a"])
    yield from _attributes("Results", api.results("finished"))
    for results in api.runs():
        yield from fields("dataclasses.asdict(Results)", json.loads(json.dumps(dataclasses.asdict(results))))
    yield from _signature("perfsweep.sandbox.cluster.running", running)
    if place.is_since("0.2.0"):
        for name, result in (
            ("Diff", api.diff("night-1", "night-6")),
            ("Explanation", api.explain("traces/150.json", "traces/100.json")),
        ):
            yield from fields(f"dataclasses.asdict({name})", json.loads(json.dumps(dataclasses.asdict(result))))


def _attributes(owner, thing):
    for name in dir(thing):
        if not name.startswith("_"):
            yield f"{owner}: has {name}"
            if inspect.ismethod(method := getattr(thing, name)):
                yield from _signature(f"{owner}.{name}", method)


def _signature(owner, function):
    yield f"{owner}: can be called"
    for place, each in enumerate(inspect.signature(function).parameters.values(), 1):
        yield f"{owner}: takes {each.name}"
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{owner}: {each.name} is argument {place}"
        required = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        yield f"{owner}: requires {each.name}" if required else f"{owner}: {each.name} {_default(each.default)}"


def _default(value):
    """None, an empty text and an empty list all mean that nothing was given."""
    return f"defaults to {value}" if value else "is off or empty by default"


def fields(owner, document, path=""):
    """Of a JSON document. Any field may be null, so null has no type."""
    if path and document is not None:
        yield f"{owner}: {path} is {_JSON_TYPES[type(document)]}"
    if isinstance(document, list):
        for item in document:
            yield from fields(owner, item, f"{path}[]")
    elif isinstance(document, dict):
        for key, value in document.items():
            yield f"{owner}: has {path}.{key}"
            yield from fields(owner, value, f"{path}.{key}")


def of_answer(line, given=None):
    """A command's exit status and JSON fields."""
    given = given or answer(line)
    yield f"{line}: exits with {given['status']}"
    yield from fields(f"{line.split()[0]} --json", given["json"])


def without_a_cluster(place):
    if place.is_since("0.2.0"):
        yield from _across_runs()
    for line in (
        "init new-project",
        "plan every-key.yaml",
        "plan every-key.yaml --cluster cluster.yaml --set size=2 --variant a --repeats 2 --aa",
        "plan bridge.yaml",
        "plan absent.yaml",
        "compare trials.csv --baseline tp=1,pp=1 --margin 2% --min-repeats 3 --max-repeats 6",
        "compare trials.csv --higher-is-better",
        "compare a=train.log b=llmb/log-llama_4711_0.out --paired --steps 3-8 --metric step_time",
        "trend nights.csv --margin 2% --page page.html",
        "parse train.log --steps 3-8 --seq-length 4096 --gpu-type h100 --dtype fp8",
        "parse llmb/log-llama_4711_0.out",
        "parse nccl.log",
        "job home/runs/finished/jobs/c1-b1-a1/scontrol-end.txt",
        "import llmb",
        "clean --older-than 0s --here-only",
        "accept --all",
        "clean --older-than 0s --here-only --yes",
        "show absent",
        "sandbox down",
    ):
        yield from of_answer(line)
    for line in ("--version", "compare trials.csv --format text", "compare trials.csv --format markdown", "runs --no"):
        yield f"{line}: exits with {perfsweep(line)[0]}"


def _across_runs():
    for line in (
        "plan search.yaml",
        "plan clusters.yaml --case cluster=second --slurm exclude=n1",
        "show finished extended --columns p99",
        "diff night-1 night-6",
        "explain slow=traces/150.json fast=traces/100.json",
    ):
        yield from of_answer(line)
    for line in ("export extended", "export finished --steps"):
        status, table = perfsweep(line)
        yield f"{line}: exits with {status}"
        yield from (f"{line}: has the column {name}" for name in table.splitlines()[0].split(","))


#: By the file that pins them. Each takes a thawed Place, which is its working folder.
PARTS = {
    "commands.txt": commands,
    "file-keys.txt": file_keys,
    "flows.txt": flows,
    "python.txt": python,
    "json.txt": without_a_cluster,
}
