"""One module a log format. Each pattern starts with a literal, which Python searches for quickly."""

from collections.abc import Callable

from perfsweep.measure.logs.formats import deepspeed, hf_trainer, megatron, mlperf, nccl, nemo, serving, torchtitan
from perfsweep.measure.logs.steps import Findings

#: Of those that find something, the first wins: a training job may run nccl-tests as a health check.
FORMATS: dict[str, Callable[[str, Findings], None]] = {
    "megatron": megatron.read,
    "nemo": nemo.read,
    "torchtitan": torchtitan.read,
    "mlperf": mlperf.read,
    "hf-trainer": hf_trainer.read,
    "deepspeed": deepspeed.read,
    "serving": serving.read,
    "nccl-tests": nccl.read,
}
IN_WORDS = "Megatron, NeMo, torchtitan, MLPerf, Trainer, DeepSpeed, vLLM, SGLang or nccl-tests"
