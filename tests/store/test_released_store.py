"""The store that a release left reads as it did then. See tests/released/README.md."""

import re

import pytest
from released.frozen import RELEASES, changes, working_in
from released.program import answer, perfsweep


@pytest.fixture(params=RELEASES)
def place(tmp_path, database, request):
    with working_in(request.param, tmp_path) as place:
        yield place.thaw()


def test_every_run_gives_the_answer_that_it_gave(place):
    assert [change for line, then in place.answers().items() for change in changes(then, answer(line), line)] == []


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
