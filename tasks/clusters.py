"""A cluster as a Prefect block, which the UI can edit."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, cast, get_origin

from prefect.blocks.core import Block
from prefect.runtime import deployment
from prefect.settings import get_current_settings
from pydantic import ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from perfsweep.errors import InputError
from perfsweep.plan.load import NoClusterFile, cluster_from_file
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.mistakes import validate
from perfsweep.sweep.yamlfile import Document

log = logging.getLogger(__name__)


def _in_a_form(name: str, field: FieldInfo) -> tuple[Any, Any]:
    """Nearly everything is text, as in the file: the UI draws an optional number as a choice between types."""
    kind: Any = field.annotation
    default: Any = field.default
    if get_origin(kind) is dict:
        kind = dict[str, Any]
    elif kind is not bool and get_origin(kind) is not Literal:
        kind, default = str, ... if field.is_required() else str(default) if name == "gpus_per_node" else ""
    return kind, Field(default, title=name, description=field.description)


_fields: dict[str, Any] = {name: _in_a_form(name, field) for name, field in Cluster.model_fields.items()}
_ClusterKeys: Any = create_model("ClusterKeys", **_fields)


class SlurmCluster(Block, _ClusterKeys):
    """A Slurm cluster for perfsweep: the keys of a cluster file. Paths are those of the worker's machine."""

    _block_type_name = "Slurm Cluster"
    _block_type_slug = "slurm-cluster"
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        given = cluster.model_dump(exclude_defaults=True)
        lengths = given.keys() & {"max_time", "command_timeout", "outage_wait", "file_wait"}
        return cls(**given | {key: f"{given[key]}s" for key in lengths})

    def cluster(self, block_name: str) -> Cluster:
        data = {key: getattr(self, key) for key in Cluster.model_fields}
        data["name"] = data["name"] or block_name
        for key in ("slurm", "params"):
            data[key] = {name: _as_text(value) for name, value in data[key].items()}
        return validate(Cluster, Document(f"The block slurm-cluster/{block_name}", data, {}))


def block_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower().removeprefix("slurm-cluster/")).strip("-")


def load_block(name: str) -> SlurmCluster | None:
    if get_current_settings().api.url and re.fullmatch(r"(slurm-cluster/)?[\w-]+", name, re.ASCII):
        with suppress(ValueError):
            return cast(SlurmCluster, SlurmCluster.load(block_name(name), _sync=True))  # type: ignore[call-arg]
    return None


def differences(one: Cluster, other: Cluster) -> str:
    return ", ".join(key for key, value in one if value != getattr(other, key) and key != "name")


def find_cluster(name: str, folders: Sequence[Path]) -> Cluster:
    """A deployment prefers the block, which its UI shows. The command line prefers the file, which `plan` reads."""
    try:
        from_file = cluster_from_file(name, folders)
    except InputError as error:
        if (deployment.id or isinstance(error, NoClusterFile)) and (block := load_block(name)):
            return block.cluster(block_name(name))
        raise
    if not (deployment.id and (block := load_block(name))):
        return from_file
    cluster = block.cluster(block_name(name))
    if keys := differences(cluster, from_file):
        log.warning("The block of cluster %s is used, and differs from its file in: %s", name, keys)
    return cluster


def _as_text(value: object) -> object:
    """The UI edits these as JSON."""
    return str(value).lower() if isinstance(value, bool | int | float) else value
