"""What a kernel's name says: what kind of work it is, and which other kernels are the same one."""

import re
from enum import IntEnum

_COMMUNICATION = re.compile(
    r"[nr]ccl(?:Dev)?Kernel|[nr]ccl(?:Symk?Dev|AllReduce|AllGather|Reduce|Broadcast|SendRecv)|^[nr]ccl|msccl|nvshmem|deep_ep::"
    # DeepEP, also under the name that it has in DeepSeek's own traces, and mangled.
    r"|\bdpsk::ep::|_ZN7deep_ep|_ZN4dpsk2ep"
    r"|hybrid_ep::|userbuffers_|cross_device_reduce|multimem_all_|(?:one|two)_shot_all_reduce|^gloo:|^c10d::"
)
#: PyTorch's templates that run whatever operation they are given. Their own names say nothing.
_GENERIC = re.compile(r"elementwise_kernel\w*$|^reduce_kernel$|^multi_tensor_apply_kernel$")
_OPERATION = re.compile(r"\w*Functor\w*|\w+_functor|\w+Ops\b|\w+_kernel\w*|\w+Kernel\w*|launch_\w+")
_WRAPPER = re.compile(r"gpu_|[AB]?UnaryFunctor$|BinaryFunctor$|\w*elementwise_kernel|opmath_")
_LONGEST = 4_000


class Work(IntEnum):
    """Where several run at once, the time goes to the first."""

    COMPUTE = 0
    COMMUNICATION = 1
    COPY = 2


def work_of(kernel: str) -> Work:
    return Work.COMMUNICATION if _COMMUNICATION.search(kernel[:200]) else Work.COMPUTE


def is_a_launch(call: str) -> bool:
    """Of CUDA's runtime or driver, or of HIP."""
    return bool(re.match(r"(?:cuda|cu|hip)\w{0,12}Launch\w{0,12}Kernel", call))


def is_a_graph_launch(call: str) -> bool:
    return bool(re.match(r"(?:cuda|cu|hip)GraphLaunch", call))


def family(kernel: str) -> str:
    """Without its return type, template arguments and parameters. A generic template keeps its operation."""
    text = re.sub(r"\(anonymous namespace\)::|<unnamed>::|at::native::|^void ", "", kernel[:_LONGEST])
    depth, kept = 0, list[str]()
    for at, letter in enumerate(text):
        if letter == "(" and not depth and kept:
            break
        if letter == "<":
            depth += 1
        if not depth:
            kept.append(letter)
        elif letter == ">" and text[at - 1] != "-":
            depth -= 1
    name = "".join(kept).strip().removesuffix(".kd").removeprefix("std::enable_if::type ") or kernel
    if name == "cutlass::device_kernel" and (inner := re.search(r"<(?:[\w:]*enable_\w+<)*([\w:]+)", text)):
        return f"{name} [{inner[1]}]"
    if _GENERIC.search(name):
        words = (each for each in _OPERATION.findall(text.partition("<")[2]) if not _WRAPPER.match(each))
        if operation := next(words, None):
            return f"{name.removeprefix('vectorized_').removeprefix('unrolled_')} [{operation}]"
    return name
