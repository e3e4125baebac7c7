import textwrap

import pytest
from answers import answering

from perfsweep.plan.load import load_plan

HEAD = "name: s\ncluster: c.yaml\nworkload: {script: train}\n"
CLUSTER = "host: login\nworkdir: /w\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a plan from sweep lines, which follow three lines of a minimal sweep."""
    monkeypatch.chdir(tmp_path)

    def load(text="", cluster="", overrides=(), head=HEAD):
        (tmp_path / "s.yaml").write_text(head + textwrap.dedent(text).lstrip("\n"))
        (tmp_path / "c.yaml").write_text(cluster if "workdir" in cluster else CLUSTER + cluster)
        return load_plan("s.yaml", None, overrides)

    return load


@pytest.fixture
def answer(tmp_path):
    return answering(tmp_path)
