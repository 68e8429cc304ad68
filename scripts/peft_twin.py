"""PEFT's side of check-peft.mjs. It scores the adapter in FOLDER/ours, and trains one into FOLDER/theirs."""

import json
import sys

import peft
import torch
import transformers

name, folder, ids = sys.argv[1], sys.argv[2], torch.tensor(json.loads(sys.argv[3]))
torch.manual_seed(0)


def base():
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def loss_of(model):
    return model(input_ids=ids, labels=ids).loss


ours = loss_of(peft.PeftModel.from_pretrained(base(), f"{folder}/ours")).item()
model = peft.get_peft_model(base(), peft.LoraConfig(r=4, lora_alpha=16, target_modules=["q_proj", "v_proj", "down_proj"]))
optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], lr=1e-3)
for _ in range(3):
    optimizer.zero_grad()
    loss_of(model).backward()
    optimizer.step()
model.save_pretrained(f"{folder}/theirs")
print(json.dumps({"ours": ours, "theirs": loss_of(model.eval()).item()}))
