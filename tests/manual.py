"""The files that the manual's examples name."""

import re
from pathlib import Path

from projects import commit

ROOT = Path(__file__).parents[1]


def write_its_files(folder):
    readme, page = (ROOT / "README.md").read_text(), (ROOT / "docs/your-script.md").read_text()
    [script], [config] = (re.findall(rf"```{kind}\n(.*?)```", readme, re.S) for kind in ("bash", "toml"))
    [base] = re.findall(r"```yaml\n(name: base\n.*?)```", page, re.S)
    commit(folder, {"train.slurm": script, "job.toml": config, "base.yaml": base})


def on_any_nodes(text):
    """An interval's ends depend on how many sets of nodes Slurm happened to give the blocks."""
    text = re.sub(r"[-+]?\d+\.\d+ to [-+]?\d+\.\d+", "INTERVAL", " ".join(text.split()))
    return re.sub(r"\d+(?: to \d+)? sets? of nodes", "SETS", text)
