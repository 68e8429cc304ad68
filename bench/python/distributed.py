"""PyTorch's DistributedDataParallel over gloo, under mpirun. Rank 0 speaks the protocol of runners/serve.mjs."""

import json
import os
import statistics
import sys
import time

import numpy as np
import torch
from torch import distributed, nn
from torch.nn import functional

from networks import build

job = json.loads(sys.argv[1])
rank, ranks = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"]), job["ranks"]
torch.set_num_threads(job["threads"])
meeting = f"file://{job['feeds']['target']['file']}.meeting"
distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=ranks)


def own_rows(feed):
    x = torch.from_numpy(np.fromfile(feed["file"], feed["type"]).reshape(feed["dims"])).chunk(ranks)[rank]
    return x.to(memory_format=torch.channels_last) if x.dim() == 4 else x


class Adapted(nn.Module):
    def __init__(self, base, width):
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, width, bias=False)
        self.up = nn.Linear(width, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


feeds = {name: own_rows(feed) for name, feed in job["feeds"].items()}
target = feeds.pop("target")
network = build(job["model"]).to(memory_format=torch.channels_last)
if "loraRank" in job:
    network.requires_grad_(False)
    for layer in network.bert.encoder.layer:
        attention = layer.attention.self
        attention.query = Adapted(attention.query, job["loraRank"])
        attention.value = Adapted(attention.value, job["loraRank"])
shared = nn.parallel.DistributedDataParallel(network, broadcast_buffers=False, gradient_as_bucket_view=True)
optimizer = torch.optim.AdamW([x for x in network.parameters() if x.requires_grad], lr=job["learningRate"], fused=True)
loss_of = functional.mse_loss if target.is_floating_point() else functional.cross_entropy


def step():
    optimizer.zero_grad()
    loss = loss_of(shared(*feeds.values()), target)
    loss.backward()
    optimizer.step()
    return loss.detach()


def joined(loss):
    distributed.all_reduce(loss)
    return loss.item() / ranks


def told(number):
    """Rank 0's number."""
    box = torch.tensor([number], dtype=torch.float64)
    distributed.broadcast(box, 0)
    return box.item()


check = [joined(step()) for _ in range(job["checkedSteps"])]
if rank == 0:
    print(json.dumps({"check": check}), flush=True)
while budget := told(float(sys.stdin.readline() or 0) if rank == 0 else 0):
    times, deadline = [], time.perf_counter() + budget / 1000
    while told(len(times) < 3 or time.perf_counter() < deadline):
        start = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - start))
    if rank == 0:
        print(json.dumps({"milliseconds": statistics.median(times)}), flush=True)
distributed.destroy_process_group()
