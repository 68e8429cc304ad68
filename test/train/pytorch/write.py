"""Writes the files beside it: small random networks as PyTorch's tools export and store them, and what PyTorch computes.

It needs torch, onnxscript, transformers, peft and onnxruntime-genai.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import peft
import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from torch import nn

os.chdir(Path(__file__).parent)
torch.manual_seed(0)
IDS = torch.tensor([[1, 2, 3], [6, 0, 4]])
results = {"ids": IDS.tolist()}


class Net(nn.Module):
    """Every matrix that can be square is, so that a wrong transpose has the right shape."""

    def __init__(self, recurrent):
        super().__init__()
        self.embed = nn.Embedding(7, 4)
        self.conv = nn.Conv1d(4, 4, 3, padding=1)
        self.norm = nn.BatchNorm1d(4)
        self.blocks = nn.ModuleList(nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4), nn.Tanh()) for _ in range(2))
        self.attn = nn.MultiheadAttention(4, 2, batch_first=True)
        nn.init.normal_(self.attn.out_proj.bias)  # The newer exporter drops a bias of zeros.
        self.lstm = recurrent and nn.LSTM(4, 2, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = recurrent and nn.GRU(4, 4, batch_first=True)
        self.mix = nn.Parameter(torch.randn(4, 4))
        self.fc = nn.Linear(4, 4)
        self.head = nn.Linear(4, 7, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        x = self.norm(self.conv(self.embed(ids).transpose(1, 2)).relu()).transpose(1, 2)
        for block in self.blocks:
            x = x + block(x)
        x = x + self.attn(x, x, x)[0]
        if self.lstm:
            x = x + self.gru(x + self.lstm(x)[0])[0]
        return self.head(x @ self.mix + self.fc(x.mean(1))[:, None])


class Layers(nn.Module):
    """The test builds the same with `layers`."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 4)
        self.conv = nn.Conv1d(3, 3, 1)
        self.norm = nn.BatchNorm1d(3)
        self.lstm = nn.LSTM(4, 2, bidirectional=True, batch_first=True)
        self.block = nn.ModuleDict({"norm": nn.LayerNorm(4), "fc": nn.Linear(4, 4)})

    def forward(self, ids):
        return self.block.fc(self.block.norm(self.lstm(self.norm(self.conv(self.embed(ids))))[0]))


def scramble(tensors):
    for x in tensors:
        if x.is_floating_point():
            x.data.uniform_(0.1, 0.7).mul_(torch.randn_like(x).sign() if x.dim() > 1 else 1)


def store(name, net):
    scramble(net.state_dict().values())
    save_file({key: x.clone() for key, x in net.state_dict().items()}, f"{name}.safetensors")
    results[name] = net.eval()(IDS).flatten().tolist()


def keep_module_names(path):
    """Drops the other metadata, which holds paths of the machine."""
    model = onnx.load(path)
    for holder in [model, model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer]:
        kept = [entry for entry in holder.metadata_props if entry.key.endswith("name_scopes")]
        del holder.metadata_props[:]
        holder.metadata_props.extend(kept)
    del model.graph.value_info[:]
    return model


def adapt(name, net, run, **settings):
    adapted = peft.get_peft_model(net, peft.LoraConfig(**settings)).eval()
    scramble(x for x in adapted.parameters() if x.requires_grad)
    results[name] = run(adapted).flatten().tolist()
    adapted.save_pretrained(name)
    Path(name, "README.md").unlink()


# The exports are of new networks, whose equal tensors the exporters store once.
for name, dynamo in [("older", False), ("newer", True)]:
    net = Net(recurrent=not dynamo).eval()
    torch.onnx.export(net, (IDS,), f"{name}.onnx", dynamo=dynamo, input_names=["ids"], output_names=["y"], external_data=False)
    onnx.save(keep_module_names(f"{name}.onnx"), f"{name}.onnx")
    store(name, net)
store("layers", Layers())
patterns = {"rank_pattern": {"conv": 3}, "alpha_pattern": {r"blocks\.1\.1": 5}, "use_rslora": True}
targets = ["conv", "blocks.0.1", "blocks.1.1", "head"]
adapt("newer-lora", net, lambda m: m(IDS), r=2, lora_alpha=3, target_modules=targets, modules_to_save=["fc"], **patterns)

sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 7}
config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, max_position_embeddings=4, tie_word_embeddings=True)
llama = transformers.LlamaForCausalLM(config).eval()
for x in llama.parameters():
    # In steps of 1/32, with one -8 in each row, which 4 bits hold exactly.
    x.data = torch.randint(-7, 8, x.shape) / 32
    x.data[..., 0] = -8 / 32
with tempfile.TemporaryDirectory() as folder:
    llama.save_pretrained(folder)
    shutil.copy(f"{folder}/model.safetensors", "llama.safetensors")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    for precision in ["fp32", "int4"]:
        flags = ["-i", folder, "-o", f"{folder}/{precision}", "-c", f"{folder}/cache", "-p", precision, "-e", "cpu"]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        subprocess.run([*builder, *flags, "--extra_options", "hf_token=false"], check=True)
        onnx.save(keep_module_names(f"{folder}/{precision}/model.onnx"), f"llama-{precision}.onnx")
results["llama"] = llama(IDS).logits.flatten().tolist()
adapt("llama-lora", llama, lambda m: m(IDS).logits, r=2, lora_dropout=0.25, target_modules=["q_proj", "v_proj", "down_proj"])

Path("results.json").write_text(json.dumps(results))
