/** Tells a file's weights from its other constants, by what reads them. A file itself does not say. */
import { isFloat } from '../../ir/dtype.js';
import { decodeElements } from '../../ir/elements.js';
import { ancestorsOf } from '../../ir/extract.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';

/** For each op, the inputs at which a constant is learned, whatever it holds. */
const WEIGHT_INPUTS: ReadonlyMap<string, readonly number[]> = new Map(
  Object.entries({
    Conv: [1, 2],
    ConvTranspose: [1, 2],
    DeformConv: [1, 3],
    FusedConv: [1, 2],
    CausalConvWithState: [1, 2],
    Gemm: [0, 1, 2],
    FusedGemm: [0, 1, 2],
    MatMul: [0, 1],
    FusedMatMul: [0, 1],
    MatMulNBits: [5],
    Einsum: range(0, 8),
    PRelu: [1],
    BatchNormalization: [1, 2],
    InstanceNormalization: [1, 2],
    GroupNormalization: [1, 2],
    LayerNormalization: [1, 2],
    RMSNormalization: [1],
    SimplifiedLayerNormalization: [1],
    SkipLayerNormalization: [2, 3, 4],
    SkipSimplifiedLayerNormalization: [2, 3],
    EmbedLayerNormalization: [2, 3, 4, 5, 6],
    RNN: [1, 2, 3],
    GRU: [1, 2, 3],
    LSTM: [1, 2, 3, 7],
    Attention: [0, 1, 2],
    MultiHeadAttention: [3],
    BiasGelu: [1],
    FastGelu: [1],
  }),
);

/** Ops that hand on their first input: rearranged, rounded, or kept to a sign or range. Concat does so for all. */
const CARRIERS: ReadonlySet<string> = new Set([
  ...['Identity', 'Cast', 'CastLike', 'Transpose', 'Reshape', 'Flatten', 'Squeeze', 'Unsqueeze'],
  ...['Expand', 'Tile', 'Slice', 'Split', 'Concat', 'Gather', 'QuantizeLinear', 'DequantizeLinear'],
  ...['Neg', 'Exp', 'Sigmoid', 'Softplus'],
]);

/** Masks block with numbers at least this far below zero. No learned bias is. */
const MASK_LEVEL = -1e4;
/** A mask shows itself in its first rows, and reading all of every weight would slow loading down. */
const MOST_INSPECTED = 2 ** 16;

function holdsMask(data: Tensor): boolean {
  const count = Math.min(data.size, MOST_INSPECTED);
  const values = decodeElements(data.type, data.data, count) as ArrayLike<number>;
  let [zeros, ones] = [0, 0];
  for (let i = 0; i < count; i++) {
    if (values[i] <= MASK_LEVEL) return true;
    if (values[i] === 0) zeros++;
    if (values[i] === 1) ones++;
  }
  // All zeros, or all ones, is how a bias or a scale starts.
  return zeros > 0 && ones > 0 && zeros + ones === count;
}

/** The value inside a subgraph that an input of its op becomes, if that is a capture. */
function capturedAs(op: Op, position: number): Value | undefined {
  let fromEnd = op.inputs.length - position;
  for (const graph of op.subgraphs.toReversed()) {
    if (fromEnd <= graph.captureCount) return graph.inputs.at(-fromEnd);
    fromEnd -= graph.captureCount;
  }
  return undefined;
}

/** Finds the values that `isSought` holds for, and those that are carried to one. It visits each use once. */
function reaching(graph: Graph, isSought: (op: Op, position: number) => boolean, found = new Set<Value>()): Set<Value> {
  for (const op of graph.ops.toReversed()) {
    for (const subgraph of op.subgraphs) reaching(subgraph, isSought, found);
    const { type } = op.definition;
    const carries = CARRIERS.has(type) && op.outputs.some((output) => found.has(output));
    op.inputs.forEach((input, position) => {
      const isCarried =
        (carries && (position === 0 || type === 'Concat')) || found.has(capturedAs(op, position) as Value);
      if (input && (isCarried || isSought(op, position))) found.add(input);
    });
  }
  return found;
}

const takesWeight = (op: Op, position: number): boolean =>
  WEIGHT_INPUTS.get(op.definition.type)?.includes(position) ?? false;

/** A bias, a scale or an embedding is read so, and so are many constants that are none. */
function mayTakeWeight(op: Op, position: number): boolean {
  const { type } = op.definition;
  return ['Add', 'Sum', 'Mul'].includes(type) || (type === 'Gather' && position === 0 && !op.inputs[1]?.known);
}

/** The constants of a graph that look like weights. */
export function findWeights(graph: Graph): Set<Value> {
  const [sure, likely] = [reaching(graph, takesWeight), reaching(graph, mayTakeWeight)];
  const layers = graph.ops.filter((op) => WEIGHT_INPUTS.has(op.definition.type) || op.subgraphs.length > 0);
  const beforeLayers = ancestorsOf(layers.flatMap((op) => op.outputs));
  // Each call of a function brings the same tensor again.
  const masks = new Map<Tensor, boolean>();
  const isWeight = (value: Value) => {
    const data = value.constant as Tensor;
    if (!isFloat(data.type) || data.size === 0) return false;
    // A scalar is a literal, even where it is spread into a bias of zeros.
    if (data.dims.length === 0)
      return value.uses.some(({ op, position }) => op.definition.type === 'PRelu' && position === 1);
    if (sure.has(value)) return true;
    // A table after the last layer decodes its results, as a detector's anchor boxes do.
    const decodes = layers.length > 0 && !beforeLayers.has(value) && data.dims.filter((dim) => dim > 1).length > 1;
    const isLookedUp = value.uses.some(({ op }) => op.definition.type === 'Gather');
    if (!likely.has(value) || data.size === 1 || (decodes && !isLookedUp)) return false;
    masks.set(data, masks.get(data) ?? holdsMask(data));
    return !masks.get(data);
  };
  return new Set(graph.constants.filter(isWeight));
}

/** Makes constants weights, and forgets what was computed from their first values. */
export function markParameters(weights: Iterable<Value>): void {
  const stale = new Set(weights);
  for (const value of stale) value.isParameter = true;
  for (const value of stale) {
    value.known = undefined;
    for (const { op, position } of value.uses) {
      if (['Shape', 'Size'].includes(op.definition.type)) continue;
      for (const next of [...op.outputs, capturedAs(op, position)]) if (next?.known) stale.add(next);
    }
  }
}
