"""llmb-config_<jobid>.yaml, by which NVIDIA's tools know what a job was. Its versions have only ever added keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from perfsweep.errors import InputError
from perfsweep.sweep.yamlfile import read_file
from perfsweep.workloads.nvidia import knobs

_UNKNOWN = "unknown"


@dataclass(frozen=True)
class LlmbConfig:
    """The keys of version 25.07, with its types."""

    job_id: str
    launch_time: str = ""
    framework: str = _UNKNOWN
    gsw_version: str = _UNKNOWN
    fw_version: str = _UNKNOWN
    workload_type: str = _UNKNOWN
    synthetic_dataset: bool = False
    model_name: str = _UNKNOWN
    model_size: str = _UNKNOWN
    dtype: str = _UNKNOWN
    scale: int = 0
    gpu_type: str = _UNKNOWN
    cluster_name: str = _UNKNOWN
    gpus_per_node: int = 0
    llmb_install: str = ""
    llmb_repo: str = ""
    slurm_account: str = ""
    slurm_gpu_partition: str = ""
    images: list[str] = field(default_factory=list)
    profile_enabled: bool = False
    env_overrides: dict[str, str] = field(default_factory=dict)
    model_overrides: dict[str, str] = field(default_factory=dict)

    @property
    def launched(self) -> datetime | None:
        """The file gives no time zone, so it is taken to be this machine's."""
        try:
            return datetime.fromisoformat(self.launch_time).astimezone()
        except (ValueError, OverflowError):
            return None


_SECTIONS = {
    "job_info": ("job_id", "launch_time"),
    "workload_info": ("framework", "gsw_version", "fw_version", "workload_type", "synthetic_dataset"),
    "model_info": ("model_name", "model_size", "dtype", "scale", "gpu_type"),
    "cluster_info": (
        "cluster_name", "gpus_per_node", "llmb_install", "llmb_repo", "slurm_account", "slurm_gpu_partition",
    ),
    "container_info": ("images",),
    "job_config": ("profile_enabled", "env_overrides", "model_overrides"),
}  # fmt: skip


def read(file: Path) -> LlmbConfig:
    """As for llmb-run, all is optional but the job's id, which may be only in the file's name."""
    data, blank = read_file(file).data, LlmbConfig(file.stem.rpartition("_")[2])
    values = {}
    for section, keys in _SECTIONS.items():
        given = data.get(section)
        for key in keys:
            values[key] = _like(getattr(blank, key), given.get(key) if isinstance(given, dict) else None)
    if not re.fullmatch(r"\d{1,10}", values["job_id"], re.ASCII):
        raise InputError(f"{file}: no job id. Give it a `job_info.job_id`, or name it llmb-config_<jobid>.yaml.")
    return LlmbConfig(**values)


def text(config: LlmbConfig, ours: Mapping[str, Any]) -> str:
    document = {section: {key: getattr(config, key) for key in keys} for section, keys in _SECTIONS.items()}
    return yaml.safe_dump(document | {"perfsweep": dict(ours)}, sort_keys=False, allow_unicode=True)


def version_of(image: str) -> str:
    """The tag of nvcr.io#nvidia/nemo:25.09, or of enroot's nvidia+nemo+25.09.sqsh."""
    found = re.search(r"[:+]([^:+/]+)$", image.removesuffix(".sqsh"))
    return found[1] if found else _UNKNOWN


def _like(default: Any, value: Any) -> Any:
    if isinstance(default, bool):
        return knobs.is_on(str(value))
    if isinstance(default, int):
        return int(value) if re.fullmatch(r"\d{1,9}", str(value), re.ASCII) else default
    if not isinstance(value, type(default)) or value in ("", "null", "~"):
        return default
    if isinstance(value, dict):
        return {name: str(item) for name, item in value.items()}
    return list(map(str, value)) if isinstance(value, list) else value
