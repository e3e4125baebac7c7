"""A small network on the CPU. With CLIP=quantile it clips its activations at a quantile, which sorts them."""

import os
import time

import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)
first, second = nn.Linear(256, 1024), nn.Linear(1024, 10)
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.01)
inputs, labels = torch.randn(128, 256), torch.randint(10, (128,))

profiler = None
if folder := os.environ.get("PERFSWEEP_PROFILE_DIR"):
    profiler = torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=8, warmup=2, active=10, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(f"{folder}/trace.json.gz"),
    )
    profiler.start()

for step in range(1, 31):
    began = time.perf_counter()
    hidden = first(inputs).relu()
    limit = hidden.detach().quantile(0.9999) if os.environ["CLIP"] == "quantile" else torch.tensor(6.0)
    loss = nn.functional.cross_entropy(second(hidden.clamp(max=limit)), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"iteration {step}/30 | elapsed time per iteration (ms): {1000 * (time.perf_counter() - began):.3f} |")
    if profiler:
        profiler.step()
if profiler:
    profiler.stop()
