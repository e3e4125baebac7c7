"""What each release offered is still offered. The interface may only grow."""

import pytest
from released.frozen import RELEASES, broken, changes, working_in
from released.interface import PARTS


@pytest.fixture(params=RELEASES)
def place(tmp_path, request):
    with working_in(request.param, tmp_path) as place:
        yield place


@pytest.mark.parametrize("pins", PARTS)
def test_the_released_interface_holds(place, pins):
    assert broken(place, pins, PARTS[pins](place.thaw())) == []


def test_an_addition_is_no_break_unless_it_is_required(place):
    facts = {*PARTS["commands.txt"](place), "perfsweep runs: --all is a switch", "perfsweep new: requires argument 1"}
    assert broken(place, "commands.txt", facts - {"perfsweep plan: requires argument 1"}) == []
    facts = facts - {"perfsweep logs: --follow is a switch"} | {"perfsweep runs: requires --all"}
    assert broken(place, "commands.txt", facts) == [
        "no longer: perfsweep logs: --follow is a switch",
        "new: perfsweep runs: requires --all",
    ]


@pytest.mark.parametrize(
    ("now", "found"),
    [
        ({"trials": [{"value": 1.0 + 1e-12, "new": 1}], "notes": ["b", "c"], "new": 1}, []),
        ({"trials": [{"value": 1.001}], "notes": ["a"]}, [".trials[0].value was 1.0, and is 1.001"]),
        ({"trials": [{"speed": 1.0}], "notes": ["a"]}, [".trials[0].value is gone"]),
        ({"trials": [], "notes": []}, [".trials was [{'value': 1.0}], and is []", ".notes was ['a'], and is []"]),
    ],
)
def test_an_answer_may_gain_fields_and_reword_its_notes(now, found):
    assert list(changes({"trials": [{"value": 1.0}], "notes": ["a"]}, now)) == found
