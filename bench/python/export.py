"""Writes the named timing networks, or else all of them, into a folder as ONNX files."""

import sys
from pathlib import Path

import torch

from networks import BENCHES, build

# Only the exporter that is built on torch.export writes later ones.
LAST_TRACED_OPSET = 20

folder = Path(sys.argv[1])
for name in sys.argv[2:] or BENCHES:
    bench = BENCHES[name]
    example = bench.inputs(2, 16)
    axes = {0: "batch", 1: "sequence"} if bench.has_sequence else {0: "batch"}
    if bench.opset > LAST_TRACED_OPSET:
        options = {"dynamo": True, "external_data": False, "dynamic_shapes": [axes for _ in example]}
    else:
        options = {"dynamo": False, "dynamic_axes": {value: axes for value in [*example, bench.output]}}
    torch.onnx.export(
        build(name), tuple(example.values()), folder / f"{name}.onnx", opset_version=bench.opset,
        input_names=list(example), output_names=[bench.output], **options,
    )  # fmt: skip
