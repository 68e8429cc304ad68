/** The ways to use a constant that tell a weight from what looks like one. */
import { DTYPES } from '../../ir/dtype.js';
import { ancestorsOf } from '../../ir/extract.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { carries, computedFrom, isLayer, MOVES, measures, reaching, startsState, type UseTest } from './weight-flow.js';

/** A bias, a scale or an embedding is read so, and so are many constants that are none. */
export const addsOrScales: UseTest = (op) => isOp(op, 'Add', 'Sum', 'Mul');
export const looksUp: UseTest = (op, position) => isOp(op, 'Gather') && position === 0 && !op.inputs[1]?.known;
export const startsRecurrence: UseTest = (op, position) =>
  isOp(op, 'RNN', 'GRU', 'LSTM') && (position === 5 || position === 6);

/** What an op of two inputs combines one of them with. */
const otherInput = (op: Op, position: number): Value | undefined => op.inputs[1 - position];

/** Dynamic quantization multiplies the scale of a weight, one for each unit, by that of the activations. */
export const scalesIntegers: UseTest = (op, position) =>
  isOp(op, 'Mul') && isOp(otherInput(op, position)?.producer, 'DynamicQuantizeLinear');

function beforeMoves(value: Value | undefined): Value | undefined {
  let source = value;
  while (isOp(source?.producer, ...MOVES)) source = source.producer.inputs[0];
  return source;
}

function isGate(value: Value | undefined): boolean {
  const op = beforeMoves(value)?.producer;
  const complemented = isOp(op, 'Sub') ? op?.inputs[1]?.producer : undefined;
  return isOp(complemented ?? op, 'Sigmoid', 'HardSigmoid');
}

/** The values that are used as a first state, also in a cell that is unrolled: gated, or multiplied by a stored matrix. */
export function findStates(graph: Graph, data: ReadonlySet<Value>): Set<Value> {
  return reaching(graph, (op, position) => {
    if (isOp(op, 'Mul')) return isGate(otherInput(op, position));
    if (isOp(op, 'MatMul', 'Gemm')) return position === 0 && !data.has(op.inputs[1] as Value);
    return startsRecurrence(op, position) || startsState(op, position);
  });
}

/** The values that are factors of the angle of a Sin or a Cos. */
export const findAngles = (graph: Graph): Set<Value> =>
  reaching(
    graph,
    (op) => isOp(op, 'Sin', 'Cos'),
    (op, position) => carries(op, position) || isOp(op, 'Mul', 'MatMul', 'Einsum'),
  );

/** Whether a layer gives one number for each position. A weight that a Loop carries has no sizes to go by. */
function hasOneUnit(layer: Op, position: number): boolean {
  const shape = layer.inputs[position]?.maybeShape;
  if (!shape || shape.length === 1) return true;
  const { transA = false, transB = false } = layer.attrs as { transA?: boolean; transB?: boolean };
  const isTransposed = position === 0 ? transA : transB;
  let axis = (position === 1) === isTransposed ? -2 : -1;
  if (isOp(layer, 'Conv')) axis = 0;
  if (isOp(layer, 'ConvTranspose')) axis = 1;
  const units = shape.at(axis);
  return units === 1 || typeof units !== 'number';
}

/** A recurrent cell adds up two products, and then its bias. */
const MOST_SUMS = 2;

/** The single numbers whose only use is as the bias of a layer of one unit. `learned` is all that follows from `weights`. */
export function findLoneBiases(graph: Graph, data: ReadonlySet<Value>, learned: ReadonlySet<Value>): Set<Value> {
  const isWeight = (value: Value | undefined) => !!value && learned.has(value) && !data.has(value);
  const lacksBias = (value: Value | undefined, sums: number): boolean => {
    const op = beforeMoves(value)?.producer;
    if (!op) return false;
    if (isOp(op, 'Add')) return sums < MOST_SUMS && op.inputs.every((term) => lacksBias(term, sums + 1));
    if (!isOp(op, 'MatMul', 'Gemm', 'Einsum', 'Conv', 'ConvTranspose') || isWeight(op.inputs[2])) return false;
    return [0, 1].some((position) => isWeight(op.inputs[position]) && hasOneUnit(op, position));
  };
  const isBias: UseTest = (op, position) => isOp(op, 'Add') && lacksBias(otherInput(op, position), 0);
  const isOtherUse: UseTest = (op, position) =>
    !isBias(op, position) && !carries(op, position) && !measures(op) && op.subgraphs.length === 0;
  const others = reaching(graph, isOtherUse);
  return new Set([...reaching(graph, isBias)].filter((value) => !others.has(value)));
}

/** The values that some layer's results follow from. Without any layers, it gives nothing. */
export function findBeforeLayers(graph: Graph): Set<Value> | undefined {
  const layers = graph.ops.filter((op) => isLayer(op) || op.subgraphs.length > 0);
  return layers.length > 0 ? ancestorsOf(layers.flatMap((op) => op.outputs)) : undefined;
}

/** After one of these, a scale or a shift belongs to a normalization that is written out, and is learned. */
const standardizes = (op: Op): boolean =>
  isOp(op, 'ReduceMean', 'ReduceL2', 'GlobalAveragePool') || op.definition.type.endsWith('Normalization');

/** Whether a constant has at most one axis, and so one number for each feature. */
export const isVector = ({ maybeShape }: Value): boolean => (maybeShape ?? []).filter((dim) => dim !== 1).length <= 1;

/** Whether broadcasting repeats `x` to fit `other`, as when one number becomes an embedding. */
const isSpreadBy = (x: Value, other: Value): boolean =>
  (other.maybeShape ?? []).some((dim, axis, shape) => dim !== 1 && x.maybeShape?.at(axis - shape.length) === 1);

/** Whether the value is `x - mean`, for a stored mean. */
const isCentered = (value: Value | undefined): boolean =>
  isOp(value?.producer, 'Sub') && !!beforeMoves(value?.producer?.inputs[1])?.constant;

/** The values that scale data from which a stored mean was taken. */
export const findScalesOfCentered = (graph: Graph): Set<Value> =>
  reaching(graph, (op, position) => isOp(op, 'Mul') && isCentered(otherInput(op, position)));

/** Ids, positions and masks are no measurements, and have no statistics. */
const isMeasured = ({ type }: Value): boolean =>
  type.kind === 'tensor' && !['int32', 'int64', 'bool'].includes(type.dtype);

/** The levels of a quantized weight. */
const holdsLevels = ({ dtype, maybeShape }: Value): boolean =>
  dtype !== 'bool' && dtype !== 'string' && DTYPES[dtype].bits <= 8 && (maybeShape?.length ?? 0) > 1;

/** The values that only shift or scale the model's input, or features that no more than fixed `tables` make of it. */
export function findInputScaling(graph: Graph, weights: readonly Value[], tables: readonly Value[]): Set<Value> {
  const fromInput = computedFrom(graph, graph.inputs.filter(isMeasured));
  const fromTables = computedFrom(graph, tables);
  const readsTable = ({ inputs }: Op) =>
    inputs.some((input) => input && fromTables.has(input) && !fromInput.has(input));
  const learns = (op: Op) => standardizes(op) || (isLayer(op) && !readsTable(op));
  const learned = computedFrom(graph, [...weights, ...graph.constants.filter(holdsLevels)], learns);
  const scalesInput: UseTest = (op, position) => {
    const x = isOp(op, 'Add', 'Mul') ? otherInput(op, position) : undefined;
    return !!x && fromInput.has(x) && !learned.has(x) && !isSpreadBy(x, op.inputs[position] as Value);
  };
  const others = reaching(graph, (op, position) => addsOrScales(op, position) && !scalesInput(op, position));
  // Without a layer after them, they are all that the model has to learn.
  const feedsLayer = reaching(graph, isLayer, () => true);
  return new Set([...reaching(graph, scalesInput)].filter((value) => feedsLayer.has(value) && !others.has(value)));
}
