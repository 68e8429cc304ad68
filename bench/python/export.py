"""Writes the timing networks into a folder, as ONNX files of opset 17."""

import sys
from pathlib import Path

import torch

from networks import BENCHES, build

folder = Path(sys.argv[1])
for name, bench in BENCHES.items():
    example = bench.inputs(2, 16)
    axes = {0: "batch", 1: "sequence"} if bench.has_sequence else {0: "batch"}
    torch.onnx.export(
        build(name), tuple(example.values()), folder / f"{name}.onnx", dynamo=False, opset_version=17,
        input_names=list(example), output_names=[bench.output],
        dynamic_axes={value: axes for value in [*example, bench.output]},
    )  # fmt: skip
