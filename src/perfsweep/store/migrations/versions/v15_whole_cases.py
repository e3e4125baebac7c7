"""0.2.0 took a value such as `a=1,b=2` for two parameters, so `--case b=2` found it. Such runs now name their cases."""

import itertools
import re
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "15"
down_revision = "14"

_RUNS = sa.table("runs", sa.column("id"), sa.column("sweep", sa.JSON), sa.column("parent_id"))

Params = dict[str, str]


def upgrade() -> None:
    connection, parents = op.get_bind(), sa.select(_RUNS.c.parent_id).where(_RUNS.c.parent_id.is_not(None))
    runs = sa.select(_RUNS.c.id, _RUNS.c.sweep).where(_RUNS.c.id.not_in(parents))
    for run_id, sweep in connection.execute(runs).all():
        try:
            cases = _all_cases(sweep) if sweep.get("only_cases") else []
        except (AttributeError, KeyError, TypeError, ValueError):
            # A run that cannot be read must not keep the store shut.
            continue
        if any(len(_pairs(_label(case))) > len(case) for case in cases):
            wanted = [label for label in map(_label, cases) if _was_wanted(label, sweep["only_cases"])]
            connection.execute(_RUNS.update().where(_RUNS.c.id == run_id).values(sweep=sweep | {"only_cases": wanted}))


def _all_cases(sweep: dict[str, Any]) -> list[Params]:
    """As 0.2.0 multiplied them out."""
    axes = dict(sweep["matrix"])
    exclude, include = axes.pop("exclude", []), axes.pop("include", [])
    originals = [case for case in _product(axes) if not _is_excluded(case, exclude)] if axes or not include else []
    added = []
    for entry in include:
        params = {name: value for name, value in entry.items() if isinstance(value, str)}
        agreeing = [case for case in originals if all(case[name] == params[name] for name in axes.keys() & params)]
        for case in agreeing:
            case.update(params)
        if not agreeing:
            added.append(params)
    variants, of_variants = _variants(sweep), [rule for rule in exclude if not rule.keys() <= axes.keys()]
    return [case for case in originals + added if not all(_is_excluded(case | own, of_variants) for own in variants)]


def _variants(sweep: dict[str, Any]) -> list[Params]:
    named = sweep["variants"] or {"default": {}}
    if any(isinstance(each, list) for each in named.values()):
        named = {_label(params): params for params in _product(named)}
    return [named[name] for name in sweep.get("only") or named]


def _product(axes: dict[str, list[str]]) -> list[Params]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _is_excluded(params: Params, rules: list[Params]) -> bool:
    return any(rule.items() <= params.items() for rule in rules)


def _label(params: Params) -> str:
    return ",".join(f"{name}={value}" for name, value in params.items())


def _was_wanted(label: str, only: list[str]) -> bool:
    groups = defaultdict(list)
    for pairs in map(_pairs, only):
        groups[frozenset(pair.partition("=")[0] for pair in pairs)].append(pairs <= _pairs(label))
    return label in only or all(map(any, groups.values()))


def _pairs(text: str) -> set[str]:
    return {pair.strip() for pair in re.split(r",(?=\s*\w[\w .-]*=)", text) if pair.strip()}
