"""The store that a release left reads as it did then. See tests/released/README.md."""

import json
import os
import re

import pytest
from released.frozen import JUDGED_AGAIN, RELEASES, changes, working_in
from released.program import answer, perfsweep
from sqlalchemy import create_engine, text

from perfsweep.store.database import open_store

#: By table, the columns that say which row it is and what it measured.
KEPT = {
    "runs": "id",
    "jobs": "token",
    "trials": "folder, variant, status, value",
    "series": "id",
    "points": "series_id, run_id, value",
    "regressions": "series_id, run_id",
    "bisections": "id",
}


@pytest.fixture(params=RELEASES)
def place(tmp_path, database, request):
    with working_in(request.param, tmp_path) as place:
        yield place.thaw()


def test_every_run_gives_the_answer_that_it_gave(place):
    found = [change for line, then in place.answers().items() for change in changes(then, answer(line), line)]
    assert [change for change in found if not JUDGED_AGAIN.match(change)] == []


def test_no_row_is_lost(place):
    """The frozen answers are of some of the runs only."""
    url = os.environ.get("PERFSWEEP_DATABASE_URL", f"sqlite:///{place.folder}/home/perfsweep.db")
    engine = create_engine(re.sub(r"^postgres(ql)?:", "postgresql+psycopg:", url))

    def keys():
        with engine.connect() as connection:
            return {
                (table, *row)
                for table, kept in KEPT.items()
                for row in connection.execute(text(f"SELECT {kept} FROM {table}"))
            }

    then = keys()
    with open_store():
        lost = then - keys()
    engine.dispose()
    assert ({table for table, *_ in then}, lost) == ({*KEPT}, set())


def test_what_0_1_0_left_out_and_what_an_upgrade_closed_are_restated(tmp_path):
    with working_in("0.1.0", tmp_path) as place:
        place.thaw()
        url = os.environ.get("PERFSWEEP_DATABASE_URL", f"sqlite:///{tmp_path}/home/perfsweep.db")
        engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        with engine.begin() as connection:
            news = connection.scalar(text("SELECT CAST(news AS TEXT) FROM runs WHERE id = 'night-6'"))
            news = news.replace('"regression"', '"upgraded"').replace("'", "''")
            connection.exec_driver_sql(f"UPDATE runs SET news = '{news}' WHERE id = 'night-6'")
            connection.execute(text("UPDATE regressions SET closed_as = 'upgraded'"))
        engine.dispose()
        assert [each["status"] for each in answer("show night-6")["json"]["series"]] == ["steady", "steady", "new"]
        assert [each["state"] for each in answer("trend")["json"]["regressions"]] == ["accepted"]
        trials = [each for each in answer("show finished")["json"]["trials"] if each["value"]]
        assert all(each["steps"] and each["mean"] == pytest.approx(each["value"], rel=0.1) for each in trials)
        assert all("tokens_per_s_per_gpu" in each["metrics"] for each in trials)


def test_every_run_is_shown_in_every_form(place):
    for run in answer("runs")["json"]["runs"]:
        for form in ("text", "markdown", "html"):
            status, shown = perfsweep(f"show {run['run_id']} --format {form}")
            assert (status, run["run_id"] in shown.replace("\\", "")) == (0, True)
    [choice] = answer("show finished")["json"]["choices"]
    assert " ".join(choice["reason"].split()[:6]) in perfsweep("show finished")[1]
    assert re.search(r"\btag\b.*\b3\b", perfsweep("show bisection")[1])
    assert "gpus=8, c" in perfsweep("trend --page page.html")[1]
    assert "gpus=8, c" in (place.folder / "page.html").read_text()


@pytest.mark.parametrize("place", ["0.2.0"], indirect=True)
def test_a_paused_run_and_what_stopped_a_cluster_are_kept(place):
    """Neither is in a frozen store, so they are written into it as the release would have."""
    url = os.environ.get("PERFSWEEP_DATABASE_URL", f"sqlite:///{place.folder}/home/perfsweep.db")
    engine = create_engine(re.sub(r"^postgres(ql)?:", "postgresql+psycopg:", url))
    stopped = json.dumps({"clusters.second": {"words": "No route.", "exit_status": 3}})
    with engine.begin() as connection:
        connection.execute(text("UPDATE runs SET error = 'It is paused. Press Resume.' WHERE id = 'killed'"))
        connection.execute(text("UPDATE runs SET finished_at = NULL WHERE id IN ('clusters', 'clusters.second')"))
        connection.execute(text("UPDATE runs SET news = :news WHERE id = 'clusters'"), {"news": stopped})
    engine.dispose()
    assert [answer(f"show {name}")["json"]["paused"] for name in ("killed", "clusters")] == [True, False]
    second = answer("show clusters")["json"]["runs"][1]
    assert (second["state"], second["error"], second["exit_status"]) == ("interrupted", "No route.", 3)


@pytest.mark.parametrize("place", ["0.2.0"], indirect=True)
def test_a_run_keeps_the_cases_that_it_found_by_part_of_a_value(place):
    url = os.environ.get("PERFSWEEP_DATABASE_URL", f"sqlite:///{place.folder}/home/perfsweep.db")
    engine = create_engine(re.sub(r"^postgres(ql)?:", "postgresql+psycopg:", url))
    matrix = {
        "opts": ["a=1,b=2", "a=1", "a=2, b=2", "a=1,+b=2", "a=3,b=2"],
        "exclude": [{"opts": "a=3,b=2"}],
        "include": [{"opts": "a=4,b=2"}],
    }
    wanted = {"finished": ("b=2", ["a=1,b=2", "a=2, b=2", "a=4,b=2"]), "killed": ("opts=a=1", ["a=1,b=2", "a=1"])}
    with engine.begin() as connection:
        for run_id, (only, _) in wanted.items():
            stored = connection.scalar(text("SELECT CAST(sweep AS TEXT) FROM runs WHERE id = :id"), {"id": run_id})
            sweep = json.dumps(json.loads(stored) | {"matrix": matrix, "only_cases": [only]})
            connection.execute(text("UPDATE runs SET sweep = :sweep WHERE id = :id"), {"sweep": sweep, "id": run_id})
        unreadable = json.dumps({"only_cases": ["b=2"]})
        connection.execute(text("UPDATE runs SET sweep = :sweep WHERE id = 'night-6'"), {"sweep": unreadable})
    engine.dispose()
    for run_id, (_, kept) in wanted.items():
        assert [each["params"]["opts"] for each in answer(f"show {run_id}")["json"]["cases"]] == kept


def test_a_run_whose_folder_is_gone_is_judged_again_to_the_same_verdicts(place):
    for file in place.folder.glob("home/runs/*/results.json"):
        file.unlink()
    then, now = (each["json"]["comparisons"] for each in (place.answers()["show night-6"], answer("show night-6")))
    assert [(each["verdict"], each["change_pct"]) for each in now] == [
        (each["verdict"], pytest.approx(each["change_pct"])) for each in then
    ]
