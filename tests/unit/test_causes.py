"""Why a log says that it failed: the first error, and not what followed from it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.measure.logs import causes
from perfsweep.measure.logs.reader import read_log
from perfsweep.measure.logs.value import failure_of

CHATTER = "3: gpu-07:4711:4790 [3] NCCL INFO Channel 02/0 : 3[3] -> 4[4] via P2P/CUMEM\n"
TIMEOUT = "[rank0]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
FABRIC = "n2:1:2 [4] NCCL WARN NET/IB: Got completion from peer 192.0.2.1<4> with status=IBV_WC_RETRY_EXC_ERR(12)\n"
EXITED = "srun: error: n2: task 1: Exited with exit code 1\n"
LIMIT = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"


def steps(first, last):
    return "".join(f"iteration {at}/ 20 | elapsed time per iteration (ms): 9.0 |\n" for at in range(first, last + 1))


def traceback(last, prefix="[rank1]: "):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 1, in <module>', "    main()", last]
    return "".join(f"{prefix}{line}\n" for line in lines)


CRASH = traceback("ValueError: no such recipe")


@pytest.fixture(scope="module")
def failure(tmp_path_factory):
    file = tmp_path_factory.mktemp("causes") / "log"

    def failure(*parts):
        file.write_text("".join(parts))
        return failure_of(read_log(file))

    return failure


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 1.00 GiB", "cuda_oom"),
        ("torch.OutOfMemoryError: Allocation on device 0 would exceed allowed memory", "cuda_oom"),
        ("RuntimeError: HIP error: out of memory", "cuda_oom"),
        ("RuntimeError: Triton Error [CUDA]: out of memory", "cuda_oom"),
        ("RuntimeError: gemm.cu:1 in function f: CUDA Error: out of memory", "cuda_oom"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "cuda_oom"),
        ("RuntimeError: CUDA error: HIPBLAS_STATUS_ALLOC_FAILED when calling `hipblasCreate(handle)`", "cuda_oom"),
        ("n1: Test CUDA failure common.cu:9 'out of memory'", "cuda_oom"),
        ("Failed to CUDA calloc 10485760 bytes", "cuda_oom"),
        ("Queue 0x1 Aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: Code: 0x1008", "cuda_oom"),
        ("OSError: [Errno 12] Cannot allocate memory", "host_oom"),
        ("RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution", "node_failure"),
        ("RuntimeError: HIP error: uncorrectable ECC error encountered", "node_failure"),
        ("RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error", "node_failure"),
        ("RuntimeError: Error 802: system not yet initialized", "node_failure"),
        ("HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang", "node_failure"),
        ("NCCL WARN NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129", "node_failure"),
        ("NCCL WARN NET/IB : mlx5_0:1 async fatal event: local catastrophic error", "node_failure"),
        ("NCCL WARN NET/OFI Request 0x7f completed with error. RC: 103", "node_failure"),
        ("torch.distributed.DistBackendError: remote process exited or there was a network error", "nccl_timeout"),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", "exit_code"),
        ("torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:", "exit_code"),
    ],
)
@pytest.mark.parametrize("chatter", [0, 15_000])
def test_the_kind_of_an_error_that_timeouts_follow(failure, line, kind, chatter):
    error = traceback(line) if re.match(r"[\w.]+: ", line) else f"{line}\n"
    found = failure(steps(1, 3), CHATTER * (chatter // 30), error, CHATTER * chatter, TIMEOUT, EXITED)
    assert (found.failure, line in found.evidence[-1]) == (kind, True)


@pytest.mark.parametrize(
    ("parts", "kind"),
    [
        ([steps(1, 3), CRASH, FABRIC], "exit_code"),
        ([steps(1, 3), CRASH, steps(4, 4), TIMEOUT], "exit_code"),
        ([steps(1, 3), CRASH, LIMIT], "exit_code"),
        ([steps(1, 3), EXITED, TIMEOUT], "exit_code"),
        ([steps(1, 3), "Memory access fault by GPU node-2 on address 0x7f\n", TIMEOUT], "exit_code"),
        ([steps(1, 3), FABRIC, CRASH], "node_failure"),
        ([steps(1, 3), TIMEOUT, CRASH, EXITED], "nccl_timeout"),
        ([steps(1, 3), traceback("torch.distributed.DistBackendError: NCCL error in: a.cpp"), FABRIC], "node_failure"),
        ([CRASH, steps(1, 9), TIMEOUT], "nccl_timeout"),
        ([CRASH, CHATTER * 15_000, steps(1, 9), TIMEOUT], "nccl_timeout"),
        ([traceback("ValueError: no", "W0101 00:00:00 dynamo] "), TIMEOUT], "nccl_timeout"),
        ([CRASH, "srun: error: Node failure on n2\n"], "node_failure"),
        (["uncorrectable ECC error encountered\n", "Failed to CUDA calloc 1 bytes\n"], "node_failure"),
        ([steps(1, 9), "NCCL WARN NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)\n"], "incomplete"),
    ],
    ids=range(14),
)
def test_the_first_error_that_the_run_did_not_get_over_is_the_cause(failure, parts, kind):
    assert failure(*parts).failure == kind


@given(st.sampled_from(["", "3: ", "[rank1]: ", "[default0]:", "job/0 [default0]:[rank0]: "]), st.booleans())
def test_a_tracebacks_last_line_is_the_detail(failure, prefix, chained):
    joint = f"{prefix}\n{prefix}During handling of the above exception, another exception occurred:\n{prefix}\n"
    before = traceback("KeyError: 'x'", prefix) + joint if chained else ""
    assert failure(before, traceback("my.Unfit: no such recipe", prefix)).detail.endswith("my.Unfit: no such recipe)")


FORCED, ABORTED = "srun: forcing job termination\n", "srun: Job step aborted: Waiting up to 4 seconds.\n"
CANCELLED = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***\n"
KILLED = "srun: error: n1: tasks 0-1: Killed\n"


@pytest.mark.parametrize(
    ("parts", "signs"),
    [
        ([FORCED, "srun: got SIGCONT\n", ABORTED, CANCELLED, KILLED], []),
        ([ABORTED, FORCED, CANCELLED, KILLED], ["cancelled", "exit_code"]),
        ([FORCED, ABORTED, LIMIT, KILLED], ["time_limit"]),
        ([FORCED, ABORTED, CANCELLED, KILLED, EXITED], ["exit_code"]),
    ],
    ids=["by the script", "by Slurm", "at the limit", "and another fails"],
)
def test_an_srun_that_was_sent_a_signal_did_not_fail(parts, signs):
    assert list(causes.find("".join(parts))) == signs


@pytest.mark.parametrize(
    ("line", "is_of_apptainer"),
    [
        ("FATAL:   container creation failed: mount source /nope doesn't exist", True),
        (" 3: FATAL:   While checking container encryption: could not open image /a.sif", True),
        ("ERROR  : Failed to create user namespace: user namespace disabled", True),
        ("FATAL:  the database system is starting up", False),
        ("ERROR  : the loss is high", False),
    ],
)
def test_only_apptainers_own_line_says_that_a_container_could_not_start(line, is_of_apptainer):
    found = causes.container_error(f"INFO:    starting\n{line}\n")
    assert line.endswith(found) if is_of_apptainer else found is None
