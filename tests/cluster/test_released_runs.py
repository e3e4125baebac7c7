"""What a release began goes on. See tests/released/README.md."""

import pytest
from released import scenes
from released.frozen import JUDGED_AGAIN, RELEASES, broken, changes, working_in
from released.program import answer
from store.conftest import database, postgres  # noqa: F401

# On one worker, so that only that one starts a PostgreSQL for the cluster's tests.
pytestmark = pytest.mark.xdist_group("postgres")
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
of_0_1_0 = pytest.mark.parametrize("place", ["0.1.0"], indirect=True)


@pytest.fixture(params=RELEASES)
def place(tmp_path, lab, database, request):  # noqa: F811
    with working_in(request.param, tmp_path, lab.sandbox) as place:
        yield place.thaw()


def test_the_killed_run_resumes_and_no_trial_runs_twice(place, sandbox):
    """Its five blocks were left collected, ended, queued, sent with no reply, and planned."""
    assert broken(place, "resuming.txt", scenes.resume_the_killed_run(place, sandbox)) == []
    assert place.ran() == ["a 4", "a 5", "b 4", "b 5"]
    results = answer("show killed")["json"]
    assert sorted((each["variant"], each["value"], each["attempt"]) for each in results["trials"]) == [
        (variant, float(f"{took}.0{block}"), 1) for variant, took in (("a", 2), ("b", 3)) for block in range(1, 6)
    ]
    assert [(each["verdict"], each["n"]) for each in results["comparisons"]] == [("slower", 5)]


def test_the_series_go_on_under_their_ids(place, sandbox):
    before = place.answers()["show night-6"]
    ids = {(each["variant"], each.get("metric")): each["series"] for each in before["json"]["series"]}
    assert broken(place, "night.txt", scenes.add_a_night(place, sandbox)) == []
    tonight = answer("show night-7")["json"]
    of_the_measure = {"a": "regression", "b": "improvement", "c": "fixed"}
    assert {each["series"]: (each["nights"], each["status"]) for each in tonight["series"]} == {
        series: (6, "steady" if metric else of_the_measure[variant]) for (variant, metric), series in ids.items()
    }
    assert [each["series_id"] for each in answer("trend")["json"]["open"]] == [ids["a", None]]
    assert list(changes(before, answer("show night-6"))) == []


@pytest.mark.parametrize("place", RELEASES[1:], indirect=True)
def test_ended_runs_can_be_extended_and_profiled_and_repeat_nothing(place, sandbox):
    assert broken(place, "going-on.txt", scenes.go_on_with_ended_runs(place, sandbox)) == []
    # One more block beside the baseline, and the profile's one.
    assert [trial.split()[0] for trial in place.ran()] == ["a", "a", "b", "b"]
    extended = answer("show extended")["json"]
    assert [(each["variant"], each["verdict"], each["n"]) for each in extended["comparisons"]] == [
        ("b", "faster", 4),
        ("c", "faster", 3),
    ]
    assert sorted(each["run_id"] for each in extended["profiles"]) == ["extended.profile-1", "extended.profile-2"]
    for line in ("show search", "show clusters"):
        found = changes(place.answers()[line], answer(line), line)
        assert [change for change in found if not JUDGED_AGAIN.match(change)] == []


@on_sqlite
@of_0_1_0
def test_an_upgrade_hides_no_regression(place):
    (place.folder / "speeds").write_text("a=1.1 b=1.2 c=1.5\n")
    tonight = answer("run series.yaml --record --run-id night-7")["json"]
    assert [each["status"] for each in tonight["series"]] == ["regression", "steady", "regression"]
    cause = tonight["series"][0]["cause"]
    assert (cause["upgrade"][0][:7], "CPUs and memory none" in cause["differences"][0]) == ("0.1.0 \u2192", True)


@on_sqlite
@of_0_1_0
def test_other_endings_keep_their_exit_statuses_fields_and_events(place, sandbox):
    assert broken(place, "endings.txt", scenes.end_in_every_other_way(place, sandbox)) == []
    assert place.ran() == []


@on_sqlite
@of_0_1_0
def test_a_kept_sandbox_is_described_as_it_was(place, sandbox):
    assert broken(place, "sandbox.txt", scenes.keep_a_sandbox(place, sandbox)) == []
