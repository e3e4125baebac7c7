home/runs/clusters.frozen/jobs/c1-b1-a1/1-ring/exit: "0 38 \n"
home/runs/clusters.frozen/jobs/c1-b1-a1/1-ring/log: |
  size 1 took 3.01
  size 1024 took 20.03
home/runs/clusters.frozen/jobs/c1-b1-a1/2-tree/exit: "0 38 \n"
home/runs/clusters.frozen/jobs/c1-b1-a1/2-tree/log: |
  size 1 took 2.01
  size 1024 took 30.02
home/runs/clusters.frozen/jobs/c1-b2-a1/1-tree/exit: "0 38 \n"
home/runs/clusters.frozen/jobs/c1-b2-a1/1-tree/log: |
  size 1 took 2.02
  size 1024 took 30.04
home/runs/clusters.frozen/jobs/c1-b2-a1/2-ring/exit: "0 38 \n"
home/runs/clusters.frozen/jobs/c1-b2-a1/2-ring/log: |
  size 1 took 3.02
  size 1024 took 20.01
home/runs/clusters.frozen/jobs/c1-b3-a1/1-ring/exit: "0 38 \n"
home/runs/clusters.frozen/jobs/c1-b3-a1/1-ring/log: |
  size 1 took 3.03
  size 1024 took 20.04
home/runs/clusters.frozen/jobs/c1-b3-a1/2-tree/exit: "0 38 \n"
home/runs/clusters.frozen/jobs/c1-b3-a1/2-tree/log: |
  size 1 took 2.03
  size 1024 took 30.01
home/runs/clusters.second/jobs/c1-b1-a1/1-ring/exit: "0 38 \n"
home/runs/clusters.second/jobs/c1-b1-a1/1-ring/log: |
  size 1 took 3.01
  size 1024 took 20.03
home/runs/clusters.second/jobs/c1-b1-a1/2-tree/exit: "0 38 \n"
home/runs/clusters.second/jobs/c1-b1-a1/2-tree/log: |
  size 1 took 2.01
  size 1024 took 30.02
home/runs/clusters.second/jobs/c1-b2-a1/1-tree/exit: "0 38 \n"
home/runs/clusters.second/jobs/c1-b2-a1/1-tree/log: |
  size 1 took 2.02
  size 1024 took 30.04
home/runs/clusters.second/jobs/c1-b2-a1/2-ring/exit: "0 38 \n"
home/runs/clusters.second/jobs/c1-b2-a1/2-ring/log: |
  size 1 took 3.02
  size 1024 took 20.01
home/runs/clusters.second/jobs/c1-b3-a1/1-ring/exit: "0 38 \n"
home/runs/clusters.second/jobs/c1-b3-a1/1-ring/log: |
  size 1 took 3.03
  size 1024 took 20.04
home/runs/clusters.second/jobs/c1-b3-a1/2-tree/exit: "0 38 \n"
home/runs/clusters.second/jobs/c1-b3-a1/2-tree/log: |
  size 1 took 2.03
  size 1024 took 30.01
home/runs/extended.profile-1/jobs/c1-b1-a1/1-a/artifacts/profile/150.json: '{"deviceProperties": [{"id": 0, "name": "H100"}], "traceEvents": [{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#0", "pid": 1, "tid": 1, "ts": 1000000000000.0, "dur": 150000, "args": {}}, {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 1000000000001.0, "dur": 1, "args": {"correlation": 1}}, {"ph": "X", "cat": "kernel", "name": "void gemm<128, float>(Params<float>)", "pid": 1, "tid": 1, "ts": 1000000000000.0, "dur": 100000, "args": {"correlation": 1, "device": 0}}, {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 1000000000001.0, "dur": 1, "args": {"correlation": 3}}, {"ph": "X", "cat": "kernel", "name": "void sort<int>(int*)", "pid": 1, "tid": 1, "ts": 1000000100000.0, "dur": 50000, "args": {"correlation": 3, "device": 0}}, {"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 1, "tid": 1, "ts": 1000000150000.0, "dur": 150000, "args": {}}, {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 1000000150001.0, "dur": 1, "args": {"correlation": 6}}, {"ph": "X", "cat": "kernel", "name": "void gemm<128, float>(Params<float>)", "pid": 1, "tid": 1, "ts": 1000000150000.0, "dur": 100000, "args": {"correlation": 6, "device": 0}}, {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 1000000150001.0, "dur": 1, "args": {"correlation": 8}}, {"ph": "X", "cat": "kernel", "name": "void sort<int>(int*)", "pid": 1, "tid": 1, "ts": 1000000250000.0, "dur": 50000, "args": {"correlation": 8, "device": 0}}], "traceName": "made up"}'
home/runs/extended.profile-1/jobs/c1-b1-a1/1-a/artifacts/result.json: |
  {"p99": 300.1}
home/runs/extended.profile-1/jobs/c1-b1-a1/1-a/exit: "0 11 \n"
home/runs/extended.profile-1/jobs/c1-b1-a1/1-a/log: |
  took 150.3
home/runs/extended.profile-1/jobs/c1-b1-a1/2-b/artifacts/profile/100.json: '{"deviceProperties": [{"id": 0, "name": "H100"}], "traceEvents": [{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#0", "pid": 1, "tid": 1, "ts": 1000000000000.0, "dur": 100000, "args": {}}, {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 1000000000001.0, "dur": 1, "args": {"correlation": 1}}, {"ph": "X", "cat": "kernel", "name": "void gemm<128, float>(Params<float>)", "pid": 1, "tid": 1, "ts": 1000000000000.0, "dur": 100000, "args": {"correlation": 1, "device": 0}}, {"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 1, "tid": 1, "ts": 1000000100000.0, "dur": 100000, "args": {}}, {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 1000000100001.0, "dur": 1, "args": {"correlation": 4}}, {"ph": "X", "cat": "kernel", "name": "void gemm<128, float>(Params<float>)", "pid": 1, "tid": 1, "ts": 1000000100000.0, "dur": 100000, "args": {"correlation": 4, "device": 0}}], "traceName": "made up"}'
home/runs/extended.profile-1/jobs/c1-b1-a1/2-b/artifacts/result.json: |
  {"p99": 200.1}
home/runs/extended.profile-1/jobs/c1-b1-a1/2-b/exit: "0 11 \n"
home/runs/extended.profile-1/jobs/c1-b1-a1/2-b/log: |
  took 100.2
home/runs/extended/jobs/c1-b1-a1/1-a/artifacts/result.json: |
  {"p99": 300.1}
home/runs/extended/jobs/c1-b1-a1/1-a/exit: "0 11 \n"
home/runs/extended/jobs/c1-b1-a1/1-a/log: |
  took 150.3
home/runs/extended/jobs/c1-b1-a1/1-a/result.json: |
  {"p99": 300.1}
home/runs/extended/jobs/c1-b1-a1/2-b/artifacts/result.json: |
  {"p99": 200.1}
home/runs/extended/jobs/c1-b1-a1/2-b/exit: "0 11 \n"
home/runs/extended/jobs/c1-b1-a1/2-b/log: |
  took 100.2
home/runs/extended/jobs/c1-b1-a1/2-b/result.json: |
  {"p99": 200.1}
home/runs/extended/jobs/c1-b2-a1/1-b/artifacts/result.json: |
  {"p99": 200.2}
home/runs/extended/jobs/c1-b2-a1/1-b/exit: "0 11 \n"
home/runs/extended/jobs/c1-b2-a1/1-b/log: |
  took 100.4
home/runs/extended/jobs/c1-b2-a1/1-b/result.json: |
  {"p99": 200.2}
home/runs/extended/jobs/c1-b2-a1/2-a/artifacts/result.json: |
  {"p99": 300.2}
home/runs/extended/jobs/c1-b2-a1/2-a/exit: "0 11 \n"
home/runs/extended/jobs/c1-b2-a1/2-a/log: |
  took 150.6
home/runs/extended/jobs/c1-b2-a1/2-a/result.json: |
  {"p99": 300.2}
home/runs/extended/jobs/c1-b3-a1/1-a/artifacts/result.json: |
  {"p99": 300.3}
home/runs/extended/jobs/c1-b3-a1/1-a/exit: "0 11 \n"
home/runs/extended/jobs/c1-b3-a1/1-a/log: |
  took 150.2
home/runs/extended/jobs/c1-b3-a1/1-a/result.json: |
  {"p99": 300.3}
home/runs/extended/jobs/c1-b3-a1/2-b/artifacts/result.json: |
  {"p99": 200.3}
home/runs/extended/jobs/c1-b3-a1/2-b/exit: "0 11 \n"
home/runs/extended/jobs/c1-b3-a1/2-b/log: |
  took 100.6
home/runs/extended/jobs/c1-b3-a1/2-b/result.json: |
  {"p99": 200.3}
home/runs/extended/jobs/c1-b4-a1/1-c/artifacts/result.json: |
  {"p99": 250.4}
home/runs/extended/jobs/c1-b4-a1/1-c/exit: "0 11 \n"
home/runs/extended/jobs/c1-b4-a1/1-c/log: |
  took 125.3
home/runs/extended/jobs/c1-b4-a1/1-c/result.json: |
  {"p99": 250.4}
home/runs/extended/jobs/c1-b4-a1/2-a/artifacts/result.json: |
  {"p99": 300.4}
home/runs/extended/jobs/c1-b4-a1/2-a/exit: "0 11 \n"
home/runs/extended/jobs/c1-b4-a1/2-a/log: |
  took 150.5
home/runs/extended/jobs/c1-b4-a1/2-a/result.json: |
  {"p99": 300.4}
home/runs/extended/jobs/c1-b5-a1/1-a/artifacts/result.json: |
  {"p99": 300.5}
home/runs/extended/jobs/c1-b5-a1/1-a/exit: "0 11 \n"
home/runs/extended/jobs/c1-b5-a1/1-a/log: |
  took 150.1
home/runs/extended/jobs/c1-b5-a1/1-a/result.json: |
  {"p99": 300.5}
home/runs/extended/jobs/c1-b5-a1/2-c/artifacts/result.json: |
  {"p99": 250.5}
home/runs/extended/jobs/c1-b5-a1/2-c/exit: "0 11 \n"
home/runs/extended/jobs/c1-b5-a1/2-c/log: |
  took 125.2
home/runs/extended/jobs/c1-b5-a1/2-c/result.json: |
  {"p99": 250.5}
home/runs/extended/jobs/c1-b6-a1/1-c/artifacts/result.json: |
  {"p99": 250.6}
home/runs/extended/jobs/c1-b6-a1/1-c/exit: "0 11 \n"
home/runs/extended/jobs/c1-b6-a1/1-c/log: |
  took 125.1
home/runs/extended/jobs/c1-b6-a1/1-c/result.json: |
  {"p99": 250.6}
home/runs/extended/jobs/c1-b6-a1/2-a/artifacts/result.json: |
  {"p99": 300.6}
home/runs/extended/jobs/c1-b6-a1/2-a/exit: "0 11 \n"
home/runs/extended/jobs/c1-b6-a1/2-a/log: |
  took 150.4
home/runs/extended/jobs/c1-b6-a1/2-a/result.json: |
  {"p99": 300.6}
home/runs/finished/jobs/c1-b1-a1/1-graphs-on/exit: "0 548 \n"
home/runs/finished/jobs/c1-b1-a1/1-graphs-on/log: |
  iteration 1/4 | elapsed time per iteration (ms): 250.5 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.8 |
  iteration 2/4 | elapsed time per iteration (ms): 250.5 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.7 |
  iteration 3/4 | elapsed time per iteration (ms): 250.5 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.6 |
  iteration 4/4 | elapsed time per iteration (ms): 250.5 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.5 |
home/runs/finished/jobs/c1-b1-a1/2-graphs-off/exit: "0 548 \n"
home/runs/finished/jobs/c1-b1-a1/2-graphs-off/log: |
  iteration 1/4 | elapsed time per iteration (ms): 275.2 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.8 |
  iteration 2/4 | elapsed time per iteration (ms): 275.2 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.7 |
  iteration 3/4 | elapsed time per iteration (ms): 275.2 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.6 |
  iteration 4/4 | elapsed time per iteration (ms): 275.2 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.5 |
home/runs/finished/jobs/c1-b1-a1/scontrol-end.txt: "JobId=900049 JobName=finished.5f2968722d-c1-b1-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901711 Nice=0 Account=@USER@ QOS=normal\n   JobState=COMPLETED Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:09 EligibleTime=2025-01-15T09:31:09\n   AccrueTime=2025-01-15T09:31:09\n   StartTime=2025-01-15T09:31:09 EndTime=2025-01-15T09:31:09 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:09 Scheduler=Main\n   Partition=gpu AllocNode:Sid=localhost:830\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n1\n   BatchHost=n1\n   NumNodes=1 NumCPUs=16 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=16,mem=62.50G,node=1,billing=16,gres/gpu=8\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:8\n     Nodes=n1 CPU_IDs=0-15 Mem=64000 GRES=\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/finished.5f2968722d/c1-b1-a1/job.sh\n   WorkDir=@PLACE@/work/finished.5f2968722d/c1-b1-a1\n   StdErr=@PLACE@/work/finished.5f2968722d/c1-b1-a1/slurm-900049.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/finished.5f2968722d/c1-b1-a1/slurm-900049.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n"
home/runs/finished/jobs/c1-b2-a1/1-graphs-off/exit: "1 24 \n"
home/runs/finished/jobs/c1-b2-a1/1-graphs-off/log: |
  ValueError: a bad batch
home/runs/finished/jobs/c1-b2-a1/2-graphs-on/exit: "0 548 \n"
home/runs/finished/jobs/c1-b2-a1/2-graphs-on/log: |
  iteration 1/4 | elapsed time per iteration (ms): 250.3 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.8 |
  iteration 2/4 | elapsed time per iteration (ms): 250.3 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.7 |
  iteration 3/4 | elapsed time per iteration (ms): 250.3 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.6 |
  iteration 4/4 | elapsed time per iteration (ms): 250.3 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.5 |
home/runs/finished/jobs/c1-b2-a1/scontrol-end.txt: "JobId=900050 JobName=finished.5f2968722d-c1-b2-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901710 Nice=0 Account=@USER@ QOS=normal\n   JobState=COMPLETED Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:09 EligibleTime=2025-01-15T09:31:09\n   AccrueTime=2025-01-15T09:31:09\n   StartTime=2025-01-15T09:31:09 EndTime=2025-01-15T09:31:09 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:09 Scheduler=Main\n   Partition=gpu AllocNode:Sid=localhost:830\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n2\n   BatchHost=n2\n   NumNodes=1 NumCPUs=16 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=16,mem=62.50G,node=1,billing=16,gres/gpu=8\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:8\n     Nodes=n2 CPU_IDs=0-15 Mem=64000 GRES=\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/finished.5f2968722d/c1-b2-a1/job.sh\n   WorkDir=@PLACE@/work/finished.5f2968722d/c1-b2-a1\n   StdErr=@PLACE@/work/finished.5f2968722d/c1-b2-a1/slurm-900050.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/finished.5f2968722d/c1-b2-a1/slurm-900050.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n"
home/runs/finished/jobs/c1-b3-a1/1-graphs-on/exit: "0 548 \n"
home/runs/finished/jobs/c1-b3-a1/1-graphs-on/log: |
  iteration 1/4 | elapsed time per iteration (ms): 250.1 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.8 |
  iteration 2/4 | elapsed time per iteration (ms): 250.1 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.7 |
  iteration 3/4 | elapsed time per iteration (ms): 250.1 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.6 |
  iteration 4/4 | elapsed time per iteration (ms): 250.1 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.5 |
home/runs/finished/jobs/c1-b3-a1/2-graphs-off/exit: "0 548 \n"
home/runs/finished/jobs/c1-b3-a1/2-graphs-off/log: |
  iteration 1/4 | elapsed time per iteration (ms): 275.6 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.8 |
  iteration 2/4 | elapsed time per iteration (ms): 275.6 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.7 |
  iteration 3/4 | elapsed time per iteration (ms): 275.6 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.6 |
  iteration 4/4 | elapsed time per iteration (ms): 275.6 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.5 |
home/runs/finished/jobs/c1-b3-a1/scontrol-end.txt: "JobId=900051 JobName=finished.5f2968722d-c1-b3-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901709 Nice=0 Account=@USER@ QOS=normal\n   JobState=COMPLETED Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:09 EligibleTime=2025-01-15T09:31:09\n   AccrueTime=2025-01-15T09:31:09\n   StartTime=2025-01-15T09:31:10 EndTime=2025-01-15T09:31:10 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:10 Scheduler=Backfill\n   Partition=gpu AllocNode:Sid=localhost:969\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n1\n   BatchHost=n1\n   NumNodes=1 NumCPUs=16 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=16,mem=62.50G,node=1,billing=16,gres/gpu=8\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:8\n     Nodes=n1 CPU_IDs=0-15 Mem=64000 GRES=\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/finished.5f2968722d/c1-b3-a1/job.sh\n   WorkDir=@PLACE@/work/finished.5f2968722d/c1-b3-a1\n   StdErr=@PLACE@/work/finished.5f2968722d/c1-b3-a1/slurm-900051.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/finished.5f2968722d/c1-b3-a1/slurm-900051.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n"
home/runs/finished/jobs/c1-b4-a1/1-graphs-off/exit: "0 548 \n"
home/runs/finished/jobs/c1-b4-a1/1-graphs-off/log: |
  iteration 1/4 | elapsed time per iteration (ms): 275.1 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.8 |
  iteration 2/4 | elapsed time per iteration (ms): 275.1 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.7 |
  iteration 3/4 | elapsed time per iteration (ms): 275.1 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.6 |
  iteration 4/4 | elapsed time per iteration (ms): 275.1 | throughput per GPU (TFLOP/s/GPU): 363.0 | global batch size: 8 | lm loss: 2.5 |
home/runs/finished/jobs/c1-b4-a1/2-graphs-on/exit: "0 548 \n"
home/runs/finished/jobs/c1-b4-a1/2-graphs-on/log: |
  iteration 1/4 | elapsed time per iteration (ms): 250.6 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.8 |
  iteration 2/4 | elapsed time per iteration (ms): 250.6 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.7 |
  iteration 3/4 | elapsed time per iteration (ms): 250.6 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.6 |
  iteration 4/4 | elapsed time per iteration (ms): 250.6 | throughput per GPU (TFLOP/s/GPU): 400.0 | global batch size: 8 | lm loss: 2.5 |
home/runs/finished/jobs/c1-b4-a1/scontrol-end.txt: "JobId=900052 JobName=finished.5f2968722d-c1-b4-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901708 Nice=0 Account=@USER@ QOS=normal\n   JobState=COMPLETED Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:09 EligibleTime=2025-01-15T09:31:09\n   AccrueTime=2025-01-15T09:31:09\n   StartTime=2025-01-15T09:31:10 EndTime=2025-01-15T09:31:10 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:10 Scheduler=Backfill\n   Partition=gpu AllocNode:Sid=localhost:969\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n2\n   BatchHost=n2\n   NumNodes=1 NumCPUs=16 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=16,mem=62.50G,node=1,billing=16,gres/gpu=8\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:8\n     Nodes=n2 CPU_IDs=0-15 Mem=64000 GRES=\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/finished.5f2968722d/c1-b4-a1/job.sh\n   WorkDir=@PLACE@/work/finished.5f2968722d/c1-b4-a1\n   StdErr=@PLACE@/work/finished.5f2968722d/c1-b4-a1/slurm-900052.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/finished.5f2968722d/c1-b4-a1/slurm-900052.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n"
home/runs/killed/jobs/c1-b1-a1/1-a/bin/srun: &id001 |
  #!/bin/bash -p
  # srun, made to pass the trial's variables on to its tasks, and to start the trial's container if there is one.
  image=''
  mounts=
  variables=GPUS,TOOK,PERFSWEEP_VARIANT,PERFSWEEP_BLOCK,PERFSWEEP_TRIAL_DIR
  assigned=

  # Whether the trial has changed this variable since the job began. If that cannot be read, it has not.
  declare -A at_first=()
  while IFS= read -rd '' each; do
    at_first[${each%%=*}]=${each#*=}
  done 2>/dev/null <"/proc/${PERFSWEEP_JOB_PID-}/environ"
  is_changed() { ((${#at_first[@]})) && [[ ${at_first[$1]-unset} != "${!1-unset}" ]]; }

  for name in $(compgen -e); do
    case $name in
      PATH | PWD | OLDPWD | SHLVL | _ | BASH_* | SLURM_* | SRUN_* | PERFSWEEP_*) continue ;;
    esac
    [[ ,$variables, != *,$name,* ]] || continue
    if [[ ,$assigned, != *,$name,* ]]; then
      is_changed "$name" || continue
      # A module or a conda environment points to the host's libraries, which must not replace an image's.
      [[ ${!name} != /* ]] || ! { is_changed LOADEDMODULES || is_changed CONDA_PREFIX; } || continue
    fi
    variables+=,$name
  done

  # What --export must be for the variables to reach the tasks.
  widened() {
    case ,${1^^}, in
      *,ALL,*) printf %s "$1" ;;
      ,NONE, | ,NIL, | ,,) printf %s "$variables" ;;
      *) printf %s "$variables,$1" ;;
    esac
  }
  for name in SLURM_EXPORT_ENV SRUN_EXPORT_ENV; do
    [ -z "${!name-}" ] || export "$name=$(widened "${!name}")"
  done

  # srun's own options end at the program, which may have an --export of its own.
  alone='^(-[EHIKkOQsuvVXZl].*|-[^-].+|--(no-.*|contiguous|exact|exclusive|immediate|kill-on-bad-exit|label|multi-prog'
  alone+='|overcommit|overlap|oversubscribe|preserve-env|pty|quiet|unbuffered|verbose|whole'
  alone+='|container-(entrypoint|entrypoint-log|mount-home|readonly|remap-@USER@|writable)))$'
  options=() in_container=$image${PYXIS_CONTAINER_IMAGE-}${PYXIS_CONTAINER_NAME-} workdir=${image:+$PERFSWEEP_TRIAL_DIR}
  while [[ ${1-} == -* && $1 != -- ]]; do
    if [[ $1 == --*=* || $1 =~ $alone || $# = 1 ]]; then option=("$1"); else option=("$1" "$2"); fi
    shift ${#option[@]}
    value=${option[1]-${option[0]#*=}}
    case ${option[0]%%=*} in
      --export)
        option=("--export=$(widened "$value")")
        while [[ $value =~ (^|,)([A-Za-z_][A-Za-z0-9_]*)=(.*) ]]; do
          variables+=,${BASH_REMATCH[2]} value=${BASH_REMATCH[3]}
        done
        ;;
      --container-image | --container-name) in_container=yes ;;
      # Of an option that is given twice, only the last reaches pyxis on the node. So the script's join ours.
      --container-env) variables+=,$value option=() ;;
      --container-mounts) mounts+=${mounts:+,}$value option=() ;;
      --container-workdir) workdir=$value option=() ;;
    esac
    options+=("${option[@]}")
  done

  # Without --container-env, a variable that the image also sets keeps the image's value.
  container=(
    ${image:+"--container-image=$image"} ${mounts:+"--container-mounts=$mounts"}
    ${in_container:+"--container-env=$variables"} ${workdir:+"--container-workdir=$workdir"}
  )
  others=:$PATH:
  while [[ $others == *":${0%/*}:"* ]]; do others=${others/":${0%/*}:"/:}; done
  others=${others#:}
  # A site's own srun may be a bash script, which the trial's exported function would lead back here.
  exec env -u 'BASH_FUNC_srun%%' PATH="${others%:}" srun "${container[@]}" "${options[@]}" "$@"
home/runs/killed/jobs/c1-b1-a1/1-a/bin/watch.sh: &id002 |
  # Bash reads this, through BASH_ENV, before the trial's script and before each script that that one starts.
  # It notes the commands that fail while the script goes on, and changes nothing in how they run.
  #
  # A note in the file `failed` is "\036KIND MICROSECONDS STATUSES SEEN LINE SCRIPT", and then what the command printed.
  # KIND is `pipe`, `command`, or `excused` for one that is followed by `|| true`.
  # SEEN is 0 when its output cannot be told from that of others. A note "\036unhandled" confirms the `command` before
  # it: the script did not test its status, and that status was not a subshell's.
  # A note "\036kill" has the end of the log as it was when the script went to stop a process.
  [ ! -r "${PERFSWEEP_BASH_ENV-}" ] || . "$PERFSWEEP_BASH_ENV"
  _perfsweep_began= _perfsweep_size= _perfsweep_place= _perfsweep_command= _perfsweep_noted= _perfsweep_trapped=
  _perfsweep_killed=

  # Before each command: its line, the statuses of the one before, and $_, which stays as it is by coming last.
  _perfsweep_next() {
    local IFS=, now=${EPOCHREALTIME:-${SECONDS}000000} size= statuses
    now=${now//[!0-9]/} statuses=${*:2:$#-2}
    [[ ! /dev/fd/1 -ef ${PERFSWEEP_TRIAL_DIR-}/log ]] || IFS=$'\t' read -r _ size <"/proc/$BASHPID/fdinfo/1" || :
    [[ $BASH_COMMAND == "$_perfsweep_command" ]] || _perfsweep_noted=
    [[ $statuses != *[1-9]* || ! $_perfsweep_began ]] || _perfsweep_note "$statuses" $((now - _perfsweep_began)) "$size"
    _perfsweep_began=$now _perfsweep_size=$size _perfsweep_place="$1 ${0##*/}" _perfsweep_command=$BASH_COMMAND
    # A background job may print while this command runs.
    [[ $BASH_COMMAND == wait* ]] || ! kill -0 "${!:-none}" || _perfsweep_size=
    case $BASH_COMMAND in
      # With -T, a function's RETURN trap would also run for each function that it calls.
      trap\ *RETURN*) set +T ;;
      trap\ *) _perfsweep_trapped=$BASHPID ;;
      kill\ -0\ *) ;;
      kill\ * | pkill\ * | killall\ * | scancel\ *) _perfsweep_kill ;;
      # A subshell inherits no EXIT trap, and needs one if it ends with a pipe.
      tee | tee\ *) [[ $BASHPID == $$ || $_perfsweep_trapped == "$BASHPID" ]] || trap "$_perfsweep_trap" EXIT ;;
    esac
  }

  _perfsweep_note() {
    local kind=command seen=0 printed=0
    [[ $1 != *,* ]] || kind=pipe
    [[ $BASH_COMMAND != true && $BASH_COMMAND != : ]] || kind=excused
    if [[ $3 && $_perfsweep_size ]] && ! kill -0 "${!:-none}"; then seen=1 printed=$(($3 - _perfsweep_size)); fi
    ((printed > 0 || $2 >= 1000000)) || [[ $seen = 0 && $kind != command ]] || return 0
    ((printed < 262144)) || printed=262144
    {
      printf '\036%s %s %s %s %s\n' "$kind" "$2" "$1" "$seen" "$_perfsweep_place"
      ((printed <= 0)) || command -p dd if="$PERFSWEEP_TRIAL_DIR/log" iflag=skip_bytes,count_bytes \
        skip=$(($3 - printed)) count="$printed"
    } >>"${PERFSWEEP_TRIAL_DIR-}/failed" || :
    [[ $BASH_COMMAND != "$_perfsweep_command" ]] || _perfsweep_noted=yes
  }

  _perfsweep_kill() {
    [[ $SECONDS != "$_perfsweep_killed" ]] || return 0
    _perfsweep_killed=$SECONDS
    { printf '\036kill\n' && command -p tail -c 65536 "$PERFSWEEP_TRIAL_DIR/log"; } >>"${PERFSWEEP_TRIAL_DIR-}/failed" || :
  }

  _perfsweep_unhandled() {
    [[ ! $_perfsweep_noted ]] || printf '\036unhandled\n' >>"${PERFSWEEP_TRIAL_DIR-}/failed" || :
    _perfsweep_noted=
  }

  # Standard error is dropped so that `set -x` shows none of this.
  _perfsweep_trap='{ _perfsweep_next "$LINENO" "${PIPESTATUS[@]-0}" "$_"; } 2>/dev/null'
  # An EXIT or ERR trap would keep `bash -c PROGRAM` from becoming the program, and so from passing signals on.
  if [[ ${BASH_EXECUTION_STRING-|} == *\|* && -w ${PERFSWEEP_TRIAL_DIR-} ]]; then
    trap "$_perfsweep_trap" EXIT RETURN
    trap '{ _perfsweep_unhandled "$_"; } 2>/dev/null' ERR
    set -T
    trap "$_perfsweep_trap" DEBUG
  fi
home/runs/killed/jobs/c1-b1-a1/1-a/exit: "0 28 \n"
home/runs/killed/jobs/c1-b1-a1/1-a/failed: "\x1Epipe 2158 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 59518\n"
home/runs/killed/jobs/c1-b1-a1/1-a/log: |
  no checkpoint yet
  took 2.01
home/runs/killed/jobs/c1-b1-a1/1-a/trial.sh: &id005 |
  #!/bin/bash
  export GPUS=32
  export TOOK=2
  export PERFSWEEP_VARIANT=a
  export PERFSWEEP_BLOCK=1
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b1-a1/1-a/workload.sh: &id003 |
  echo "$PERFSWEEP_VARIANT $PERFSWEEP_BLOCK" >>"$PLACE/ledger"
  ((PERFSWEEP_BLOCK != 2)) || until [ -e ../../c1-b3-a1/receipt ]; do sleep 0.1; done
  while [ -e "$PLACE/hold" ] && ((PERFSWEEP_BLOCK == 3)); do sleep 0.1; done
  { echo "no checkpoint yet"; false; } | cat
  srun --nodes=1 --ntasks=1 echo "took $TOOK.0$PERFSWEEP_BLOCK"
home/runs/killed/jobs/c1-b1-a1/2-b/bin/srun: *id001
home/runs/killed/jobs/c1-b1-a1/2-b/bin/watch.sh: *id002
home/runs/killed/jobs/c1-b1-a1/2-b/exit: "0 28 \n"
home/runs/killed/jobs/c1-b1-a1/2-b/failed: "\x1Epipe 3226 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 60132\n"
home/runs/killed/jobs/c1-b1-a1/2-b/log: |
  no checkpoint yet
  took 3.01
home/runs/killed/jobs/c1-b1-a1/2-b/trial.sh: &id006 |
  #!/bin/bash
  export GPUS=32
  export TOOK=3
  export PERFSWEEP_VARIANT=b
  export PERFSWEEP_BLOCK=1
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b1-a1/2-b/workload.sh: *id003
home/runs/killed/jobs/c1-b1-a1/job.sh: &id007 |
  #!/bin/bash
  #SBATCH --account=sandbox
  #SBATCH --partition=gpu
  #SBATCH --nodes=4
  #SBATCH --gres=gpu:8
  #SBATCH --time=00:11:00
  #SBATCH --job-name=killed.03ef76d5b4-c1-b1-a1
  #SBATCH --exclusive
  #SBATCH --mem=0
  #SBATCH --output=slurm-%j.out
  #SBATCH --open-mode=append
  #SBATCH --no-requeue

  token=03ef76d5b4-c1-b1-a1 sample_seconds=10 result_files=()
  cd @PLACE@/work/killed.03ef76d5b4/c1-b1-a1 || exit 1

  # Only the job that makes this link counts. A twin, sent after a reply was lost, leaves at once.
  if ! ln -sn "$SLURM_JOB_ID" claim 2>/dev/null; then
    claimant=$(readlink claim) || { echo "perfsweep: cannot write to $PWD" >&2; exit 1; }
    [ "$claimant" != "$SLURM_JOB_ID" ] || : >restarted
    exit 0
  fi
  if [ -e secrets ]; then
    . ./secrets
    rm -f secrets
  fi
  unset ${!SQUEUE_@} ${!SCANCEL_@} ${!SCONTROL_@}
  # With KILL, timeout ends itself too, so it does not wait for a program that is stuck in the driver.
  {
    SLURM_TIME_FORMAT=standard timeout -s KILL 20 scontrol --details show job "$SLURM_JOB_ID" >scontrol-start.txt
    ! type nvidia-smi >/dev/null ||
      timeout -s KILL 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader >gpus.txt
  } 2>/dev/null </dev/null

  # Puts in `left` the trial's processes that live, also those that left its process group, as torchrun's workers do.
  # They bear two marks. One is in the environment, which a process that renames itself overwrites, as Ray's do.
  # The other is a limit on the size of files, which is the trial's alone and far larger than any disk.
  list_trial() {
    local each state
    left=()
    for each in $(exec grep -lszE "^$mark\$|Max file size +$((size_mark * 1024)) " /proc/[0-9]*/{environ,limits}); do
      each=${each//[!0-9]/}
      kill -0 "$each" && state=$(<"/proc/$each/status") || continue
      [[ $state == Name:?slurmstepd* || $state == *State:?Z*Threads:?1$'\n'* ]] || left+=("$each")
    done 2>/dev/null
  }

  signal_trial() {
    list_trial
    kill "-$1" -- "-$pid" "${left[@]}" 2>/dev/null
  }

  # Ends the trial when it has run for $2 seconds, or its log has not grown for $3. 0 is no limit.
  watch_trial() {
    local folder=$1 limit=$2 silence=$3 began=$SECONDS heard=$SECONDS size=0 new reason=
    while [ -z "$reason" ]; do
      sleep 1
      new=$(wc -c <"$folder/log")
      [ "$new" = "$size" ] || size=$new heard=$SECONDS
      ((silence && SECONDS - heard > silence)) && reason=stalled
      ((limit && SECONDS - began > limit)) && reason=time_limit
    done
    echo "$reason" >"$folder/stopped"
    signal_trial TERM
    sleep 5
    signal_trial KILL
  }

  # Killing srun leaves its step running, and holding GPUs. So cancel the steps, and wait until Slurm has none.
  # After the job's last trial, Slurm sees to that itself.
  # Wait for the killed processes too: one may take seconds to give its GPU's memory back.
  clear_trial() {
    local listed steps pause=0.05 began=$SECONDS
    until
      signal_trial KILL
      listed=
      [ "$1" = last ] || listed=$(exec squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i)
      case $? in
        0 | 127) [ -z "$listed" ] || ! steps=$(grep -E "^$SLURM_JOB_ID\.[0-9]+$" <<<"$listed") ;;
        *) false ;;
      esac && ((!${#left[@]}))
    do
      [ -z "$steps" ] || scancel $steps
      ((SECONDS - began < 300)) || return 1
      sleep "$pause"
      steps= pause=1
    done
  }

  # Skips the trial in the folder $1, if perfsweep has left the mark $2 since the job was submitted.
  skip_trial() {
    [ -e "../$2" ] && : >"$1/log" && echo "0 0 dropped" >"$1/exit"
  }

  # Runs sample.sh on each of the job's nodes. A step with --overlap takes nothing from the trial's own steps.
  sample_gpus() {
    ((${SLURM_JOB_NUM_NODES:-1} > 1)) || exec bash sample.sh "$sample_seconds"
    exec srun --overlap --mem=0 --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
      --job-name=perfsweep --export=ALL bash sample.sh "$sample_seconds"
  }

  # Notes the sizes of the result files, and of others that may have been meant.
  note_sizes() (
    cd "$1" || exit
    for each in "${result_files[@]}" *.{json,jsonl,csv}; do
      [ ! -f "$each" ] || [ ! -r "$each" ] || stat --dereference --format='%s %n' -- "$each"
    done | head -n 100 >.sizes
  ) 2>/dev/null

  # $1 is the trial's folder, $2 and $3 are as for watch_trial, and $4 is `last` for the job's last trial.
  run_trial() {
    local folder=$1 status watcher sampler= cleared=yes stopped= began=${EPOCHREALTIME:-${SECONDS}000000} ended
    mark=PERFSWEEP_TRIAL=$token/$folder
    size_mark=$((2 ** 50 + $$ * 2 ** 15 + RANDOM))
    set -m
    (
      [ "$size_limit" != unlimited ] || ulimit -S -f "$size_mark"
      cd "$folder" && export "$mark" && exec bash trial.sh
    ) >"$folder/log" 2>&1 </dev/null &
    pid=$!
    watch_trial "$@" &
    watcher=$!
    if ((sample_seconds)) && type nvidia-smi >/dev/null 2>&1; then
      sample_gpus >"$folder/gpu-samples.txt" 2>/dev/null </dev/null &
      sampler=$!
    fi
    set +m
    trap 'signal_trial KILL; kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; exit 143' TERM
    wait "$pid"
    status=$? ended=${EPOCHREALTIME:-${SECONDS}000000}
    [ ! -e "$folder/failed" ] ||
      printf '\036trial %s\n' $((10#${ended//[!0-9]/} - 10#${began//[!0-9]/})) >>"$folder/failed"
    { kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; wait "$watcher" $sampler; } 2>/dev/null
    clear_trial "$4" || cleared=
    ((!${#result_files[@]})) || note_sizes "$folder"
    [ ! -e "$folder/stopped" ] || read -r stopped <"$folder/stopped"
    # The log's size lets the collector tell a whole log from one that a shared filesystem is still delivering.
    # The record counts only with its final line break, so half of one is never read as whole.
    echo "$status $(exec wc -c <"$folder/log") $stopped" >"$folder/exit"
    if [ -z "$cleared" ]; then
      echo "perfsweep: the steps or processes of $folder would not end, so no later trial could be trusted" >&2
      exit 1
    fi
  }

  size_limit=$(ulimit -S -f)

  skip_trial 1-a dropped-c1-v1 || run_trial 1-a 300 1800
  skip_trial 2-b dropped-c1-v2 || run_trial 2-b 300 1800 last
  : >done
home/runs/killed/jobs/c1-b1-a1/sample.sh: &id004 |
  #!/bin/bash
  # Prints each GPU's memory and heat every $1 seconds, until it is ended. The first samples come sooner, while the
  # workload is still starting. Drivers from 535 on call these fields clocks_event_reasons, and still take the old name.
  type nvidia-smi >/dev/null 2>&1 || exit 0
  every=$1 pause=1
  for name in clocks_throttle_reasons clocks_event_reasons ""; do
    fields=index,memory.used,temperature.gpu${name:+,$name.hw_thermal_slowdown,$name.sw_thermal_slowdown}
    # With KILL, timeout does not wait for a program that is stuck in the driver. Such a node is not asked again.
    while sleep "$pause" && rows=$(timeout -s KILL 20 nvidia-smi --query-gpu="$fields" --format=csv,noheader,nounits) ||
      { (($? < 124)) || exit 0; false; }; do
      start="${SLURMD_NODENAME:-$HOSTNAME}|$CUDA_VISIBLE_DEVICES|"
      printf '%s\n' "$start${rows//$'\n'/$'\n'$start}"
      pause=$((2 * pause < every ? 2 * pause : every))
    done
  done 2>/dev/null
home/runs/killed/jobs/c1-b1-a1/scontrol-end.txt: &id008 "JobId=900053 JobName=killed.03ef76d5b4-c1-b1-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901707 Nice=0 Account=@USER@ QOS=normal\n   JobState=COMPLETED Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:13 EligibleTime=2025-01-15T09:31:13\n   AccrueTime=2025-01-15T09:31:13\n   StartTime=2025-01-15T09:31:14 EndTime=2025-01-15T09:31:14 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:14 Scheduler=Backfill\n   Partition=gpu AllocNode:Sid=localhost:1177\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n[1-4]\n   BatchHost=n1\n   NumNodes=4 NumCPUs=64 NumTasks=4 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=64,mem=250G,node=4,billing=64,gres/gpu=32\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:32\n     Nodes=n[1-4] CPU_IDs=0-15 Mem=64000 GRES=\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1/job.sh\n   WorkDir=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1\n   StdErr=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1/slurm-900053.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1/slurm-900053.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n"
home/runs/killed/jobs/c1-b1-a1/scontrol-start.txt: &id009 "JobId=900053 JobName=killed.03ef76d5b4-c1-b1-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901707 Nice=0 Account=@USER@ QOS=normal\n   JobState=RUNNING Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:13 EligibleTime=2025-01-15T09:31:13\n   AccrueTime=2025-01-15T09:31:13\n   StartTime=2025-01-15T09:31:14 EndTime=2025-01-15T09:42:14 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:14 Scheduler=Backfill\n   Partition=gpu AllocNode:Sid=localhost:1177\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n[1-4]\n   BatchHost=n1\n   NumNodes=4 NumCPUs=64 NumTasks=4 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=64,mem=250G,node=4,billing=64,gres/gpu=32\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:32\n     Nodes=n[1-4] CPU_IDs=0-15 Mem=64000 GRES=gpu:8(IDX:0-7)\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1/job.sh\n   WorkDir=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1\n   StdErr=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1/slurm-900053.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/killed.03ef76d5b4/c1-b1-a1/slurm-900053.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n\n"
home/runs/killed/jobs/c1-b1-a1/slurm-900053.out: ''
home/runs/killed/jobs/c1-b2-a1/1-b/bin/srun: *id001
home/runs/killed/jobs/c1-b2-a1/1-b/bin/watch.sh: *id002
home/runs/killed/jobs/c1-b2-a1/1-b/trial.sh: &id010 |
  #!/bin/bash
  export GPUS=32
  export TOOK=3
  export PERFSWEEP_VARIANT=b
  export PERFSWEEP_BLOCK=2
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b2-a1/1-b/workload.sh: *id003
home/runs/killed/jobs/c1-b2-a1/2-a/bin/srun: *id001
home/runs/killed/jobs/c1-b2-a1/2-a/bin/watch.sh: *id002
home/runs/killed/jobs/c1-b2-a1/2-a/trial.sh: &id011 |
  #!/bin/bash
  export GPUS=32
  export TOOK=2
  export PERFSWEEP_VARIANT=a
  export PERFSWEEP_BLOCK=2
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b2-a1/2-a/workload.sh: *id003
home/runs/killed/jobs/c1-b2-a1/job.sh: &id012 |
  #!/bin/bash
  #SBATCH --account=sandbox
  #SBATCH --partition=gpu
  #SBATCH --nodes=4
  #SBATCH --gres=gpu:8
  #SBATCH --time=00:11:00
  #SBATCH --job-name=killed.03ef76d5b4-c1-b2-a1
  #SBATCH --exclusive
  #SBATCH --mem=0
  #SBATCH --output=slurm-%j.out
  #SBATCH --open-mode=append
  #SBATCH --no-requeue

  token=03ef76d5b4-c1-b2-a1 sample_seconds=10 result_files=()
  cd @PLACE@/work/killed.03ef76d5b4/c1-b2-a1 || exit 1

  # Only the job that makes this link counts. A twin, sent after a reply was lost, leaves at once.
  if ! ln -sn "$SLURM_JOB_ID" claim 2>/dev/null; then
    claimant=$(readlink claim) || { echo "perfsweep: cannot write to $PWD" >&2; exit 1; }
    [ "$claimant" != "$SLURM_JOB_ID" ] || : >restarted
    exit 0
  fi
  if [ -e secrets ]; then
    . ./secrets
    rm -f secrets
  fi
  unset ${!SQUEUE_@} ${!SCANCEL_@} ${!SCONTROL_@}
  # With KILL, timeout ends itself too, so it does not wait for a program that is stuck in the driver.
  {
    SLURM_TIME_FORMAT=standard timeout -s KILL 20 scontrol --details show job "$SLURM_JOB_ID" >scontrol-start.txt
    ! type nvidia-smi >/dev/null ||
      timeout -s KILL 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader >gpus.txt
  } 2>/dev/null </dev/null

  # Puts in `left` the trial's processes that live, also those that left its process group, as torchrun's workers do.
  # They bear two marks. One is in the environment, which a process that renames itself overwrites, as Ray's do.
  # The other is a limit on the size of files, which is the trial's alone and far larger than any disk.
  list_trial() {
    local each state
    left=()
    for each in $(exec grep -lszE "^$mark\$|Max file size +$((size_mark * 1024)) " /proc/[0-9]*/{environ,limits}); do
      each=${each//[!0-9]/}
      kill -0 "$each" && state=$(<"/proc/$each/status") || continue
      [[ $state == Name:?slurmstepd* || $state == *State:?Z*Threads:?1$'\n'* ]] || left+=("$each")
    done 2>/dev/null
  }

  signal_trial() {
    list_trial
    kill "-$1" -- "-$pid" "${left[@]}" 2>/dev/null
  }

  # Ends the trial when it has run for $2 seconds, or its log has not grown for $3. 0 is no limit.
  watch_trial() {
    local folder=$1 limit=$2 silence=$3 began=$SECONDS heard=$SECONDS size=0 new reason=
    while [ -z "$reason" ]; do
      sleep 1
      new=$(wc -c <"$folder/log")
      [ "$new" = "$size" ] || size=$new heard=$SECONDS
      ((silence && SECONDS - heard > silence)) && reason=stalled
      ((limit && SECONDS - began > limit)) && reason=time_limit
    done
    echo "$reason" >"$folder/stopped"
    signal_trial TERM
    sleep 5
    signal_trial KILL
  }

  # Killing srun leaves its step running, and holding GPUs. So cancel the steps, and wait until Slurm has none.
  # After the job's last trial, Slurm sees to that itself.
  # Wait for the killed processes too: one may take seconds to give its GPU's memory back.
  clear_trial() {
    local listed steps pause=0.05 began=$SECONDS
    until
      signal_trial KILL
      listed=
      [ "$1" = last ] || listed=$(exec squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i)
      case $? in
        0 | 127) [ -z "$listed" ] || ! steps=$(grep -E "^$SLURM_JOB_ID\.[0-9]+$" <<<"$listed") ;;
        *) false ;;
      esac && ((!${#left[@]}))
    do
      [ -z "$steps" ] || scancel $steps
      ((SECONDS - began < 300)) || return 1
      sleep "$pause"
      steps= pause=1
    done
  }

  # Skips the trial in the folder $1, if perfsweep has left the mark $2 since the job was submitted.
  skip_trial() {
    [ -e "../$2" ] && : >"$1/log" && echo "0 0 dropped" >"$1/exit"
  }

  # Runs sample.sh on each of the job's nodes. A step with --overlap takes nothing from the trial's own steps.
  sample_gpus() {
    ((${SLURM_JOB_NUM_NODES:-1} > 1)) || exec bash sample.sh "$sample_seconds"
    exec srun --overlap --mem=0 --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
      --job-name=perfsweep --export=ALL bash sample.sh "$sample_seconds"
  }

  # Notes the sizes of the result files, and of others that may have been meant.
  note_sizes() (
    cd "$1" || exit
    for each in "${result_files[@]}" *.{json,jsonl,csv}; do
      [ ! -f "$each" ] || [ ! -r "$each" ] || stat --dereference --format='%s %n' -- "$each"
    done | head -n 100 >.sizes
  ) 2>/dev/null

  # $1 is the trial's folder, $2 and $3 are as for watch_trial, and $4 is `last` for the job's last trial.
  run_trial() {
    local folder=$1 status watcher sampler= cleared=yes stopped= began=${EPOCHREALTIME:-${SECONDS}000000} ended
    mark=PERFSWEEP_TRIAL=$token/$folder
    size_mark=$((2 ** 50 + $$ * 2 ** 15 + RANDOM))
    set -m
    (
      [ "$size_limit" != unlimited ] || ulimit -S -f "$size_mark"
      cd "$folder" && export "$mark" && exec bash trial.sh
    ) >"$folder/log" 2>&1 </dev/null &
    pid=$!
    watch_trial "$@" &
    watcher=$!
    if ((sample_seconds)) && type nvidia-smi >/dev/null 2>&1; then
      sample_gpus >"$folder/gpu-samples.txt" 2>/dev/null </dev/null &
      sampler=$!
    fi
    set +m
    trap 'signal_trial KILL; kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; exit 143' TERM
    wait "$pid"
    status=$? ended=${EPOCHREALTIME:-${SECONDS}000000}
    [ ! -e "$folder/failed" ] ||
      printf '\036trial %s\n' $((10#${ended//[!0-9]/} - 10#${began//[!0-9]/})) >>"$folder/failed"
    { kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; wait "$watcher" $sampler; } 2>/dev/null
    clear_trial "$4" || cleared=
    ((!${#result_files[@]})) || note_sizes "$folder"
    [ ! -e "$folder/stopped" ] || read -r stopped <"$folder/stopped"
    # The log's size lets the collector tell a whole log from one that a shared filesystem is still delivering.
    # The record counts only with its final line break, so half of one is never read as whole.
    echo "$status $(exec wc -c <"$folder/log") $stopped" >"$folder/exit"
    if [ -z "$cleared" ]; then
      echo "perfsweep: the steps or processes of $folder would not end, so no later trial could be trusted" >&2
      exit 1
    fi
  }

  size_limit=$(ulimit -S -f)

  skip_trial 1-b dropped-c1-v2 || run_trial 1-b 300 1800
  skip_trial 2-a dropped-c1-v1 || run_trial 2-a 300 1800 last
  : >done
home/runs/killed/jobs/c1-b2-a1/sample.sh: *id004
home/runs/killed/jobs/c1-b3-a1/1-a/bin/srun: *id001
home/runs/killed/jobs/c1-b3-a1/1-a/bin/watch.sh: *id002
home/runs/killed/jobs/c1-b3-a1/1-a/trial.sh: &id013 |
  #!/bin/bash
  export GPUS=32
  export TOOK=2
  export PERFSWEEP_VARIANT=a
  export PERFSWEEP_BLOCK=3
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b3-a1/1-a/workload.sh: *id003
home/runs/killed/jobs/c1-b3-a1/2-b/bin/srun: *id001
home/runs/killed/jobs/c1-b3-a1/2-b/bin/watch.sh: *id002
home/runs/killed/jobs/c1-b3-a1/2-b/trial.sh: &id014 |
  #!/bin/bash
  export GPUS=32
  export TOOK=3
  export PERFSWEEP_VARIANT=b
  export PERFSWEEP_BLOCK=3
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b3-a1/2-b/workload.sh: *id003
home/runs/killed/jobs/c1-b3-a1/job.sh: &id015 |
  #!/bin/bash
  #SBATCH --account=sandbox
  #SBATCH --partition=gpu
  #SBATCH --nodes=4
  #SBATCH --gres=gpu:8
  #SBATCH --time=00:11:00
  #SBATCH --job-name=killed.03ef76d5b4-c1-b3-a1
  #SBATCH --exclusive
  #SBATCH --mem=0
  #SBATCH --output=slurm-%j.out
  #SBATCH --open-mode=append
  #SBATCH --no-requeue

  token=03ef76d5b4-c1-b3-a1 sample_seconds=10 result_files=()
  cd @PLACE@/work/killed.03ef76d5b4/c1-b3-a1 || exit 1

  # Only the job that makes this link counts. A twin, sent after a reply was lost, leaves at once.
  if ! ln -sn "$SLURM_JOB_ID" claim 2>/dev/null; then
    claimant=$(readlink claim) || { echo "perfsweep: cannot write to $PWD" >&2; exit 1; }
    [ "$claimant" != "$SLURM_JOB_ID" ] || : >restarted
    exit 0
  fi
  if [ -e secrets ]; then
    . ./secrets
    rm -f secrets
  fi
  unset ${!SQUEUE_@} ${!SCANCEL_@} ${!SCONTROL_@}
  # With KILL, timeout ends itself too, so it does not wait for a program that is stuck in the driver.
  {
    SLURM_TIME_FORMAT=standard timeout -s KILL 20 scontrol --details show job "$SLURM_JOB_ID" >scontrol-start.txt
    ! type nvidia-smi >/dev/null ||
      timeout -s KILL 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader >gpus.txt
  } 2>/dev/null </dev/null

  # Puts in `left` the trial's processes that live, also those that left its process group, as torchrun's workers do.
  # They bear two marks. One is in the environment, which a process that renames itself overwrites, as Ray's do.
  # The other is a limit on the size of files, which is the trial's alone and far larger than any disk.
  list_trial() {
    local each state
    left=()
    for each in $(exec grep -lszE "^$mark\$|Max file size +$((size_mark * 1024)) " /proc/[0-9]*/{environ,limits}); do
      each=${each//[!0-9]/}
      kill -0 "$each" && state=$(<"/proc/$each/status") || continue
      [[ $state == Name:?slurmstepd* || $state == *State:?Z*Threads:?1$'\n'* ]] || left+=("$each")
    done 2>/dev/null
  }

  signal_trial() {
    list_trial
    kill "-$1" -- "-$pid" "${left[@]}" 2>/dev/null
  }

  # Ends the trial when it has run for $2 seconds, or its log has not grown for $3. 0 is no limit.
  watch_trial() {
    local folder=$1 limit=$2 silence=$3 began=$SECONDS heard=$SECONDS size=0 new reason=
    while [ -z "$reason" ]; do
      sleep 1
      new=$(wc -c <"$folder/log")
      [ "$new" = "$size" ] || size=$new heard=$SECONDS
      ((silence && SECONDS - heard > silence)) && reason=stalled
      ((limit && SECONDS - began > limit)) && reason=time_limit
    done
    echo "$reason" >"$folder/stopped"
    signal_trial TERM
    sleep 5
    signal_trial KILL
  }

  # Killing srun leaves its step running, and holding GPUs. So cancel the steps, and wait until Slurm has none.
  # After the job's last trial, Slurm sees to that itself.
  # Wait for the killed processes too: one may take seconds to give its GPU's memory back.
  clear_trial() {
    local listed steps pause=0.05 began=$SECONDS
    until
      signal_trial KILL
      listed=
      [ "$1" = last ] || listed=$(exec squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i)
      case $? in
        0 | 127) [ -z "$listed" ] || ! steps=$(grep -E "^$SLURM_JOB_ID\.[0-9]+$" <<<"$listed") ;;
        *) false ;;
      esac && ((!${#left[@]}))
    do
      [ -z "$steps" ] || scancel $steps
      ((SECONDS - began < 300)) || return 1
      sleep "$pause"
      steps= pause=1
    done
  }

  # Skips the trial in the folder $1, if perfsweep has left the mark $2 since the job was submitted.
  skip_trial() {
    [ -e "../$2" ] && : >"$1/log" && echo "0 0 dropped" >"$1/exit"
  }

  # Runs sample.sh on each of the job's nodes. A step with --overlap takes nothing from the trial's own steps.
  sample_gpus() {
    ((${SLURM_JOB_NUM_NODES:-1} > 1)) || exec bash sample.sh "$sample_seconds"
    exec srun --overlap --mem=0 --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
      --job-name=perfsweep --export=ALL bash sample.sh "$sample_seconds"
  }

  # Notes the sizes of the result files, and of others that may have been meant.
  note_sizes() (
    cd "$1" || exit
    for each in "${result_files[@]}" *.{json,jsonl,csv}; do
      [ ! -f "$each" ] || [ ! -r "$each" ] || stat --dereference --format='%s %n' -- "$each"
    done | head -n 100 >.sizes
  ) 2>/dev/null

  # $1 is the trial's folder, $2 and $3 are as for watch_trial, and $4 is `last` for the job's last trial.
  run_trial() {
    local folder=$1 status watcher sampler= cleared=yes stopped= began=${EPOCHREALTIME:-${SECONDS}000000} ended
    mark=PERFSWEEP_TRIAL=$token/$folder
    size_mark=$((2 ** 50 + $$ * 2 ** 15 + RANDOM))
    set -m
    (
      [ "$size_limit" != unlimited ] || ulimit -S -f "$size_mark"
      cd "$folder" && export "$mark" && exec bash trial.sh
    ) >"$folder/log" 2>&1 </dev/null &
    pid=$!
    watch_trial "$@" &
    watcher=$!
    if ((sample_seconds)) && type nvidia-smi >/dev/null 2>&1; then
      sample_gpus >"$folder/gpu-samples.txt" 2>/dev/null </dev/null &
      sampler=$!
    fi
    set +m
    trap 'signal_trial KILL; kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; exit 143' TERM
    wait "$pid"
    status=$? ended=${EPOCHREALTIME:-${SECONDS}000000}
    [ ! -e "$folder/failed" ] ||
      printf '\036trial %s\n' $((10#${ended//[!0-9]/} - 10#${began//[!0-9]/})) >>"$folder/failed"
    { kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; wait "$watcher" $sampler; } 2>/dev/null
    clear_trial "$4" || cleared=
    ((!${#result_files[@]})) || note_sizes "$folder"
    [ ! -e "$folder/stopped" ] || read -r stopped <"$folder/stopped"
    # The log's size lets the collector tell a whole log from one that a shared filesystem is still delivering.
    # The record counts only with its final line break, so half of one is never read as whole.
    echo "$status $(exec wc -c <"$folder/log") $stopped" >"$folder/exit"
    if [ -z "$cleared" ]; then
      echo "perfsweep: the steps or processes of $folder would not end, so no later trial could be trusted" >&2
      exit 1
    fi
  }

  size_limit=$(ulimit -S -f)

  skip_trial 1-a dropped-c1-v1 || run_trial 1-a 300 1800
  skip_trial 2-b dropped-c1-v2 || run_trial 2-b 300 1800 last
  : >done
home/runs/killed/jobs/c1-b3-a1/sample.sh: *id004
home/runs/killed/jobs/c1-b4-a1/1-b/bin/srun: *id001
home/runs/killed/jobs/c1-b4-a1/1-b/bin/watch.sh: *id002
home/runs/killed/jobs/c1-b4-a1/1-b/trial.sh: &id016 |
  #!/bin/bash
  export GPUS=32
  export TOOK=3
  export PERFSWEEP_VARIANT=b
  export PERFSWEEP_BLOCK=4
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b4-a1/1-b/workload.sh: *id003
home/runs/killed/jobs/c1-b4-a1/2-a/bin/srun: *id001
home/runs/killed/jobs/c1-b4-a1/2-a/bin/watch.sh: *id002
home/runs/killed/jobs/c1-b4-a1/2-a/trial.sh: &id017 |
  #!/bin/bash
  export GPUS=32
  export TOOK=2
  export PERFSWEEP_VARIANT=a
  export PERFSWEEP_BLOCK=4
  export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
  # sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
  export SLURM_EXPORT_ENV=ALL
  unset SRUN_EXPORT_ENV
  chmod +x bin/srun
  export PATH=$PWD/bin:$PATH
  PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh
home/runs/killed/jobs/c1-b4-a1/2-a/workload.sh: *id003
home/runs/killed/jobs/c1-b4-a1/job.sh: &id018 |
  #!/bin/bash
  #SBATCH --account=sandbox
  #SBATCH --partition=gpu
  #SBATCH --nodes=4
  #SBATCH --gres=gpu:8
  #SBATCH --time=00:11:00
  #SBATCH --job-name=killed.03ef76d5b4-c1-b4-a1
  #SBATCH --exclusive
  #SBATCH --mem=0
  #SBATCH --output=slurm-%j.out
  #SBATCH --open-mode=append
  #SBATCH --no-requeue

  token=03ef76d5b4-c1-b4-a1 sample_seconds=10 result_files=()
  cd @PLACE@/work/killed.03ef76d5b4/c1-b4-a1 || exit 1

  # Only the job that makes this link counts. A twin, sent after a reply was lost, leaves at once.
  if ! ln -sn "$SLURM_JOB_ID" claim 2>/dev/null; then
    claimant=$(readlink claim) || { echo "perfsweep: cannot write to $PWD" >&2; exit 1; }
    [ "$claimant" != "$SLURM_JOB_ID" ] || : >restarted
    exit 0
  fi
  if [ -e secrets ]; then
    . ./secrets
    rm -f secrets
  fi
  unset ${!SQUEUE_@} ${!SCANCEL_@} ${!SCONTROL_@}
  # With KILL, timeout ends itself too, so it does not wait for a program that is stuck in the driver.
  {
    SLURM_TIME_FORMAT=standard timeout -s KILL 20 scontrol --details show job "$SLURM_JOB_ID" >scontrol-start.txt
    ! type nvidia-smi >/dev/null ||
      timeout -s KILL 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader >gpus.txt
  } 2>/dev/null </dev/null

  # Puts in `left` the trial's processes that live, also those that left its process group, as torchrun's workers do.
  # They bear two marks. One is in the environment, which a process that renames itself overwrites, as Ray's do.
  # The other is a limit on the size of files, which is the trial's alone and far larger than any disk.
  list_trial() {
    local each state
    left=()
    for each in $(exec grep -lszE "^$mark\$|Max file size +$((size_mark * 1024)) " /proc/[0-9]*/{environ,limits}); do
      each=${each//[!0-9]/}
      kill -0 "$each" && state=$(<"/proc/$each/status") || continue
      [[ $state == Name:?slurmstepd* || $state == *State:?Z*Threads:?1$'\n'* ]] || left+=("$each")
    done 2>/dev/null
  }

  signal_trial() {
    list_trial
    kill "-$1" -- "-$pid" "${left[@]}" 2>/dev/null
  }

  # Ends the trial when it has run for $2 seconds, or its log has not grown for $3. 0 is no limit.
  watch_trial() {
    local folder=$1 limit=$2 silence=$3 began=$SECONDS heard=$SECONDS size=0 new reason=
    while [ -z "$reason" ]; do
      sleep 1
      new=$(wc -c <"$folder/log")
      [ "$new" = "$size" ] || size=$new heard=$SECONDS
      ((silence && SECONDS - heard > silence)) && reason=stalled
      ((limit && SECONDS - began > limit)) && reason=time_limit
    done
    echo "$reason" >"$folder/stopped"
    signal_trial TERM
    sleep 5
    signal_trial KILL
  }

  # Killing srun leaves its step running, and holding GPUs. So cancel the steps, and wait until Slurm has none.
  # After the job's last trial, Slurm sees to that itself.
  # Wait for the killed processes too: one may take seconds to give its GPU's memory back.
  clear_trial() {
    local listed steps pause=0.05 began=$SECONDS
    until
      signal_trial KILL
      listed=
      [ "$1" = last ] || listed=$(exec squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i)
      case $? in
        0 | 127) [ -z "$listed" ] || ! steps=$(grep -E "^$SLURM_JOB_ID\.[0-9]+$" <<<"$listed") ;;
        *) false ;;
      esac && ((!${#left[@]}))
    do
      [ -z "$steps" ] || scancel $steps
      ((SECONDS - began < 300)) || return 1
      sleep "$pause"
      steps= pause=1
    done
  }

  # Skips the trial in the folder $1, if perfsweep has left the mark $2 since the job was submitted.
  skip_trial() {
    [ -e "../$2" ] && : >"$1/log" && echo "0 0 dropped" >"$1/exit"
  }

  # Runs sample.sh on each of the job's nodes. A step with --overlap takes nothing from the trial's own steps.
  sample_gpus() {
    ((${SLURM_JOB_NUM_NODES:-1} > 1)) || exec bash sample.sh "$sample_seconds"
    exec srun --overlap --mem=0 --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
      --job-name=perfsweep --export=ALL bash sample.sh "$sample_seconds"
  }

  # Notes the sizes of the result files, and of others that may have been meant.
  note_sizes() (
    cd "$1" || exit
    for each in "${result_files[@]}" *.{json,jsonl,csv}; do
      [ ! -f "$each" ] || [ ! -r "$each" ] || stat --dereference --format='%s %n' -- "$each"
    done | head -n 100 >.sizes
  ) 2>/dev/null

  # $1 is the trial's folder, $2 and $3 are as for watch_trial, and $4 is `last` for the job's last trial.
  run_trial() {
    local folder=$1 status watcher sampler= cleared=yes stopped= began=${EPOCHREALTIME:-${SECONDS}000000} ended
    mark=PERFSWEEP_TRIAL=$token/$folder
    size_mark=$((2 ** 50 + $$ * 2 ** 15 + RANDOM))
    set -m
    (
      [ "$size_limit" != unlimited ] || ulimit -S -f "$size_mark"
      cd "$folder" && export "$mark" && exec bash trial.sh
    ) >"$folder/log" 2>&1 </dev/null &
    pid=$!
    watch_trial "$@" &
    watcher=$!
    if ((sample_seconds)) && type nvidia-smi >/dev/null 2>&1; then
      sample_gpus >"$folder/gpu-samples.txt" 2>/dev/null </dev/null &
      sampler=$!
    fi
    set +m
    trap 'signal_trial KILL; kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; exit 143' TERM
    wait "$pid"
    status=$? ended=${EPOCHREALTIME:-${SECONDS}000000}
    [ ! -e "$folder/failed" ] ||
      printf '\036trial %s\n' $((10#${ended//[!0-9]/} - 10#${began//[!0-9]/})) >>"$folder/failed"
    { kill -KILL -- "-$watcher" ${sampler:+"-$sampler"}; wait "$watcher" $sampler; } 2>/dev/null
    clear_trial "$4" || cleared=
    ((!${#result_files[@]})) || note_sizes "$folder"
    [ ! -e "$folder/stopped" ] || read -r stopped <"$folder/stopped"
    # The log's size lets the collector tell a whole log from one that a shared filesystem is still delivering.
    # The record counts only with its final line break, so half of one is never read as whole.
    echo "$status $(exec wc -c <"$folder/log") $stopped" >"$folder/exit"
    if [ -z "$cleared" ]; then
      echo "perfsweep: the steps or processes of $folder would not end, so no later trial could be trusted" >&2
      exit 1
    fi
  }

  size_limit=$(ulimit -S -f)

  skip_trial 1-b dropped-c1-v2 || run_trial 1-b 300 1800
  skip_trial 2-a dropped-c1-v1 || run_trial 2-a 300 1800 last
  : >done
home/runs/killed/jobs/c1-b4-a1/sample.sh: *id004
home/runs/killed/resolved.yaml: |
  sweep:
    name: killed
    cluster: cluster.yaml
    workload:
      launcher: script
      script: 'echo "$PERFSWEEP_VARIANT $PERFSWEEP_BLOCK" >>"$PLACE/ledger"

        ((PERFSWEEP_BLOCK != 2)) || until [ -e ../../c1-b3-a1/receipt ]; do sleep 0.1;
        done

        while [ -e "$PLACE/hold" ] && ((PERFSWEEP_BLOCK == 3)); do sleep 0.1; done

        { echo "no checkpoint yet"; false; } | cat

        srun --nodes=1 --ntasks=1 echo "took $TOOK.0$PERFSWEEP_BLOCK"

        '
      image: null
      mounts: []
      repo: null
      prepare: null
    params:
      gpus: '32'
    matrix:
      exclude: []
      include: []
    variants:
      a:
        took: '2'
      b:
        took: '3'
    baseline: null
    only: []
    only_cases: []
    search: null
    aa: false
    slurm:
      time: '5:00'
    repeats:
      min: 5
      max: 5
    pairing: same-nodes
    longest_job: 14400
    margin: 1.0
    budget_gpu_hours: null
    infeasible: []
    secrets: []
    measure:
      format: auto
      metric: null
      pattern: took (\S+)
      better: lower
      unit: null
      statistic: median
      warmup: null
      steps: null
      file: null
      key: null
      by: null
    metrics: {}
    reference: null
    artifacts: []
    profile:
      regressions: false
      tool: null
      steps: null
      params: {}
    sample_gpus: 10
    retries: 2
    stall_after: 1800
    queue_deadline: 0
    confirm_wait: 21600
    pair_wait: 900
  cluster:
    host: 127.0.0.1
    workdir: @PLACE@/work
    gpus_per_node: 8
    gpu_type: h100
    slurm:
      account: sandbox
      partition: gpu
    params: {}
    setup: export PLACE=@PLACE@ PATH=@PLACE@/bin:$PATH
    transport: paramiko
    user: @USER@
    port: @PORT@
    key_file: @SANDBOX@/ssh/id
    known_hosts: @SANDBOX@/ssh/known_hosts
    jump: null
    ssh_config: none
    request_gpus: true
    max_time: null
    poll_seconds: 0.3
    max_queued: 2
    command_timeout: 120
    outage_wait: 1800
    file_wait: 120
    name: frozen
  set: {}
  cases:
  - case: ''
    variants:
      a:
        gpus: '32'
        took: '2'
      b:
        gpus: '32'
        took: '3'
home/runs/pretrain_llama3.1_8b-4711-20250110020000/jobs/c1-b1-a1/1-imported/log: |
  iteration 1/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 2/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 3/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 4/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 5/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 6/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 7/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 8/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 9/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 10/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 11/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 12/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 13/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 14/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 15/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 16/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 17/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 18/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 19/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 20/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 21/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 22/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 23/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 24/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 25/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 26/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 27/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 28/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 29/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 30/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 31/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 32/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 33/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 34/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 35/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 36/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 37/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 38/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 39/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 40/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 41/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 42/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 43/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 44/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 45/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 46/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 47/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
  iteration 48/50 | elapsed time per iteration (ms): 250 | lm loss: 2.0 |
  iteration 49/50 | elapsed time per iteration (ms): 251 | lm loss: 2.0 |
  iteration 50/50 | elapsed time per iteration (ms): 252 | lm loss: 2.0 |
home/runs/search/jobs/c1-b1-v1-a1/1-tp-1-chunks-1/exit: "0 11 \n"
home/runs/search/jobs/c1-b1-v1-a1/1-tp-1-chunks-1/log: |
  took 19.01
home/runs/search/jobs/c1-b1-v2-a1/1-tp-1-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b1-v2-a1/1-tp-1-chunks-2/log: |
  took 16.01
home/runs/search/jobs/c1-b1-v5-a1/1-tp-2-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b1-v5-a1/1-tp-2-chunks-2/log: |
  took 18.02
home/runs/search/jobs/c1-b2-v3-a1/1-tp-1-chunks-4/exit: "1 44 \n"
home/runs/search/jobs/c1-b2-v3-a1/1-tp-1-chunks-4/log: |
  torch.OutOfMemoryError: CUDA out of memory.
home/runs/search/jobs/c1-b2-v6-a1/1-tp-2-chunks-4/exit: "0 11 \n"
home/runs/search/jobs/c1-b2-v6-a1/1-tp-2-chunks-4/log: |
  took 12.04
home/runs/search/jobs/c1-b3-a1/1-tp-1-chunks-1/exit: "0 11 \n"
home/runs/search/jobs/c1-b3-a1/1-tp-1-chunks-1/log: |
  took 19.03
home/runs/search/jobs/c1-b3-a1/2-tp-1-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b3-a1/2-tp-1-chunks-2/log: |
  took 16.03
home/runs/search/jobs/c1-b3-a1/3-tp-2-chunks-4/exit: "0 11 \n"
home/runs/search/jobs/c1-b3-a1/3-tp-2-chunks-4/log: |
  took 12.01
home/runs/search/jobs/c1-b3-a1/4-tp-2-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b3-a1/4-tp-2-chunks-2/log: |
  took 18.01
home/runs/search/jobs/c1-b4-a1/1-tp-1-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b4-a1/1-tp-1-chunks-2/log: |
  took 16.04
home/runs/search/jobs/c1-b4-a1/2-tp-2-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b4-a1/2-tp-2-chunks-2/log: |
  took 18.03
home/runs/search/jobs/c1-b4-a1/3-tp-1-chunks-1/exit: "0 11 \n"
home/runs/search/jobs/c1-b4-a1/3-tp-1-chunks-1/log: |
  took 19.04
home/runs/search/jobs/c1-b4-a1/4-tp-2-chunks-4/exit: "0 11 \n"
home/runs/search/jobs/c1-b4-a1/4-tp-2-chunks-4/log: |
  took 12.03
home/runs/search/jobs/c1-b5-a1/1-tp-2-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b5-a1/1-tp-2-chunks-2/log: |
  took 18.00
home/runs/search/jobs/c1-b5-a1/2-tp-2-chunks-4/exit: "0 11 \n"
home/runs/search/jobs/c1-b5-a1/2-tp-2-chunks-4/log: |
  took 12.00
home/runs/search/jobs/c1-b5-a1/3-tp-1-chunks-2/exit: "0 11 \n"
home/runs/search/jobs/c1-b5-a1/3-tp-1-chunks-2/log: |
  took 16.00
home/runs/search/jobs/c1-b5-a1/4-tp-1-chunks-1/exit: "0 11 \n"
home/runs/search/jobs/c1-b5-a1/4-tp-1-chunks-1/log: |
  took 19.00
work/killed.03ef76d5b4/c1-b1-a1/1-a/bin/srun:
  program: *id001
work/killed.03ef76d5b4/c1-b1-a1/1-a/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b1-a1/1-a/exit: "0 28 \n"
work/killed.03ef76d5b4/c1-b1-a1/1-a/failed: "\x1Epipe 2158 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 59518\n"
work/killed.03ef76d5b4/c1-b1-a1/1-a/log: |
  no checkpoint yet
  took 2.01
work/killed.03ef76d5b4/c1-b1-a1/1-a/trial.sh: *id005
work/killed.03ef76d5b4/c1-b1-a1/1-a/workload.sh: *id003
work/killed.03ef76d5b4/c1-b1-a1/2-b/bin/srun:
  program: *id001
work/killed.03ef76d5b4/c1-b1-a1/2-b/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b1-a1/2-b/exit: "0 28 \n"
work/killed.03ef76d5b4/c1-b1-a1/2-b/failed: "\x1Epipe 3226 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 60132\n"
work/killed.03ef76d5b4/c1-b1-a1/2-b/log: |
  no checkpoint yet
  took 3.01
work/killed.03ef76d5b4/c1-b1-a1/2-b/trial.sh: *id006
work/killed.03ef76d5b4/c1-b1-a1/2-b/workload.sh: *id003
work/killed.03ef76d5b4/c1-b1-a1/claim:
  link: '900053'
work/killed.03ef76d5b4/c1-b1-a1/done: ''
work/killed.03ef76d5b4/c1-b1-a1/job.sh: *id007
work/killed.03ef76d5b4/c1-b1-a1/receipt: |
  900053
work/killed.03ef76d5b4/c1-b1-a1/sample.sh: *id004
work/killed.03ef76d5b4/c1-b1-a1/scontrol-end.txt: *id008
work/killed.03ef76d5b4/c1-b1-a1/scontrol-start.txt: *id009
work/killed.03ef76d5b4/c1-b1-a1/sending: ''
work/killed.03ef76d5b4/c1-b1-a1/slurm-900053.out: ''
work/killed.03ef76d5b4/c1-b2-a1/1-b/bin/srun:
  program: *id001
work/killed.03ef76d5b4/c1-b2-a1/1-b/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b2-a1/1-b/exit: "0 28 \n"
work/killed.03ef76d5b4/c1-b2-a1/1-b/failed: "\x1Epipe 1675 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 255380\n"
work/killed.03ef76d5b4/c1-b2-a1/1-b/log: |
  no checkpoint yet
  took 3.02
work/killed.03ef76d5b4/c1-b2-a1/1-b/trial.sh: *id010
work/killed.03ef76d5b4/c1-b2-a1/1-b/workload.sh: *id003
work/killed.03ef76d5b4/c1-b2-a1/2-a/bin/srun:
  program: *id001
work/killed.03ef76d5b4/c1-b2-a1/2-a/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b2-a1/2-a/exit: "0 28 \n"
work/killed.03ef76d5b4/c1-b2-a1/2-a/failed: "\x1Epipe 1428 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 60389\n"
work/killed.03ef76d5b4/c1-b2-a1/2-a/log: |
  no checkpoint yet
  took 2.02
work/killed.03ef76d5b4/c1-b2-a1/2-a/trial.sh: *id011
work/killed.03ef76d5b4/c1-b2-a1/2-a/workload.sh: *id003
work/killed.03ef76d5b4/c1-b2-a1/claim:
  link: '900054'
work/killed.03ef76d5b4/c1-b2-a1/done: ''
work/killed.03ef76d5b4/c1-b2-a1/job.sh: *id012
work/killed.03ef76d5b4/c1-b2-a1/receipt: |
  900054
work/killed.03ef76d5b4/c1-b2-a1/sample.sh: *id004
work/killed.03ef76d5b4/c1-b2-a1/scontrol-end.txt: "JobId=900054 JobName=killed.03ef76d5b4-c1-b2-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901706 Nice=0 Account=@USER@ QOS=normal\n   JobState=COMPLETED Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:01 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:14 EligibleTime=2025-01-15T09:31:14\n   AccrueTime=2025-01-15T09:31:14\n   StartTime=2025-01-15T09:31:14 EndTime=2025-01-15T09:31:15 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:14 Scheduler=Main\n   Partition=gpu AllocNode:Sid=localhost:1177\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n[1-4]\n   BatchHost=n1\n   NumNodes=4 NumCPUs=64 NumTasks=4 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=64,mem=250G,node=4,billing=64,gres/gpu=32\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:32\n     Nodes=n[1-4] CPU_IDs=0-15 Mem=64000 GRES=\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1/job.sh\n   WorkDir=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1\n   StdErr=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1/slurm-900054.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1/slurm-900054.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n"
work/killed.03ef76d5b4/c1-b2-a1/scontrol-start.txt: "JobId=900054 JobName=killed.03ef76d5b4-c1-b2-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901706 Nice=0 Account=@USER@ QOS=normal\n   JobState=RUNNING Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:14 EligibleTime=2025-01-15T09:31:14\n   AccrueTime=2025-01-15T09:31:14\n   StartTime=2025-01-15T09:31:14 EndTime=2025-01-15T09:42:14 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:14 Scheduler=Main\n   Partition=gpu AllocNode:Sid=localhost:1177\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n[1-4]\n   BatchHost=n1\n   NumNodes=4 NumCPUs=64 NumTasks=4 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=64,mem=250G,node=4,billing=64,gres/gpu=32\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:32\n     Nodes=n[1-4] CPU_IDs=0-15 Mem=64000 GRES=gpu:8(IDX:0-7)\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1/job.sh\n   WorkDir=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1\n   StdErr=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1/slurm-900054.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/killed.03ef76d5b4/c1-b2-a1/slurm-900054.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n\n"
work/killed.03ef76d5b4/c1-b2-a1/sending: ''
work/killed.03ef76d5b4/c1-b2-a1/slurm-900054.out: ''
work/killed.03ef76d5b4/c1-b3-a1/1-a/bin/srun:
  program: *id001
work/killed.03ef76d5b4/c1-b3-a1/1-a/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b3-a1/1-a/exit: "0 28 \n"
work/killed.03ef76d5b4/c1-b3-a1/1-a/failed: "\x1Epipe 1906 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 3330976\n"
work/killed.03ef76d5b4/c1-b3-a1/1-a/log: |
  no checkpoint yet
  took 2.03
work/killed.03ef76d5b4/c1-b3-a1/1-a/trial.sh: *id013
work/killed.03ef76d5b4/c1-b3-a1/1-a/workload.sh: *id003
work/killed.03ef76d5b4/c1-b3-a1/2-b/bin/srun:
  program: *id001
work/killed.03ef76d5b4/c1-b3-a1/2-b/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b3-a1/2-b/exit: "0 28 \n"
work/killed.03ef76d5b4/c1-b3-a1/2-b/failed: "\x1Epipe 1703 1,0 1 4 workload.sh\nno checkpoint yet\n\x1Etrial 49976\n"
work/killed.03ef76d5b4/c1-b3-a1/2-b/log: |
  no checkpoint yet
  took 3.03
work/killed.03ef76d5b4/c1-b3-a1/2-b/trial.sh: *id014
work/killed.03ef76d5b4/c1-b3-a1/2-b/workload.sh: *id003
work/killed.03ef76d5b4/c1-b3-a1/claim:
  link: '900055'
work/killed.03ef76d5b4/c1-b3-a1/done: ''
work/killed.03ef76d5b4/c1-b3-a1/job.sh: *id015
work/killed.03ef76d5b4/c1-b3-a1/receipt: |
  900055
work/killed.03ef76d5b4/c1-b3-a1/sample.sh: *id004
work/killed.03ef76d5b4/c1-b3-a1/scontrol-start.txt: "JobId=900055 JobName=killed.03ef76d5b4-c1-b3-a1\n   UserId=someone(1000) GroupId=someone(1000) MCS_label=N/A\n   Priority=4294901705 Nice=0 Account=@USER@ QOS=normal\n   JobState=RUNNING Reason=None Dependency=(null)\n   Requeue=0 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0\n   RunTime=00:00:00 TimeLimit=00:11:00 TimeMin=N/A\n   SubmitTime=2025-01-15T09:31:14 EligibleTime=2025-01-15T09:31:14\n   AccrueTime=2025-01-15T09:31:14\n   StartTime=2025-01-15T09:31:15 EndTime=2025-01-15T09:42:15 Deadline=N/A\n   SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-01-15T09:31:15 Scheduler=Backfill\n   Partition=gpu AllocNode:Sid=localhost:1368\n   ReqNodeList=(null) ExcNodeList=(null)\n   NodeList=n[1-4]\n   BatchHost=n1\n   NumNodes=4 NumCPUs=64 NumTasks=4 CPUs/Task=1 ReqB:S:C:T=0:0:*:*\n   TRES=cpu=64,mem=250G,node=4,billing=64,gres/gpu=32\n   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*\n   JOB_GRES=gpu:32\n     Nodes=n[1-4] CPU_IDs=0-15 Mem=64000 GRES=gpu:8(IDX:0-7)\n   MinCPUsNode=1 MinMemoryNode=0 MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00\n   OverSubscribe=NO Contiguous=0 Licenses=(null) Network=(null)\n   Command=@PLACE@/work/killed.03ef76d5b4/c1-b3-a1/job.sh\n   WorkDir=@PLACE@/work/killed.03ef76d5b4/c1-b3-a1\n   StdErr=@PLACE@/work/killed.03ef76d5b4/c1-b3-a1/slurm-900055.out\n   StdIn=/dev/null\n   StdOut=@PLACE@/work/killed.03ef76d5b4/c1-b3-a1/slurm-900055.out\n   Power=\n   TresPerNode=gres:gpu:8\n   \n\n"
work/killed.03ef76d5b4/c1-b3-a1/sending: ''
work/killed.03ef76d5b4/c1-b3-a1/slurm-900055.out: ''
work/killed.03ef76d5b4/c1-b4-a1/1-b/bin/srun: *id001
work/killed.03ef76d5b4/c1-b4-a1/1-b/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b4-a1/1-b/trial.sh: *id016
work/killed.03ef76d5b4/c1-b4-a1/1-b/workload.sh: *id003
work/killed.03ef76d5b4/c1-b4-a1/2-a/bin/srun: *id001
work/killed.03ef76d5b4/c1-b4-a1/2-a/bin/watch.sh: *id002
work/killed.03ef76d5b4/c1-b4-a1/2-a/trial.sh: *id017
work/killed.03ef76d5b4/c1-b4-a1/2-a/workload.sh: *id003
work/killed.03ef76d5b4/c1-b4-a1/job.sh: *id018
work/killed.03ef76d5b4/c1-b4-a1/sample.sh: *id004
work/killed.03ef76d5b4/c1-b4-a1/sending: ''
