"""What `plan` warns of in a sweep for one of NVIDIA's launchers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from perfsweep.slurm.options import in_force
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.model import Sweep
from perfsweep.workloads.nvidia.knobs import PROFILERS, is_on


def launcher_warnings(sweep: Sweep, cluster: Cluster, every_params: Sequence[Mapping[str, str]]) -> Iterator[str]:
    """`every_params` has the parameters of each variant in each case."""
    if "ALL" not in in_force(cluster.slurm | sweep.slurm).get("export", "ALL").upper().split(","):
        yield "The launcher's jobs get the whole environment despite `export`, since it carries the variant to them."
    if profilers := [name for name in PROFILERS if any(is_on(params.get(name)) for params in every_params)]:
        yield (
            f"With `{profilers[0]}`, the profiler's own cost is part of every verdict. Leave it out, and use "
            "`perfsweep profile RUN`, whose trials are not scored."
        )
    if sweep.workload.launcher != "megatron-bridge":
        return
    asked, here = {params.get("gpu_type", "") for params in every_params}, (cluster.gpu_type or "").lower()
    if here and here not in asked:
        yield f"The sweep is for {', '.join(sorted(asked))}, and the GPUs of {cluster.name} are {here}."
    images, refs = ({params.get(name) for params in every_params} for name in ("image", "ref"))
    if len(images) > 1 and len(refs) == 1:
        which = "The pinned Megatron-Bridge" if sweep.workload.repo else "From v0.6.0, the checkout in `bridge_dir`"
        yield f"{which} replaces the image's own, so varying `image` does not vary Megatron-Bridge. Vary `ref` too."
    if any(params.get("model") == "llama" and not _reaches_model(sweep, cluster, params) for params in every_params):
        yield (
            "Llama is a gated model, and the job has no way to load it. Add `secrets: [HF_TOKEN]`, or set `HF_HOME` "
            "to a cache that has the model and is under `workload.mounts`."
        )
    if any(params.get("task", "pretrain") != "pretrain" and "data" not in params for params in every_params):
        yield (
            "This fine-tunes on mock data, where NVIDIA's recipe uses packed sequences, so the step time may differ. "
            "Add `data: squad_packed` and a `dataset_root`, or `data: mock` if you mean it."
        )


def _reaches_model(sweep: Sweep, cluster: Cluster, params: Mapping[str, str]) -> bool:
    if "HF_TOKEN" in sweep.secrets and not is_on(params.get("offline")):
        return True
    in_setup = re.search(r"""\bHF_HOME=["']?([^\s"';]+)""", cluster.setup)
    cache = PurePosixPath(params.get("HF_HOME") or (in_setup[1] if in_setup else ""))
    mounts = filter(None, ",".join([*sweep.workload.mounts, params.get("mounts", "")]).split(","))
    # A mount is SOURCE, SOURCE:TARGET or SOURCE:TARGET:FLAGS.
    return any(cache.is_relative_to(mount.split(":")[:2][-1]) for mount in mounts)
