/** How a constant gets to the ops that use it: through ops that only hand it on, and into subgraphs. */

import type { Graph, Op, Value } from '../../ir/graph.js';
import { isOp, type OpName } from '../../ir/match.js';
import { range } from '../../ir/shape.js';

/** For each op, the inputs at which it takes its weights. */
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
    GroupedMatMul: [1, 3],
    MoE: range(2, 8),
    QMoE: [4, 7, 10],
    MatMulNBits: [5],
    GatedRMSNorm: [1],
    GroupQueryAttention: [11, 14, 15],
    GatedDeltaNet: [7, 8],
    LinearAttentionGate: [1, 2],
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
    LinearClassifier: [1, 2],
    LinearRegressor: [1, 2],
  }),
);

/** Ops that give the elements of their first input in another arrangement or type. */
export const MOVES = [
  'Identity',
  'Cast',
  'CastLike',
  'Transpose',
  'Reshape',
  'Flatten',
  'Squeeze',
  'Unsqueeze',
] as const;

/** Ops that hand on their first input: rearranged, rounded, or kept to a sign or range. Concat does so for all. */
const CARRIERS: readonly OpName[] = [
  ...MOVES,
  ...(['Expand', 'Tile', 'Slice', 'Split', 'Concat', 'Gather', 'QuantizeLinear', 'DequantizeLinear'] as const),
  ...(['Neg', 'Exp', 'Sigmoid', 'Softplus'] as const),
];

/** A question about one input of a node. */
export type UseTest = (op: Op, position: number) => boolean;

export const isLayer = (op: Op): boolean => WEIGHT_INPUTS.has(op.definition.type);
export const takesWeight: UseTest = (op, position) =>
  WEIGHT_INPUTS.get(op.definition.type)?.includes(position) ?? false;
/** Whether the op's results say nothing of its input but the shape. */
export const measures = (op: Op): boolean => isOp(op, 'Shape', 'Size');

/** Weight normalization divides a weight by its own length. */
const dividesByOwnNorm = ({ inputs: [x, divisor] }: Op): boolean =>
  isOp(divisor?.producer, 'ReduceL2') && divisor?.producer?.inputs[0] === x;

export const carries: UseTest = (op, position) => {
  if (isOp(op, 'Concat')) return true;
  return position === 0 && (isOp(op, ...CARRIERS) || (isOp(op, 'Div') && dividesByOwnNorm(op)));
};

/** The value inside a subgraph that an input of its op becomes, if that is a capture. */
export function capturedAs(op: Op, position: number): Value | undefined {
  let fromEnd = op.inputs.length - position;
  for (const graph of op.subgraphs.toReversed()) {
    if (fromEnd <= graph.captureCount) return graph.inputs.at(-fromEnd);
    fromEnd -= graph.captureCount;
  }
  return undefined;
}

/** Where a Loop's or a Scan's body gives the next value for an input, if it is one that goes from trip to trip. */
function nextOf(op: Op, position: number): Value | undefined {
  const { body, numScanInputs = 0 } = op.attrs as { body?: Graph; numScanInputs?: number };
  if (!body || position >= op.inputs.length - body.captureCount - numScanInputs) return undefined;
  if (isOp(op, 'Loop')) return position < 2 ? undefined : body.outputs[position - 1];
  return isOp(op, 'Scan') ? body.outputs[position] : undefined;
}

/** Whether an input of a Loop or a Scan is only the first value of something that its body changes. */
export const startsState: UseTest = (op, position) => {
  let next = nextOf(op, position);
  while (isOp(next?.producer, 'Identity')) next = next?.producer?.inputs[0];
  return !!next && next !== op.subgraphs[0].inputs[position];
};

/**
 * The value inside a subgraph that an input of its op is on every trip: a capture, a slice that a Scan takes, or a
 * carried value that the body hands on unchanged, as tf2onnx has a recurrent layer's weights.
 */
export function innerValueOf(op: Op, position: number): Value | undefined {
  const captured = capturedAs(op, position);
  if (captured || !isOp(op, 'Loop', 'Scan') || startsState(op, position)) return captured;
  return op.subgraphs[0].inputs[position];
}

/** Finds the values that `isSought` holds for, and those that are carried to one. It visits each use once. */
export function reaching(graph: Graph, isSought: UseTest, isCarried = carries, found = new Set<Value>()): Set<Value> {
  for (const op of graph.ops.toReversed()) {
    const { subgraphs } = op;
    for (const subgraph of subgraphs) reaching(subgraph, isSought, isCarried, found);
    const leadsToOne = op.outputs.some((output) => found.has(output));
    op.inputs.forEach((input, position) => {
      if (!input) return;
      const inner = subgraphs.length > 0 ? innerValueOf(op, position) : undefined;
      const isOnTheWay = (leadsToOne && isCarried(op, position)) || (inner && found.has(inner));
      if (isOnTheWay || isSought(op, position)) found.add(input);
    });
  }
  return found;
}

/** Finds the values that are computed from `sources`, or from the results of an op that `isSource` holds for. */
export function computedFrom(graph: Graph, sources: Iterable<Value>, isSource = (_: Op) => false): Set<Value> {
  const found = new Set(sources);
  const visit = ({ ops }: Graph) => {
    for (const op of ops) {
      const isReached = isSource(op) || (!measures(op) && op.inputs.some((input) => input && found.has(input)));
      if (!isReached && op.subgraphs.length === 0) continue;
      if (isReached) for (const output of op.outputs) found.add(output);
      if (op.subgraphs.length === 0) continue;
      op.inputs.forEach((input, position) => {
        const inner = innerValueOf(op, position);
        if (inner && input && found.has(input)) found.add(inner);
        // After the first trip, a state may follow from any of the op's inputs.
        if (isReached && startsState(op, position)) found.add(op.subgraphs[0].inputs[position]);
      });
      op.subgraphs.forEach(visit);
    }
  };
  visit(graph);
  return found;
}
