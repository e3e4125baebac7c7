"""A secret is blotted out however it is printed, and whether or not its value is still at hand."""

import json
import shlex
import subprocess
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored import described

from perfsweep.credentials.blotting import blot
from perfsweep.remote import fingerprints
from perfsweep.remote.secrets import Redactor, fingerprints_of

VALUE = "Zq81/a+b <&> 'é\"\\$x\tZq81"


@pytest.mark.parametrize(
    "printed",
    [
        VALUE,
        json.dumps({"token": VALUE}),
        json.dumps(VALUE, ensure_ascii=False),
        json.dumps(json.dumps(VALUE)),
        repr({"token": VALUE}),
        repr(VALUE.encode()),
        urlencode({"token": VALUE}),
        shlex.quote(VALUE),
    ],
)
@pytest.mark.parametrize("at_hand", [{"KEY": VALUE}, {"KEY": "rotated-since"}, {}], ids=["same", "rotated", "absent"])
def test_each_form_is_blotted_out(tmp_path, printed, at_hand):
    command = fingerprints.exchange(str(tmp_path / "run"), fingerprints_of({"KEY": VALUE}, "salt"))
    kept = subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=True).stdout
    redacted = Redactor(at_hand, earlier=fingerprints.read(kept))(f"took 1.5\n0: {printed} end\n".encode()).decode()
    assert (redacted[:12], "[secret KEY]" in redacted, "Zq81" in redacted + kept) == ("took 1.5\n0: ", True, False)
    assert (tmp_path / "run/fingerprints").stat().st_mode & 0o777 == 0o600


@given(st.binary(max_size=40), st.text("abc", min_size=6, max_size=9), st.binary(max_size=40))
def test_a_fingerprint_finds_what_the_value_would(before, value, after):
    by_print, by_value = Redactor({}, earlier=fingerprints_of({"K": value}, "s")), Redactor({"K": value})
    for text in (before + value.encode() + after, before + value.encode()[:-1], b""):
        assert by_print(text) == by_value(text)


@pytest.mark.parametrize(
    ("lines", "script", "name"),
    [
        ("params: {hf_token: hf_Zq81abc}", "train", "hf_token"),
        ("variants: {a: {wandb_api_key: Zq81abc}}", "train", "wandb_api_key"),
        ("", "export HF_TOKEN='hf_Zq81abc'; train", "HF_TOKEN"),
        ("", "train --hub-token=hf_Zq81abc", "hub_token"),
        ("params: {eos_token: endoftext, batch_token: 1048576, private_key: /keys/mine}", "train", None),
        ("", "export HF_TOKEN=$(cat token) API_KEY=prefix_$KEY", None),
    ],
)
def test_what_looks_like_a_secret_is_warned_of_and_hidden(load, lines, script, name):
    facts = described(load(lines, head=f"name: s\ncluster: c.yaml\nworkload: {{script: {json.dumps(script)}}}\n"))
    assert [each.split("`")[1] for each in facts["warnings"] if "secret" in each] == ([name] if name else [])
    assert "Zq81" not in blot(json.dumps(facts))
