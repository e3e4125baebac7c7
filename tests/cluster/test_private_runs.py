"""A run's folders are private, and its packed artifacts are searched."""

import gzip
from pathlib import Path


def test_a_run_is_private_under_the_users_umask_and_its_artifacts_are_searched(lab, home, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_Zq81-the-value")
    lab.cluster["setup"] += "\numask 002"
    script = 'umask >"$LAB/umask"; printenv HF_TOKEN | gzip >out.gz; tar czf out.tgz out.gz'
    trial = lab.run(script, secrets=["HF_TOKEN"], artifacts=["out.*"]).trials[0]
    folders = Path(trial.cluster_folder).parents[1], home, lab.folder / "work"
    assert ([each.stat().st_mode & 0o777 for each in folders], lab.lines("umask")) == ([0o700, 0o700, 0o775], ["0002"])
    assert gzip.decompress(Path(trial.artifacts[0]).read_bytes()) == b"[secret HF_TOKEN]\n"
    assert any(each.endswith("neither linked nor served: out.tgz.") for each in trial.warnings)
