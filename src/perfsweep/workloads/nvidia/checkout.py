"""What a checkout of Megatron-Bridge can do, read from its files. Its versions differ, and `bisect` crosses them."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from perfsweep.workloads.nvidia import knobs

#: Bash that sets $pinned_mounts. Megatron-Core, which has the CUDA-graph code, is a submodule.
PINNED_MOUNTS = """\
pinned_mounts=$PERFSWEEP_SOURCE_DIR/src:/opt/Megatron-Bridge/src
[ -z "$(ls -A "$PERFSWEEP_SOURCE_DIR/3rdparty/Megatron-LM" 2>/dev/null)" ] ||
  pinned_mounts+=,$PERFSWEEP_SOURCE_DIR/3rdparty/Megatron-LM:/opt/Megatron-Bridge/3rdparty/Megatron-LM
"""


@dataclass(frozen=True)
class Checkout:
    """Texts are empty where the checkout has no such file."""

    #: scripts/performance/setup_experiment.py, and argument_parser.py beside it.
    launcher: str = ""
    parser: str = ""
    #: The names of its recipes, in the versions that look one up only once the job runs.
    recipes: str = ""
    #: The line with which it gives sbatch --segment where a node has 4 GPUs.
    segment: str = ""

    @staticmethod
    def commands(folder: str) -> list[str]:
        """They print the fields, in their order. `folder` is a word of bash."""
        scripts = f"{folder}/scripts/performance"
        return [
            f"cat {scripts}/setup_experiment.py",
            f"cat {scripts}/argument_parser.py",
            f"ls {scripts}/configs/*/*.py >/dev/null ||"
            rf" grep -rhoE --include='*.py' '\w+_[0-9]+gpu_\w+_config\b' {folder}/src/megatron/bridge/perf_recipes",
            rf"grep -m 1 -E '\bsegment ?= ?segment\b' {scripts}/utils/executors.py",
        ]

    def has(self, word: str) -> bool:
        """Whether its arguments have this flag or choice."""
        return bool(re.search(rf"""["']-*{re.escape(word.lstrip("-"))}["']""", self.parser or self.launcher))

    @property
    def replaces_the_images_bridge(self) -> bool:
        """From v0.6.0, it mounts its own source into the container."""
        return "BRIDGE_SOURCE_DIR" in self.launcher

    def task(self, asked: str) -> str:
        """v0.6.0 renamed `lora` to `peft`."""
        other = {"lora": "peft", "peft": "lora"}.get(asked, asked)
        return other if self.has(other) and not self.has(asked) else asked

    def why_too_old(self, flags: Iterable[str]) -> str | None:
        """Checked beforehand: an old launcher submits the job despite an unknown flag, and every rank crashes."""
        if "model_family_name" not in self.launcher:
            return "it is older than perfsweep supports. Use v0.3.0 or later"
        if lacking := [flag for flag in flags if self.parser and not self.has(flag)]:
            return f"it has no {', '.join(lacking)}. Use a later version, or leave out what needs it"
        return None

    def why_no_recipe(self, params: Mapping[str, str]) -> str | None:
        if not (known := {re.sub(r"_\d+gpu|_config$", "", name) for name in self.recipes.split()}):
            return None
        variant = params.get("config_variant", "v1").lower()
        parts = [params["recipe"], self.task(params.get("task", "pretrain")), params["gpu_type"]]
        parts += [params.get("dtype", "bf16").replace("_", ""), *([] if variant in ("v1", "v2") else [variant])]
        if (wanted := "_".join(parts)) in known:
            return None
        nearest = ", ".join(difflib.get_close_matches(wanted, sorted(known), 3, 0))
        return f"it has no recipe {wanted}. Change `recipe`, `task`, `gpu_type` or `dtype`: the nearest are {nearest}"


def flags_for(params: Mapping[str, str], launcher: str) -> list[str]:
    return [knob.flag for name, knob in knobs.KNOBS[launcher].items() if name in params and knob.flag]
