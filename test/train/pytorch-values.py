"""Writes pytorch-values.json: what PyTorch gives, in float64, for each loss and optimizer setting that is tested."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
rounded = lambda x: x.round(decimals=2)
logits, soft = rounded(torch.randn(2, 3, 4) * 2), rounded(torch.rand(2, 3, 4))
labels = torch.tensor([[0, 3, 1], [2, 1, 1]])
weights = [0.5, 2.0, 1.0, 3.0]
flat = lambda x: x.reshape(6, 4)
classes = lambda x, **options: F.cross_entropy(flat(x), labels.flatten(), **options)

LOSSES = [
    ("crossEntropy", {}, classes),
    ("crossEntropy", {"classWeights": weights}, lambda x: classes(x, weight=torch.tensor(weights))),
    ("crossEntropy", {"ignoreIndex": 1}, lambda x: classes(x, ignore_index=1)),
    ("crossEntropy", {"labelSmoothing": 0.2}, lambda x: classes(x, label_smoothing=0.2)),
    (
        "crossEntropy",
        {"classWeights": weights, "ignoreIndex": 1, "labelSmoothing": 0.2},
        lambda x: classes(x, weight=torch.tensor(weights), ignore_index=1, label_smoothing=0.2),
    ),
    (
        "crossEntropy",
        {"softTargets": True, "target": "target", "classWeights": weights, "labelSmoothing": 0.1},
        lambda x: F.cross_entropy(flat(x), flat(soft), weight=torch.tensor(weights), label_smoothing=0.1),
    ),
    (
        "crossEntropy",
        {"softTargets": True, "target": "target", "axis": 1},
        lambda x: F.cross_entropy(x, soft),
    ),
    (
        "binaryCrossEntropy",
        {"positiveWeight": 3},
        lambda x: F.binary_cross_entropy_with_logits(x, soft, pos_weight=torch.tensor(3.0)),
    ),
    ("meanSquaredError", {}, lambda x: F.mse_loss(x, soft)),
    ("meanAbsoluteError", {}, lambda x: F.l1_loss(x, soft)),
    ("huber", {"delta": 0.75}, lambda x: F.huber_loss(x, soft, delta=0.75)),
    (
        "klDivergence",
        {"logTarget": True, "temperature": 3},
        lambda x: 9 * F.kl_div(flat(x / 3).log_softmax(1), flat(soft / 3).softmax(1), reduction="batchmean"),
    ),
    (
        "klDivergence",
        {"axis": 1},
        lambda x: F.kl_div(x.log_softmax(1), soft / soft.sum(1, keepdim=True), reduction="sum") / 8,
    ),
]
OPTIMIZERS = [
    ("SGD", {"lr": 0.5, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.5, "momentum": 0.8, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.9, "betas": (0.5, 0.3), "weight_decay": 0.1, "amsgrad": True, "eps": 1e-3}),
    ("AdamW", {"lr": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "centered": True, "momentum": 0.5, "weight_decay": 0.1}),
    ("Adagrad", {"lr": 0.3, "lr_decay": 0.2, "initial_accumulator_value": 0.1, "weight_decay": 0.1}),
]
STEPS = 5


def contrastive(x, anchors, temperature=0.05, symmetric=False):
    """The first rows are the anchors, and the others their positives and further negatives."""
    rows = F.normalize(flat(x), dim=1)
    scores, own = rows[:anchors] @ rows[anchors:].T / temperature, torch.arange(anchors)
    loss = F.cross_entropy(scores, own)
    return (loss + F.cross_entropy(scores.T, own)) / 2 if symmetric else loss


CONTRASTS = [{"anchors": 2}, {"anchors": 3, "temperature": 0.5, "symmetric": True}]


def camel(key):
    first, *rest = {"lr": "learning_rate", "eps": "epsilon"}.get(key, key).split("_")
    return first + "".join(word.title() for word in rest)


def loss_case(name, options, compute):
    x = logits.clone().requires_grad_()
    loss = compute(x)
    loss.backward()
    return {"name": name, "options": options, "loss": loss.item(), "gradient": x.grad.flatten().tolist()}


def optimizer_case(name, settings):
    x = logits.clone().requires_grad_()
    optimizer = getattr(torch.optim, name)([x], **settings)
    for _ in range(STEPS):
        optimizer.zero_grad()
        F.mse_loss(x, soft).backward()
        optimizer.step()
    return {"name": name.lower(), "options": {camel(k): v for k, v in settings.items()}, "weights": x.flatten().tolist()}


values = {
    "logits": logits.tolist(),
    "target": soft.tolist(),
    "label": labels.tolist(),
    "steps": STEPS,
    "losses": [loss_case(*case) for case in LOSSES],
    "contrasts": [loss_case("contrastive", case, lambda x: contrastive(x, **case)) for case in CONTRASTS],
    "optimizers": [optimizer_case(*case) for case in OPTIMIZERS],
}
Path(__file__).with_suffix(".json").write_text(json.dumps(values))
