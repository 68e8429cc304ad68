"""PyTorch's BLAS on one product. It speaks the protocol of runners/serve.mjs."""

import json
import math
import statistics
import sys
import time

import numpy as np
import torch

MOST_CHECKED = 2000

job = json.loads(sys.argv[1])
torch.set_num_threads(job["threads"])


def operand(name):
    feed = job["feeds"][name]
    x = torch.from_numpy(np.fromfile(feed["file"], feed["type"]).reshape(feed["dims"])).clone()
    return x.T if name == job.get("transposed") else x


a, b = operand("a"), operand("b")
y = a @ b
print(json.dumps({"check": y.flatten()[:: math.ceil(y.numel() / MOST_CHECKED)].tolist()}), flush=True)
for line in sys.stdin:
    times, deadline = [], time.perf_counter() + float(line) / 1000
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        torch.mm(a, b, out=y)
        times.append(1000 * (time.perf_counter() - start))
    print(json.dumps({"milliseconds": statistics.median(times)}), flush=True)
