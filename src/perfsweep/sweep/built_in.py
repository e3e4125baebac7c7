"""The metrics that need no `pattern` or `file`."""

from typing import NamedTuple


class BuiltIn(NamedTuple):
    words: str
    unit: str
    higher_is_better: bool


BUILT_IN = {
    "step_time": BuiltIn("step time", "s", False),
    "tflops_per_gpu": BuiltIn("TFLOP/s a GPU", "TFLOP/s", True),
    "tokens_per_s": BuiltIn("tokens/s", "tokens/s", True),
    "tokens_per_s_per_gpu": BuiltIn("tokens/s a GPU", "tokens/s", True),
    "samples_per_s": BuiltIn("samples/s", "samples/s", True),
    "mfu_pct": BuiltIn("MFU", "%", True),
    "time_to_train_s": BuiltIn("time to train", "s", False),
    "bus_bandwidth_gbps": BuiltIn("bus bandwidth", "GB/s", True),
    "output_tokens_per_s": BuiltIn("output tokens/s", "tokens/s", True),
    "requests_per_s": BuiltIn("requests/s", "requests/s", True),
    "median_ttft_ms": BuiltIn("median TTFT", "ms", False),
    "p99_ttft_ms": BuiltIn("p99 TTFT", "ms", False),
    "median_tpot_ms": BuiltIn("median TPOT", "ms", False),
    "p99_tpot_ms": BuiltIn("p99 TPOT", "ms", False),
    "p99_itl_ms": BuiltIn("p99 ITL", "ms", False),
    "peak_memory_gb": BuiltIn("peak memory", "GB", False),
    "reserved_memory_gb": BuiltIn("reserved memory", "GB", False),
    "gpu_memory_gb": BuiltIn("memory in use", "GB", False),
    "last_loss": BuiltIn("last loss", "", False),
}
#: Each holds the one before it: what PyTorch has allocated, what it has reserved, and what nvidia-smi saw in use.
MEMORY = ("peak_memory_gb", "reserved_memory_gb", "gpu_memory_gb")
#: Other ways to say how fast a step is.
SPEEDS = ("step_time", "tflops_per_gpu", "tokens_per_s", "tokens_per_s_per_gpu", "samples_per_s", "mfu_pct")


def in_words(name: str) -> str:
    return BUILT_IN[name].words if name in BUILT_IN else name
