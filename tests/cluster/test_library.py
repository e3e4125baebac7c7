"""The Python API, and `clean`."""

import re
from pathlib import Path

import pytest

from perfsweep import api

MANUAL = Path(__file__).parents[2] / "docs/python.md"


def test_the_manuals_program_runs(lab, monkeypatch):
    lab.write("TOOK=${TOOK}$PERFSWEEP_BLOCK", variants={"graphs-on": {"took": "2.0"}, "graphs-off": {"took": "1.0"}})
    monkeypatch.chdir(lab.folder)
    exec(re.search(r"(?s)```python\n(.*?)```", MANUAL.read_text())[1], names := {})
    assert [(each.variant, each.verdict, each.n) for each in names["results"].comparisons] == [
        ("graphs-off", "faster", 3)
    ]
    assert api.runs() == [api.results()] == [names["results"]]


def test_clean_shows_first_and_keeps_the_history_and_the_last_good_run(lab, home):
    lab.write()
    plan = api.load(lab.sweep_file)
    for name, record in (("old", True), ("good", True), ("ad-hoc", False)):
        api.run(plan, run_id=name, record=record)

    def left():
        return [
            sorted(each.name.partition(".")[0] for each in folder.iterdir())
            for folder in (home / "runs", lab.folder / "work")
        ]

    assert lab.json("clean", "--yes")["runs"] == []
    shown = lab.cli("clean", "--older-than", "0s").stdout
    assert (f"cluster:{lab.folder}/work/old." in shown, left()) == (True, [["ad-hoc", "good", "old"]] * 2)
    assert (lab.json("clean", "--older-than", "0s", "--yes")["removed"], left()) == (["old", "ad-hoc"], [["good"]] * 2)
    assert [trial.value for trial in api.results("old").trials] == [1, 1.5]
    with pytest.raises(api.InputError, match="was cleaned"):
        api.run(plan, run_id="old")
