"""Turns pydantic's findings into messages with file, line and cure."""

import re
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from perfsweep.errors import InputError
from perfsweep.sweep.measure import SideMetric
from perfsweep.sweep.reference import Reference
from perfsweep.sweep.values import Mistake, closest, nearest
from perfsweep.sweep.yamlfile import Document, Place

Model = TypeVar("Model", bound=BaseModel)

_MOST_SHOWN = 10
#: Finding the nearest word for each of 20,000 wrong ones would take seconds.
_MOST_EXPLAINED = 200
_MOVED = {
    "exclude": "matrix", "include": "matrix", "script": "workload", "launcher": "workload", "mounts": "workload",
    "file": "workload", "args": "workload", "configs": "workload", "dir": "workload", "log": "workload",
    "repo": "workload", "prepare": "workload", "ref": "params",
    "image": "params", "gpus": "params", "time": "slurm", "partition": "slurm",
    "account": "slurm", "pattern": "measure",
}  # fmt: skip
_CURES = {
    "string_type": "expected one value here. Put text that starts with [ or { or contains `: ` in quotes",
    "list_type": "expected a list, written as [a, b] or as lines that start with `- `",
    "dict_type": "expected `key: value` pairs, in { } or on indented lines, with a space after each colon",
    "too_short": "the list is empty. Add a value or remove the key",
    "int_parsing": "expected a whole number",
    "float_parsing": "expected a plain number, such as 30 or 0.5",
    "bool_parsing": "expected true or false",
}
_CURES["model_type"] = _CURES["dict_type"]


def validate(model: type[Model], document: Document) -> Model:
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        errors = error.errors()
        first = errors[:_MOST_EXPLAINED]
        # A misspelt key is reported once, as that, and not also as a missing one.
        meant = {_meant(model, each["loc"]) for each in first if each["type"] == "extra_forbidden"}
        found = [_explain(model, each) for each in first if each["type"] != "missing" or each["loc"] not in meant]
        found.sort(key=lambda each: document.lines.get(document.locate(each[0]), 0))
        messages = list(dict.fromkeys(document.say(place, sentence(message)) for place, message in found))
        if more := len(messages[_MOST_SHOWN:]) + len(errors[_MOST_EXPLAINED:]):
            messages[_MOST_SHOWN:] = [f"... and {more:,} more."]
        raise InputError("\n".join(messages)) from error


def sentence(message: str) -> str:
    return message if message.endswith((".", "?")) else f"{message}."


def _explain(model: type[BaseModel], error: ErrorDetails) -> tuple[Place, str]:
    place, kind, context = error["loc"], error["type"], error.get("ctx", {})
    if kind == "value_error":
        cause = context["error"]
        return (*place, *(cause.place if isinstance(cause, Mistake) else ())), str(cause)
    if kind == "string_type" and isinstance(items := error["input"], list) and all(isinstance(i, str) for i in items):
        if {"params", "<params>", "variants"} & set(place):
            return place, f'expected one value here. Write "{",".join(items)}", or make the list an axis of `matrix`'
        return place, f'expected one value here. Write "{",".join(items)}", or keep only one'
    if kind == "string_type" and isinstance(error["input"], dict) and {"params", "<params>"} & set(place):
        return place, f"parameters are not nested. Move these out of `{place[-1]}`, or put the value in quotes"
    if kind == "missing":
        return place, f"`{place[-1]}` is missing. Add it"
    if kind == "extra_forbidden":
        key = str(place[-1])
        if len(place) == 1 and _MOVED.get(key) in model.model_fields:
            return place, f"unknown key here. Indent it under `{_MOVED[key]}`"
        return place, f"unknown key. {nearest(key, _keys_at(model, place[:-1]))}"
    if kind in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", context["expected"])
        return place, f"`{error['input']}` is not known here. {nearest(str(error['input']), choices)}"
    return place, _CURES.get(kind) or error["msg"].replace("Input should", "should")


def _meant(model: type[BaseModel], place: Place) -> Place:
    return *place[:-1], closest(str(place[-1]), _keys_at(model, place[:-1])) or ""


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    if "<reference>" in place or place[:1] == ("metrics",):
        return list((Reference if "<reference>" in place else SideMetric).model_fields)
    for key in place:
        annotation = model.model_fields[str(key)].annotation
        inner = next(iter(get_args(annotation)), annotation)
        assert isinstance(inner, type)
        model = inner
    return list(model.model_fields)
