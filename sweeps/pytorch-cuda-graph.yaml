# A small transformer that captures its whole training step as a CUDA graph, and replays it.
# It needs one GPU and PyTorch 2, and no NeMo container. Name an `image` or a `python` that has PyTorch.
name: pytorch-cuda-graph
cluster: example
params: {gpus: 1, python: python3, steps: 200}
matrix:
  width: [256, 2048]    # graphs save launches, which matter less as the kernels grow
variants:
  eager: {mode: eager}
  graph: {mode: graph}
slurm: {time: 5:00}
repeats: {min: 3, max: 8}
workload:
  script: |
    cat >train.py <<'PYTHON'
    import os
    import time

    import torch
    from torch import nn

    WIDTH, STEPS, MODE = int(os.environ["WIDTH"]), int(os.environ["STEPS"]), os.environ["MODE"]
    WORDS, LAYERS, BATCH, LENGTH = 1024, 6, 8, 128

    torch.manual_seed(0)
    torch.set_default_device("cuda")
    embedding, head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
    layers = [
        nn.TransformerEncoderLayer(WIDTH, WIDTH // 64, 4 * WIDTH, dropout=0.0, batch_first=True, norm_first=True)
        for _ in range(LAYERS)
    ]
    optimizer = torch.optim.AdamW(nn.ModuleList([embedding, *layers, head]).parameters(), 1e-4, capturable=True)
    mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, device="cuda")
    batches = (torch.randint(WORDS, (STEPS, BATCH, 1)) + torch.arange(LENGTH + 1)) % WORDS
    # A graph works on fixed addresses, so each batch is copied into this buffer.
    tokens = batches[0].clone()


    def train_step():
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            hidden = embedding(tokens[:, :-1])
            for layer in layers:
                hidden = layer(hidden, mask, is_causal=True)
            loss = nn.functional.cross_entropy(head(hidden).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()


    # Capture needs a warm-up on a side stream. Both modes take it, so that they train alike.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            train_step()
    torch.cuda.current_stream().wait_stream(side)

    if MODE == "graph":
        graph = torch.cuda.CUDAGraph()
        optimizer.zero_grad(set_to_none=True)
        with torch.cuda.graph(graph):
            loss = train_step()

    # `perfsweep profile` sets this variable. Steps 21 to 30 are then recorded.
    profiler = None
    if folder := os.environ.get("PERFSWEEP_PROFILE_DIR"):
        profiler = torch.profiler.profile(
            schedule=torch.profiler.schedule(wait=18, warmup=2, active=10, repeat=1),
            on_trace_ready=lambda done: done.export_chrome_trace(f"{folder}/trace.json.gz"),
        )
        profiler.start()

    for step, batch in enumerate(batches, 1):
        tokens.copy_(batch)
        torch.cuda.synchronize()
        began = time.perf_counter()
        if MODE == "graph":
            graph.replay()
        else:
            loss = train_step()
        torch.cuda.synchronize()
        milliseconds = 1000 * (time.perf_counter() - began)
        print(
            f"iteration {step}/{STEPS} | elapsed time per iteration (ms): {milliseconds:.4f} |"
            f" global batch size: {BATCH} | lm loss: {loss.item():.6E} |"
        )
        if profiler:
            profiler.step()
    if profiler:
        profiler.stop()
    PYTHON
    srun "$PYTHON" train.py
