"""PEFT's side of a LoRA step of SmolLM2, in float32. It speaks the protocol of runners/serve.mjs."""

import json
import resource
import sys
import time

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

job = json.loads(sys.argv[1])
torch.set_num_threads(job["threads"])
base = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
model = get_peft_model(base, LoraConfig(r=8, target_modules=["q_proj", "k_proj", "v_proj"]))
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4, fused=True)
sizes = iter(job["sizes"])


def step():
    """Gives the loss and the milliseconds."""
    batch, length = next(sizes)
    tokens = (1000 + 37 * torch.arange(batch * length) % 9000).view(batch, length)
    start = time.perf_counter()
    optimizer.zero_grad()
    loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    return loss.item(), 1000 * (time.perf_counter() - start)


def answer(**fields):
    print(json.dumps({**fields, "peakMegabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}), flush=True)


answer(check=[step()[0] for _ in range(job["checkedSteps"])])
for _ in sys.stdin:
    answer(milliseconds=sum(step()[1] for _ in range(job["callsInARound"])) / job["callsInARound"])
