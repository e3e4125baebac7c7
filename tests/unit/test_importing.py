"""llmb-config files, and `perfsweep import`."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from perfsweep.cli.main import app
from perfsweep.errors import InputError
from perfsweep.workloads.nvidia import llmb_config
from perfsweep.workloads.nvidia.llmb_config import LlmbConfig


def cli(*arguments):
    return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False).stdout)


def log(steps, milliseconds=250):
    return "".join(
        f"iteration {step}/50 | elapsed time per iteration (ms): {milliseconds} | lm loss: 2.0 |\n"
        for step in range(1, steps + 1)
    )


def experiment(root, job_id, text, launched="2026-03-01T02:00:00.5", **overrides):
    folder = root / f"workloads/pretrain_llama3.1/experiments/e/e_{job_id}_{launched[:10]}/e"
    folder.mkdir(parents=True, exist_ok=True)
    config = LlmbConfig(job_id, launched, model_name="llama3.1", dtype="fp8", scale=16, env_overrides=overrides)
    (folder / f"llmb-config_{job_id}.yaml").write_text(llmb_config.text(config, {}))
    if text:
        (folder / f"log-a-a.e_{job_id}_0.out").write_text(text)
    return folder


def shape(node):
    return {key: shape(value) for key, value in node.items()} if isinstance(node, dict) else type(node)


def test_ours_has_the_keys_order_and_types_of_the_sample(samples):
    file = samples / "llmb/llmb-config_3913022.yaml"
    theirs, ours = yaml.safe_load(file.read_text()), yaml.safe_load(llmb_config.text(llmb_config.read(file), {"a": 1}))
    assert json.dumps(ours) == json.dumps(theirs | {"perfsweep": {"a": 1}})
    assert shape(yaml.safe_load(llmb_config.text(LlmbConfig("1"), {}))) == shape(theirs) | {"perfsweep": {}}


def test_the_newest_version_is_read(samples):
    config = llmb_config.read(samples / "llmb/llmb-config_1001.yaml")
    assert (config.job_id, config.gpus_per_node, config.framework, config.scale) == ("1001", 8, "megatron_bridge", 8)


WORDS = st.sampled_from(["25.10", "on", "010", "1e-4", "a: b", "é #", "'"])


@given(st.builds(LlmbConfig, st.just("7"), gsw_version=WORDS, dtype=WORDS, env_overrides=st.dictionaries(WORDS, WORDS)))
def test_what_is_written_is_read(tmp_path, config):
    (file := tmp_path / "llmb-config_7.yaml").write_text(llmb_config.text(config, {}))
    assert llmb_config.read(file) == config


def test_importing_twice_or_from_a_copy_adds_nothing(tmp_path, home):
    folder = experiment(tmp_path / "llmb", "11", log(50), CONFIG_OVERRIDES="--cuda_graph_impl=none", HF_TOKEN="hf_Zq81")
    (folder.parent / "e_sbatch.sh").write_text("srun --container-image /mine.sqsh bash")
    experiment(tmp_path / "llmb", "12", f"HF_TOKEN=hf_Zq81\n{log(3)}CUDA out of memory\n", MOE_TOKEN_DROP="1")
    first = cli("import", tmp_path / "llmb")
    shutil.copytree(tmp_path / "llmb", tmp_path / "copy")
    assert cli("import", tmp_path) == {"imported": [], "known": first["imported"] * 2, "skipped": []}
    [good], [bad] = (cli("show", run_id)["trials"] for run_id in first["imported"])
    assert (good["value"], good["job_id"], good["image"], bad["failure"]) == (0.25, "11", "/mine.sqsh", "cuda_oom")
    assert (good["case"], good["variant"]) == ("dtype=fp8,gpus=16", "CONFIG_OVERRIDES=--cuda_graph_impl=none")
    assert bad["variant"] == "MOE_TOKEN_DROP=1"
    assert [file for file in home.rglob("*") if file.is_file() and b"Zq81" in file.read_bytes()] == []


def test_a_reused_job_id_is_another_experiment(tmp_path):
    experiment(tmp_path, "11", log(50))
    experiment(tmp_path, "11", log(50), "2026-09-01T02:00:00")
    assert len(cli("import", tmp_path)["imported"]) == len(cli("runs")["runs"]) == 2


def test_an_experiment_that_was_still_running_is_renewed(tmp_path):
    for steps, state in ((20, "failed"), (50, "done")):
        experiment(tmp_path, "11", log(steps))
        cli("import", tmp_path)
        assert [run["state"] for run in cli("runs")["runs"]] == [state]


def test_what_cannot_be_imported_is_named_and_the_rest_is_imported(tmp_path):
    experiment(tmp_path, "11", "")
    (experiment(tmp_path, "12", log(50)) / "llmb-config_12.yaml").write_text("job_info: [")
    experiment(tmp_path, "13", log(50))
    tally = cli("import", tmp_path)
    assert (len(tally["imported"]), "has no log" in tally["skipped"][0], "not valid YAML" in tally["skipped"][1]) == (
        1,
        True,
        True,
    )
    with pytest.raises(InputError, match="is not a folder"):
        cli("import", tmp_path / "absent")


def test_imported_runs_have_reports_and_their_change_points_have_causes(tmp_path):
    for day in range(1, 13):
        folder = experiment(tmp_path, str(day), log(50, 250 if day < 7 else 300), f"2026-03-{day:02}T02:00:00.5")
        (folder / "configs").mkdir()
        (folder / "configs/ConfigContainer.yaml").write_text(f"model: {{overlap: {day < 7}}}")
    runs = cli("import", tmp_path)["imported"]
    found = cli("trend")
    [cause] = [each["cause"] for each in found["changes"]]
    assert cause["differences"] == ["model.overlap True \u2192 False"]
    page = Path(found["page"])
    links = {*re.findall(r'href="(runs/[^"]+)"', page.read_text())}
    assert (len(links), all((page.parent / each).exists() for each in links)) == (len(runs), True)
