"""PyTorch's side of training an LSTM on changing lengths. It speaks the protocol of runners/serve.mjs."""

import json
import resource
import sys
import time

import onnx
import torch
from onnx import numpy_helper
from torch import nn

job = json.loads(sys.argv[1])
torch.set_num_threads(job["threads"])
stored = {x.name: torch.tensor(numpy_helper.to_array(x)) for x in onnx.load(job["path"]).graph.initializer}


def in_torch_order(gates):
    """ONNX has the input, output, forget and cell gates, and PyTorch the input, forget, cell and output ones."""
    parts = gates.chunk(4)
    return torch.cat([parts[0], parts[2], parts[3], parts[1]])


memory, head = nn.LSTM(job["features"], job["units"], batch_first=True), nn.Linear(job["units"], 2)
gates = [stored["lstm/weight"][0], stored["lstm/recurrence"][0], *stored["lstm/bias"][0].chunk(2)]
with torch.no_grad():
    for parameter, value in zip(memory.parameters(), gates):
        parameter.copy_(in_torch_order(value))
    head.weight.copy_(stored["head/weight"].T)
    head.bias.copy_(stored["head/bias"])
optimizer = torch.optim.AdamW([*memory.parameters(), *head.parameters()], lr=1e-4, fused=True)
sizes = iter(job["sizes"])


def step():
    """Gives the loss and the milliseconds."""
    batch, length = next(sizes)
    positions = torch.arange(batch * length * job["features"], dtype=torch.float64)
    x, labels = (1.7 * positions).sin().float().view(batch, length, -1), torch.arange(batch) % 2
    start = time.perf_counter()
    optimizer.zero_grad()
    _, (last, _) = memory(x)
    loss = nn.functional.cross_entropy(head(last[0]), labels)
    loss.backward()
    optimizer.step()
    return loss.item(), 1000 * (time.perf_counter() - start)


def answer(**fields):
    print(json.dumps({**fields, "peakMegabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}), flush=True)


answer(check=[step()[0] for _ in range(job["checkedSteps"])])
for _ in sys.stdin:
    answer(milliseconds=sum(step()[1] for _ in range(job["callsInARound"])) / job["callsInARound"])
