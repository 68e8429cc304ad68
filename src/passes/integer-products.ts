import type { GraphBuilder } from '../ir/builder.js';
import { integerRange } from '../ir/dtype.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { isStatic, range, sizeOf } from '../ir/shape.js';
import { tensorOf } from '../ir/tensor-tools.js';
import { alongChannels, knownList, knownNumber } from '../ops/core/shape-tools.js';
import { ConvIntegerOp } from '../ops/quantize/conv.js';
import { MatMulIntegerOp } from '../ops/quantize/mat-mul.js';
import { type Dequantized, dequantizedOf, isByte, type KernelSupport, variesAlong } from './dequantized.js';
import { storedValues } from './stored.js';

/** More products of bytes than this could overflow an int32. */
const MOST_TERMS = 2 ** 15;

/** Bytes whose zero points are known levels, and whose parameters change along one axis at most. */
function quantizedOf(floats: Value | undefined, freeAxis?: number): Dequantized | undefined {
  const found = dequantizedOf(floats);
  if (!found || !floats || !isByte(found.levels.value.dtype)) return undefined;
  const [least, greatest] = integerRange(found.levels.value.dtype);
  const zeros = found.zero ? knownList(found.zero.value) : [];
  const areLevels = zeros?.every((zero) => Number.isInteger(zero) && zero >= least && zero <= greatest);
  const isFixed = (axis: number) => axis === freeAxis || !variesAlong(found, axis, floats.rank);
  return areLevels && range(0, floats.rank).every(isFixed) ? found : undefined;
}

/**
 * A product or a convolution of two dequantized values multiplies their bytes, and scales the sums. Other readers of such
 * an activation dequantize it themselves, so that it is stored as bytes between layers.
 */
export function multiplyIntegers(graph: Graph, into: GraphBuilder, backend: KernelSupport): Graph {
  const stored = storedValues(graph);
  const operandsOf = (op: Op): [Dequantized, Dequantized] | undefined => {
    if (!(isOp(op, 'Conv') || isOp(op, 'MatMul'))) return undefined;
    const [x, w] = op.inputs as Value[];
    if (!stored.has(w) || !isStatic(w.shape) || (isOp(op, 'MatMul') && w.rank !== 2)) return undefined;
    const outputAxis = isOp(op, 'Conv') ? 0 : 1;
    const input = quantizedOf(x);
    const weights = quantizedOf(w, outputAxis);
    return input && weights && sizeOf(w.dims) <= MOST_TERMS * w.dims[outputAxis] ? [input, weights] : undefined;
  };
  if (!graph.ops.some(operandsOf)) return graph;

  const rewrite: Rewrite = {
    op(op, inputs, b, copyOf) {
      const levelsOf = ({ levels }: Dequantized) =>
        levels.isFlipped ? b.transpose(copyOf(levels.value)) : copyOf(levels.value);
      const zerosOf = ({ levels, zero }: Dequantized) => {
        const zeros = knownList(zero?.value);
        return zeros && b.adopt(tensorOf(levels.value.dtype, zeros, [zeros.length]));
      };
      const floatsOf = (levels: Value, { zero, scale }: Dequantized) => {
        const amounts = b.cast(levels, { to: 'float32' });
        const centred = zero ? b.sub(amounts, copyOf(zero.value)) : amounts;
        return scale ? b.mul(centred, copyOf(scale.value)) : centred;
      };

      const operands = operandsOf(op);
      if (operands) {
        const product = isOp(op, 'Conv') ? new ConvIntegerOp(op.attrs) : new MatMulIntegerOp();
        const given = [...operands.map(levelsOf), ...operands.map(zerosOf)];
        if (!backend.hasKernel(product, given)) return undefined;
        const [sums] = b.append(product, given);
        const perOutput = (list: Value) => (isOp(op, 'Conv') ? alongChannels(b, list, sums.rank) : list);
        const [inputScale, weightScales] = operands.map(({ scale }) =>
          scale ? b.reshape(copyOf(scale.value), [-1]) : b.constant([1], 'float32'),
        );
        const y = b.mul(b.cast(sums, { to: 'float32' }), perOutput(b.mul(inputScale, weightScales)));
        return [inputs[2] ? b.add(y, perOutput(inputs[2])) : y];
      }

      // The ops of a dequantization itself stay: they go if nothing else needs them.
      if (dequantizedOf(op.outputs[0])) return undefined;
      const activations = op.inputs.map((input) => (input && !stored.has(input) ? quantizedOf(input) : undefined));
      const [first] = activations;
      const keepsOrder = first && (!first.scale || (knownNumber(first.scale.value) ?? 0) > 0);
      if (
        isOp(op, 'MaxPool') &&
        op.outputs.length === 1 &&
        keepsOrder &&
        op.attrs.dilations?.every((step) => step === 1) !== false
      )
        return [floatsOf(b.copy(op, [levelsOf(first)])[0], first)];
      if (!activations.some(Boolean)) return undefined;
      return b.copy(
        op,
        activations.map((found, position) => (found ? floatsOf(levelsOf(found), found) : inputs[position])),
      );
    },
  };
  return rebuild(graph, rewrite, into);
}
