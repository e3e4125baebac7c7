"""What counts as a credential, and how it is shown."""

import html
import json
import shlex
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.credentials.blotting import blot, learn, remember
from perfsweep.credentials.finding import find, find_in_file
from perfsweep.errors import InputError
from perfsweep.remote.secrets import RunSecrets
from perfsweep.report import labels, markdown, svg

X = "Zq81abcYw70"


@pytest.mark.parametrize(
    "settings",
    [
        f"git clone https://me:{X}@example.com/r.git",
        f"db=postgresql://me:{X}@db,mail=me@example.com",
        f"train --token {X} --steps 5",
        f"train --hub-token \\\n  '{X}'",
        f"huggingface-cli login --token {X}",
        f'curl -H "Authorization: Bearer {X}" x',
        f"curl -s -u me:{X} x",
        f"docker login -u me -p {X} registry",
        f"echo {X} | docker login --password-stdin",
        f"wandb login --relogin {X}",
        f"#SBATCH --export=ALL,NGC_API_KEY={X},A=1",
        f"export HF_TOKEN=${{HF_TOKEN:-{X}}}",
        f"PGPASSWORD={X} psql",
        f"curl 'https://example.com/x?a=1&access_token={X}&b=2'",
        f"wandb:\n  api_key: {X}  # mine\n",
        f"wandb: {{project: p, api_key: {X}}}",
        f'{{"wandb": {{"apiKey": "{X}"}}}}',
        f'[wandb]\napi_key = "{X}"\n',
        f"machine example.com login me password {X}",
        {"slurm": {"export": f"ALL,NGC_API_KEY={X}"}},
        {"args": ["--token", X]},
        {"variants": {"wandb.api_key": [X]}},
        {"b:registry_token": X},
    ],
)
def test_a_credential_is_found(settings):
    assert [*find(settings)] == [X]


@pytest.mark.parametrize("value", [f"hf_{X * 3}", f"ghp_{X * 3}", f"nvapi-{X * 3}"])
def test_a_known_shape_needs_no_name(value):
    assert ([*find({"note": value})], X in blot(f"refused {value}.")) == ([value], False)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_tokens": "4096000", "tokenizer": "meta-llama/Llama-3", "eos_token": "endoftext", "key": "val_loss"},
        {"token_dispatcher": "alltoall", "tokens_per_s": "fastest", "secret": "false", "auth": "kerberos"},
        {"private_key": "/keys/mine", "token": "<|end|>", "time_to_first_token": "median", "secrets": ["HF_TOKEN"]},
        {"commits": {"fix-auth": "3f2a" * 10}, "image": "docker://ubuntu:22.04@sha256:" + "3f2a" * 16},
        "git clone ssh://git@example.com:2222/r.git https://me:$PW@example.com https://me:${PW}@example.com",
        'train --token "$HF_TOKEN" --password {{ pw }} --use-auth-token --verbose --hf_token=$(cat file)',
        "srun -p batch123 -u python train.py; mkdir -p outputs1; docker run -u 1000:1000 -p 8080:80 x",
        "token = tokenizer.encode(text)\nhf_hub_download_with_a_long_name()\napi_key: ${oc.env:KEY}",
    ],
)
def test_an_ordinary_setting_is_none(settings):
    assert find(settings) == {}


def test_in_an_env_file_what_looks_random_counts():
    assert find_in_file(f"MINE={X}x9\nMODEL=llama-3.1-8b-instruct\nSTEPS=1000000\nOUT=/lustre/a1b2c3d4\n") == {
        f"{X}x9": "MINE"
    }


@given(st.text("@#&<>'\"\\/ _*$é`%+1a", max_size=6))
def test_no_escaping_hides_one(signs):
    remember({(value := f"Zq81{signs}Yw70"): "key"})
    for escape in (str, json.dumps, html.escape, quote, shlex.quote, markdown.escape):
        assert "Zq81" not in blot(escape(f"a {value} b"))


def test_two_variants_stay_two_however_their_names_are_cut():
    names = [f"db=postgresql://me:{X}-{each}@db/x" for each in ("one", "two")]
    learn(names)
    for shown in ([*map(blot, names)], [*labels.short(names, lambda name: svg.shorten(name, 150)).values()]):
        assert (len({*shown}), "Zq" in str(shown), [*map(blot, shown)]) == (2, False, shown)


def test_a_weak_password_takes_no_other_word_with_it():
    assert blot("postgres://postgres:postgres@db is postgres") == "postgres://[secret PASSWORD]@db is postgres"
    redact = RunSecrets({}, lambda: find({"password": "throughput"})).redactor()
    assert redact(b"throughput 5.0\n") == b"throughput 5.0\n"


def test_a_mistake_in_a_sweep_does_not_quote_one(load):
    with pytest.raises(InputError, match=r"\[secret HF_TOKEN\]") as raised:
        load(f"params: {{hf_token: {X}}}\npairing: {X}")
    assert X not in str(raised.value)
