"""Nights that are made up, and recorded as a run records them."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from stored import Nights, plan_of

from perfsweep.errors import InputError
from perfsweep.history.accepting import accept
from perfsweep.history.trend import of_store
from perfsweep.plan.series import series_ids
from perfsweep.report import history_page, message, news, trend
from perfsweep.report.links import SiteLinks
from perfsweep.store.database import open_store
from perfsweep.store.tables import now

AB = {"variants": {"on": {}, "off": {}}}


@pytest.fixture
def night():
    with open_store() as store:
        yield Nights(store)


def test_a_regression_is_told_once_with_its_cause_and_stays_open_until_it_is_fixed(night):
    assert night.statuses(*[1] * 6) == ["new"] * 5 + ["steady"]
    assert "There was no new build" in news.background(night(1))[0]
    results = night(1.05, commit="b")
    [found] = results.series
    assert (found.status, round(found.change_pct), results.exit_status) == ("regression", 5, 5)
    assert (found.cause.last_good_run, found.cause.first_bad_run) == ("n7", "n8")
    subject, body = message.compose("night", [results], {})
    assert (subject, "commit aaaaaaaaaaaa → bbbbbbbbbbbb" in body) == ("night: 1 regression, 1 done", True)
    later = night(1.05)
    assert (message.compose("night", [later], {})[0], later.exit_status) == ("night: 1 open regression, 1 done", 0)
    assert night.statuses("crashed", 1.05, 1, 1, 0.9, 0.9) == [
        "regression",
        "open",
        "fixed",
        "steady",
        "improvement",
        "steady",
    ]


def test_long_values_are_shown_where_they_differ(night):
    old, new = (f"/{'deep/' * 50}nemo-{tag}.sqsh" for tag in ("25.09", "25.11"))
    night.statuses(*[1] * 6, image=old)
    cause = night(1.05, image=new).series[0].cause
    assert (cause.new_build, cause.differences) == (True, [f"image …{old[-47:]} → …{new[-47:]}"])


def test_the_cause_names_the_settings_that_the_launcher_resolved_otherwise(night, home):
    night.statuses(*[1] * 6)
    for run, fusion in (("n6", "true"), ("n7", "false")):
        (folder := home / "runs" / run / "jobs/j1/1/tool").mkdir(parents=True)
        config = f"model: {{apply_rope_fusion: {fusion}, seq_length: 4096}}\ncheckpoint: {{save: /results/{run}}}\n"
        (folder / "config.yaml").write_text(config)
    assert night(1.05).series[0].cause.differences == ["model.apply_rope_fusion true → false"]


def test_accepting_makes_it_the_new_level(night):
    assert night.statuses(*[1] * 6, 1.05, 1.05)[-2:] == ["regression", "open"]
    with pytest.raises(InputError, match="one of these ids"):
        accept(night.store, ["other"])
    assert [each.sweep for each in accept(night.store, ["s"])] == ["s"]
    assert night.statuses(1.05, 1.1) == ["steady", "regression"]


def test_a_bad_node_is_cleared_and_what_cannot_be_run_again_is_unconfirmed_and_no_level(night):
    night.statuses(*[1] * 6)
    assert night.statuses(1.1, again=1) == ["cleared"]
    assert night.statuses(*[1.1] * 4, again=None) + night.statuses(1.1, again="crashed") == ["unconfirmed"] * 5
    assert [round(each.level, 2) for each in night(1.1).series] == [1]


def test_one_lucky_night_is_not_the_level(night):
    assert night.statuses(1, 1, 0.9, 1, 1, 1, 1, 1, 1.03)[-3:] == ["steady", "steady", "regression"]


def test_a_slow_creep_is_caught_and_told_once(night):
    found = [night(1 + max(0, number - 10) * 0.0005).series[0] for number in range(55)]
    assert [each.creep for each in found if each.status == "regression"] == [True]


def test_only_faster_to_slower_is_a_flip_and_it_is_told_once(night):
    plan, wins, loses = plan_of(**AB), {"on": 1, "off": 0.9}, {"on": 1, "off": 1.1}
    quiet = [night(each, plan=plan).flips for each in (wins, wins, {"on": 1, "off": 1})] + [
        night(loses, wins, plan=plan).flips
    ]
    assert (quiet, [each.confirmed for each in night(loses, None, plan=plan).flips]) == ([[]] * 4, [False])
    assert news.items(night(loses, plan=plan))[0].headline.startswith(
        "Flipped: off used to be faster than on, and is now"
    )
    assert night(loses, plan=plan).flips == []


@pytest.mark.parametrize(
    ("commit", "words"), [("a", "It looks like the cluster."), ("b", "so it is that or the cluster.")]
)
def test_series_that_all_move_together_point_at_the_cluster(night, commit, words):
    night.statuses(*[1] * 6, plan=plan_of(**AB))
    assert news.items(night(1.1, plan=plan_of(**AB), commit=commit))[0].headline.endswith(words)


def test_what_is_under_test_may_move_within_a_series_and_nothing_else():
    def ids(**keys):
        return set(series_ids(plan_of(**keys)).values())

    assert ids() == ids(params={"gpus": "8", "image": "new", "ref": "v2", "time": "9"}, repeats=5) == {"1e5869aa3b91"}
    others = [{"name": "t"}, {"params": {"gpus": "4"}}, {"measure": {"steps": "3-5"}}, {"cluster": {"name": "d"}}]
    others += [{"variants": {"default": {"image": each}}} for each in ("old", "new")]
    assert len(ids().union(*(ids(**each) for each in others))) == 7


def test_ad_hoc_runs_stay_out_of_the_series_but_tell_the_noise(night):
    plan = plan_of(**AB, repeats={"min": 2, "max": 5})
    for _ in range(5):
        assert night(1, plan=plan_of(**AB), recorded=False).series == []
    assert of_store(night.store) == []
    assert [(each.verdict, each.n) for each in night({"on": 1, "off": 0.9}, plan=plan).comparisons] == [("faster", 2)]


def test_two_workers_that_write_at_once_announce_one_regression(night):
    night.statuses(*[1] * 6)
    begun = [night.begin(1.1) for _ in range(2)] + [night.begin(1, plan_of(name="other")) for _ in range(2)]

    def end(pair):
        with open_store() as store:
            return Nights(store).end(*pair, 1.1).series[0].status

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(end, begun)) == ["new", "new", "open", "regression"]
    assert [len(line.values) for line in of_store(night.store)] == [8, 2]


def test_a_run_that_ends_twice_counts_once(night):
    night.statuses(*[1] * 6)
    plan, run = night.begin(1.1)
    assert [night.end(plan, run, again).series[0].status for again in (1.1, None)] == ["regression"] * 2
    [line] = of_store(night.store)
    assert (len(line.values), round(line.still_open.change_pct)) == (7, 10)


def test_a_regression_that_is_confirmed_late_keeps_the_commit_that_began_it(night):
    night.statuses(*[1] * 8)
    night(1.03, 1, commit="b")
    night(1.03, None, commit="b")
    cause = night(1.03, commit="c").series[0].cause
    assert (cause.last_good_run, cause.first_bad_run, cause.differences[0][-12:]) == ("n8", "n10", "b" * 12)


def test_an_open_regression_is_in_every_report_until_all_of_it_is_fixed(night):
    night.statuses(*[1] * 8, 1.05, 1.05, 1.1, 1.1)
    nights = [night(1.05), night("crashed"), night(1.3, None)]
    assert [each.series[0].status for each in nights] == ["improvement", "regression", "unconfirmed"]
    assert all("open" in [item.kind for item in news.items(each)] for each in nights)
    accept(night.store, ["s"])
    assert night.statuses(1.05) == ["steady"]


@pytest.mark.parametrize("slow", [[1.03], [1.03, 1.03], [1.2, 1.2]])
def test_a_slowdown_that_comes_back_is_told_and_fixed_as_it_was_the_first_time(night, slow):
    night.statuses(*[1] * 6)
    episode = ["regression", *["open"] * (len(slow) - 1), "fixed", "steady", "steady"]
    assert [night.statuses(*slow, 1, 1, 1) for _ in range(3)] == [episode] * 3
    assert round(night(1).series[0].level, 2) == 1


def test_a_step_among_the_first_nights_is_taken_as_the_level(night):
    assert night.statuses(1, 1, 1, *[1.1] * 9)[6:] == ["steady"] * 6


def test_the_history_keeps_a_regression_that_was_soon_fixed_with_what_fixed_it(night):
    night.statuses(*[1] * 10)
    assert night.statuses(1.3, 1.3, commit="b") == ["regression", "open"]
    assert night.statuses(1, again=None, commit="c") + night.statuses(1, commit="d") == ["unconfirmed", "fixed"]
    [line] = of_store(night.store)
    [past] = line.regressions
    assert (past.state, past.cause.last_good_run, past.cause.first_bad_run) == ("fixed", "n10", "n11")
    assert (past.fix.last_good_run, past.fix.first_bad_run) == ("n12", "n13")
    assert past.fix.differences == [f"commit {'b' * 12} \u2192 {'c' * 12}"]
    page = history_page.render([line], {run_id: f"runs/{run_id}/" for run_id in line.run_ids})
    told = page.partition("Each series")[0]
    assert re.findall(r'href="runs/(\w+)/', told) == ["n10", "n11", "n12", "n13"]
    assert trend.summary([line]).startswith("No open regression, 1 fixed.")


def test_the_next_night_and_no_later_one_tells_that_a_regression_was_accepted():
    with open_store() as store:
        night = Nights(store, now() - timedelta(days=11.5))
        night.statuses(*[1] * 10, 1.2)
        accept(store, [], everything=True)
        bodies = [message.compose("night", [night(1.2)], {})[1] for _ in range(2)]
        assert ["Accepted as the new level: s." in each for each in bodies] == [True, False]
        [line] = of_store(store)
        [past] = line.regressions
    assert re.fullmatch(r"\d\d\.\d% slower on .*, accepted on .*", trend.size_and_state(line, past))


def test_a_message_has_one_time_zone_names_what_is_open_and_links_to_the_report(night):
    plan, zone = plan_of(matrix={"size": ["s", "l"]}), ZoneInfo("Pacific/Auckland")
    night.statuses(*[1] * 10, plan=plan)
    site = SiteLinks("https://perf.example.org/results/")
    first, second = (message.compose("night", [night(1.2, plan=plan)], {}, site, zone)[1] for _ in range(2))
    assert len(re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d NZ.T", first)) == len(re.findall(r"\d{4}-\d\d", first)) == 2
    assert re.search(r"Still open: size=. \(\d+\.\d% slower\) and size=. \(", second)
    assert "  https://perf.example.org/results/runs/n12/\n" in second
