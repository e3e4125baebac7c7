"""Made-up traces of PyTorch's profiler, and tables of `nsys stats`. It also runs as a workload: traces.py FILE MS."""

import gzip
import json
import sys
from pathlib import Path

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
GEMM = "void gemm<128, float>(Params<float>)"


def span(category, name, start, length, **more):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 1,
        "tid": 1,
        "ts": 1e12 + start,
        "dur": length,
        "args": more,
    }


def trace(work, *, step=1_000, steps=3, rank=None, gpu="H100", marked=True, on_cpu=(), launch="cudaLaunchKernel"):
    """`work` and `on_cpu` are those of one step, each with its name, start and length."""
    events = []
    for number in range(steps):
        begins = number * step
        events += [span("user_annotation", f"ProfilerStep#{number}", begins, step)] * marked
        events += [
            span("cpu_op" if "::" in name else "user_annotation", name, begins + at, us) for name, at, us in on_cpu
        ]
        for name, start, length in work:
            call, is_a_copy = len(events), name.startswith("Mem")
            events.append(
                span("cuda_runtime", "cudaMemcpyAsync" if is_a_copy else launch, begins + 1, 1, correlation=call)
            )
            events.append(
                span("gpu_memcpy" if is_a_copy else "kernel", name, begins + start, length, correlation=call, device=0)
            )
    header = {"deviceProperties": [{"id": 0, "name": gpu}]} | (
        {} if rank is None else {"distributedInfo": {"rank": rank}}
    )
    return header | {"traceEvents": events, "traceName": "made up"}


def write(file, document):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes((gzip.compress if file.suffix == ".gz" else bytes)(json.dumps(document).encode()))
    return file


def table(work, steps=3, step=1_000):
    """As nsys 2026.1 prints `--report cuda_gpu_trace,cuda_api_sum --format csv`."""
    lines = [
        "Generating SQLite file r.sqlite from r.nsys-rep",
        "Processing [r.sqlite] with [reports/cuda_gpu_trace.py]... ",
        "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),Bytes (MB),"
        "Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name",
        *(
            f"{1_000 * (number * step + start)},{1_000 * length},"
            f'1,1,1,1,1,1,1,1,0.000,0.000,,,,,NVIDIA H100 (0),1,,7,"{name}"'
            for number in range(steps)
            for name, start, length in work
        ),
        "",
        "Processing [r.sqlite] with [reports/cuda_api_sum.py]... ",
        "Time (%),Total Time (ns),Num Calls,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name",
        f"100.0,900,{steps * len(work)},100.0,100.0,100,100,0.0,cudaLaunchKernel",
    ]
    return "\n".join(lines) + "\n"


def taking(milliseconds):
    """What takes over 100 ms of a step is a sort."""
    extra = round(1_000 * (milliseconds - 100))
    return [(GEMM, 0, 100_000), *[("void sort<int>(int*)", 100_000, extra)] * (extra > 0)], round(1_000 * milliseconds)


if __name__ == "__main__":
    file, (work, step) = Path(sys.argv[1]), taking(float(sys.argv[2]))
    if file.suffix == ".nsys-rep":
        file.parent.mkdir(exist_ok=True)
        file.write_text(table(work, step=step))
    else:
        write(file, trace(work, step=step))
