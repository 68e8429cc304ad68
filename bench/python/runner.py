"""PyTorch's side of a training benchmark. It speaks the protocol of runners/serve.mjs."""

import json
import resource
import statistics
import sys
import time

import numpy as np
import torch
from torch.nn import functional

from networks import build

job = json.loads(sys.argv[1])
device = job.get("backend", "cpu")
torch.set_num_threads(job["threads"])
feeds = {
    name: torch.from_numpy(np.fromfile(feed["file"], feed["type"]).reshape(feed["dims"]))
    for name, feed in job["feeds"].items()
}
target = feeds.pop("target")


def make_step(compiled, channels_last):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = build(job["model"]).to(device, memory_format=layout)
    optimizer = torch.optim.AdamW(network.parameters(), lr=job["learningRate"], fused=True)

    def loss_of(inputs, wanted):
        output = network(*inputs)
        if wanted.is_floating_point():
            return functional.mse_loss(output, wanted)
        return functional.cross_entropy(output.flatten(0, -2), wanted.flatten())

    forward = torch.compile(loss_of) if compiled else loss_of

    def step():
        optimizer.zero_grad()
        inputs = [x.to(device, memory_format=layout) if x.dim() == 4 else x.to(device) for x in feeds.values()]
        loss = forward(inputs, target.to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def median_milliseconds(step, budget):
    times, deadline = [], time.perf_counter() + budget / 1000
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


has_images = any(x.dim() == 4 for x in feeds.values())
variants, peak_megabytes = {}, None
for compiled in [False, True] if job["compile"] else [False]:
    for channels_last in [True, False] if has_images else [False]:
        step = make_step(compiled, channels_last)
        check = [step() for _ in range(job["checkedSteps"])]
        variants[("compiled" if compiled else "eager") + (", channels-last" if channels_last else "")] = step
        # Memory is that of one eager network, before the compiler and the other variants add theirs.
        peak_megabytes = peak_megabytes or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

rounds = [{name: median_milliseconds(step, 200) for name, step in variants.items()} for _ in range(3)]
best = min(variants, key=lambda name: min(times[name] for times in rounds))
print(json.dumps({"check": check, "note": best, "peakMegabytes": peak_megabytes}), flush=True)
for line in sys.stdin:
    print(json.dumps({"milliseconds": median_milliseconds(variants[best], float(line))}), flush=True)
