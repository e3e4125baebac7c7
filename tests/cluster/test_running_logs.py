"""The site shows a trial's log while it runs."""

from lab import HOLD, until
from starlette.testclient import TestClient

from perfsweep.engine.running_logs import whole_lines
from perfsweep.site.app import create_site

SCRIPT = f"""
echo "signing in with $HF_TOKEN"
srun --output=steps.out echo step one
printf 'half of %s' "${{HF_TOKEN:0:12}}"
{HOLD}
echo
"""


def test_the_site_shows_a_running_trials_logs_without_its_secrets(login, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "a-value-of-some-length")
    site, seen = TestClient(create_site(None)), {}
    page = "jobs/c1-b1-a1/1-a/log"

    def meanwhile():
        until(lambda: "step one" in site.get(f"/runs/r/{page}").text)
        seen.update(log=site.get(f"/runs/r/{page}"), report=site.get("/runs/r/").text)
        login.touch("go")

    results = login.run(SCRIPT, variants={"a": {"took": 1}}, secrets=["HF_TOKEN"], meanwhile=meanwhile)
    assert "signing in with [secret HF_TOKEN]" in seen["log"].text
    assert ("a-value" in seen["log"].text, "Refresh" in seen["log"].headers) == (False, True)
    assert f'href="{page}"' in seen["report"]
    whole = site.get(f"/runs/r/{page}").text
    assert (results.trials[0].value, whole.count("step one"), "so far" in whole) == (1, 1, False)


def test_a_line_that_is_cut_at_either_end_is_left_out():
    assert whole_lines(b"one\n10%\r20%\rtw") == b"one\n10%\r20%\r"
    assert whole_lines(b"x" * (1 << 17) + b"\nwhole\ncu") == b"[earlier lines are left out]\nwhole\n"
