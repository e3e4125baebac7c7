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
from perfsweep.remote.secrets import Redactor, RunSecrets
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


@pytest.mark.parametrize(
    "text", ["OPENAI_KEY={}", "HF_TOKEN_2={}", "wandb:\n  key: {}", "https://example.com/data?v=1&sig={}&b=2"]
)
def test_a_random_value_needs_only_a_likely_name(text):
    assert ([*find(text.format(X * 2))], find(text.format("val_loss_top5"))) == ([X * 2], {})


@pytest.mark.parametrize("value", [f"eyJ{X}.eyJ{X}.{X}", f"hf_{X * 3}", f"ghp_{X * 3}", f"nvapi-{X * 3}"])
def test_a_known_shape_needs_no_name(value):
    assert ([*find({"note": value})], X in blot(f"refused {value}.")) == ([value], False)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_tokens": "4096000", "tokenizer": "meta-llama/Llama-3", "eos_token": "endoftext", "key": "val_loss"},
        {"token_dispatcher": "alltoall", "tokens_per_s": "fastest", "secret": "false", "auth": "kerberos"},
        {"private_key": "/keys/mine", "token": "<|end|>", "time_to_first_token": "median", "secrets": ["HF_TOKEN"]},
        {"commits": {"fix-auth": "3f2a" * 10}, "image": "docker://ubuntu:22.04@sha256:" + "3f2a" * 16},
        {"cache_key": "3f2a" * 16, "key": "DeepseekV3ForCausalLM", "output_token": "12.5ms", "token_dropping": "probs"},
        "train --tokenizer-model Llama3Tokenizer --pad-token endoftext; HF_TOKEN=your_token_here",
        "git clone ssh://git@example.com:2222/r.git https://me:$PW@example.com https://me:${PW}@example.com",
        'train --token "$HF_TOKEN" --password {{ pw }} --use-auth-token --verbose --hf_token=$(cat file)',
        "srun -p batch123 -u python train.py; mkdir -p outputs1; docker run -u 1000:1000 -p 8080:80 x",
        "token = tokenizer.encode(text)\nhf_hub_download_with_a_long_name()\napi_key: ${oc.env:KEY}",
    ],
)
def test_an_ordinary_setting_is_none(settings):
    assert find(settings) == {}


def test_in_an_env_file_what_looks_random_counts():
    ordinary = (
        f"MODEL=llama-3.1-8b-instruct STEPS=1000000 OUT=/lustre/{X}{X} IMAGE=nvcr.io/nemo@sha256:{'3f2a' * 16} "
        f"BASE={'3f2a' * 10} DATA_SHA256={'3f2a' * 16} NCCL_SOCKET_IFNAME=enp134s0f0np0 ARCH=DeepseekV3ForCausalLM"
    )
    assert find_in_file("\n".join([f"MINE={X}{X}", *ordinary.split()])) == {X * 2: "MINE"}


@pytest.mark.parametrize(
    "line",
    [
        f"0: WANDB_API_KEY={X}",
        f"+ train --token {X} --steps 5",
        f"+ curl -H 'Authorization: Bearer {X}' x",
        f"+ wandb login {X}",
        f"+ docker login -u me -p {X} registry",
        f"Namespace(steps=5, hub_token='{X}')",
        f"environ({{'DB_PASSWORD': '{X}', 'A': '1'}})",
        f'{{"wandb": {{"apiKey": "{X}"}}}}',
        f"  wandb_api_key ........ {X}",
    ],
)
def test_a_credential_that_a_script_fetched_for_itself_is_known_once_it_is_printed_with_its_name(line):
    redact = Redactor({})
    assert X.encode() not in redact(f"early {X}\n{line}\n".encode()) + redact(f"late {X}\n".encode())


def test_blotting_changes_no_measurement():
    log = (
        b"output_token=12.345ms decode_token: 1234567us token: p50=12ms ms/token: 0.123456 key: model.layers.0.mlp\n"
        b"decode_token=4000tok/s token: \x1b[32m12345\x1b[0m pad_token='<|pad12|>' tokenizer=Llama3Tokenizer\n"
        b"invalid token: signature_has_expired, took 1.123456 and 123456.5 at 91234567 cache key: 3f2a3f2a3f2a3f2a\n"
        b"://\x01\x9f:\x02\xe3\x07abcd@\xe9"
    )
    remember({"123456": "pin"})
    assert Redactor({"PIN": "123456"})(log + b" 123456.") == log + b" [secret PIN]."
    assert blot("[0.123456, 1234567] 123456") == "[0.123456, 1234567] [secret PIN]"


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
    written = find({"password": "throughput"})
    secrets, text = RunSecrets({}, lambda: written | {"sesame": "of_setup"}, written=written), b"throughput 5 sesame"
    assert secrets.redactor()(text) == b"throughput 5 [secret OF_SETUP]"
    assert secrets.for_artifacts().redactor()(text) == b"[secret PASSWORD] 5 [secret OF_SETUP]"


def test_a_password_that_looks_like_a_mention_leaves_no_code_open():
    learn(url := "postgresql://me:Zq81@Yw70@db/x")
    assert blot(markdown.escape(url)) == r"postgresql\://me:\[secret PASSWORD\]`@db/x`"


def test_a_sweep_that_was_copied_with_its_blots_is_warned_of(load):
    assert any("a report hid" in each for each in load("params: {hf_token: '[secret HF_TOKEN]'}").warnings())


def test_a_mistake_in_a_sweep_does_not_quote_one(load):
    with pytest.raises(InputError, match=r"\[secret HF_TOKEN\]") as raised:
        load(f"params: {{hf_token: {X}}}\npairing: {X}")
    assert X not in str(raised.value)
