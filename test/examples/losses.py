"""Writes losses.json: PyTorch's first losses for three examples, from their weights and batches. Run it in the built project."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModel

STEPS = 10


class Recording:
    def __init__(self, example, folder):
        self.folder = folder
        command = ["node", "--import", "./test/examples/record.mjs", f"examples/{example}.mjs", str(STEPS)]
        subprocess.run(command, env={**os.environ, "RECORD": folder}, check=True)

    def load(self, trainer, net):
        net.load_state_dict(load_file(f"{self.folder}/{trainer}-weights.safetensors"))
        return net

    def batches(self, trainer):
        for step in range(STEPS):
            batch = json.loads(Path(f"{self.folder}/{trainer}-{step}.json").read_text())
            yield {name: torch.tensor(x["data"]).reshape(x["dims"]) for name, x in batch.items()}


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def gan(recording):
    generator = nn.ModuleDict({"hidden": nn.Linear(32, 256), "pixels": nn.Linear(256, 784)})
    critic = nn.ModuleDict({"hidden": nn.Linear(784, 256), "score": nn.Linear(256, 1)})
    recording.load(0, nn.ModuleDict({"generator": generator, "critic": critic}))
    for_generator, for_critic = (torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999)) for net in (generator, critic))

    def against(pixels, label):
        scores = critic.score(F.leaky_relu(critic.hidden(pixels), 0.2))
        return F.binary_cross_entropy_with_logits(scores, torch.full_like(scores, label))

    for batch in recording.batches(0):
        fake = generator.pixels(generator.hidden(batch["noise"]).relu()).sigmoid()
        caught = update(for_critic, against(batch["image"].flatten(1), 1) + against(fake.detach(), 0))
        yield [caught, update(for_generator, against(fake, 1))]


def distill(recording):
    large = nn.ModuleDict({"first": nn.Conv2d(1, 16, 5, 2), "second": nn.Conv2d(16, 32, 3, 2), "head": nn.Linear(800, 10)})
    small = nn.ModuleDict({"hidden": nn.Linear(784, 32), "head": nn.Linear(32, 10)})
    teacher = lambda image: large.head(large.second(large.first(image).relu()).relu().flatten(1))
    optimizer = torch.optim.Adam(recording.load(0, large).parameters(), 3e-3)
    for batch in recording.batches(0):
        update(optimizer, F.cross_entropy(teacher(batch["image"]), batch["label"]))
    optimizer = torch.optim.Adam(recording.load(1, small).parameters(), 3e-3)
    for batch in recording.batches(1):
        logits = small.head(small.hidden(batch["image"].flatten(1)).relu())
        wanted = (teacher(batch["image"]).detach() / 2).softmax(1)
        yield [update(optimizer, 4 * F.kl_div((logits / 2).log_softmax(1), wanted, reduction="batchmean"))]


def contrastive(recording):
    # The published weights, not the recorded ones. The export has no dropout.
    encoder = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    optimizer = torch.optim.AdamW(encoder.parameters(), 2e-5)

    def embed(batch, side):
        mask = batch[f"{side}_mask"]
        states = encoder(batch[f"{side}_ids"], mask).last_hidden_state
        return F.normalize((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))

    for batch in recording.batches(0):
        scores = embed(batch, "question") @ embed(batch, "answer").T / 0.05
        yield [update(optimizer, F.cross_entropy(scores, torch.arange(len(scores))))]


losses = {}
for example in [gan, distill, contrastive]:
    with tempfile.TemporaryDirectory() as folder:
        losses[example.__name__] = list(example(Recording(example.__name__, folder)))
Path(__file__).with_suffix(".json").write_text(json.dumps(losses))
