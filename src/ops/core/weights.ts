/** Tells a file's weights from its other constants, by what reads them and what they hold. A file itself does not say. */
import { isFloat } from '../../ir/dtype.js';
import type { Graph, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import type { Tensor } from '../../ir/tensor.js';
import { fixedTableIn, holdsFallingNumbers, holdsMask, holdsZeros } from './fixed-tables.js';
import { capturedAs, computedFrom, measures, reaching, takesWeight } from './weight-flow.js';
import {
  addsOrScales,
  findAngles,
  findBeforeLayers,
  findInputScaling,
  findLoneBiases,
  findScalesOfCentered,
  findStates,
  isVector,
  looksUp,
  scalesIntegers,
  startsRecurrence,
} from './weight-uses.js';

/** Why a float constant is not taken for a weight. */
export const REASONS = {
  empty: 'it is empty',
  number: 'a single number',
  state: 'a first state of zeros',
  sinusoids: 'a table of sinusoids, such as positions or a Fourier basis',
  bands: 'a bank of band filters, such as mel filters',
  window: 'a window or a filter of a signal',
  frequencies: 'the frequencies of a position encoding',
  mask: 'a mask',
  decoder: 'a table after the last layer, such as anchor boxes',
  scaling: 'it shifts or scales the input before the first layer',
  statistic: 'a running statistic',
  step: 'the scale of a quantized weight',
  unread: 'no layer takes it as a weight',
} as const;

export type Reason = keyof typeof REASONS;

/** What frameworks call their weights. It decides only where the graph leaves it open. */
const WEIGHT_NAME = /(^|[./_])(weight|bias|gamma|beta)(:0)?$|batchnorm\/(mul|sub)|lora/i;

/** Each call of a function brings the same tensor again. */
function once<T>(test: (data: Tensor) => T): (data: Tensor) => T {
  const results = new Map<Tensor, T>();
  return (data) => {
    if (!results.has(data)) results.set(data, test(data));
    return results.get(data) as T;
  };
}

/** Judges each constant without regard to the others. */
function firstJudge(graph: Graph, data: ReadonlySet<Value>, inLayers: ReadonlySet<Value>) {
  const beforeLayers = findBeforeLayers(graph);
  const arithmetic = reaching(graph, addsOrScales);
  const lookedUp = reaching(graph, looksUp);
  const firstStates = reaching(graph, startsRecurrence);
  const statistics = reaching(graph, (op, position) => isOp(op, 'BatchNormalization') && position >= 3);
  const states = findStates(graph, data);
  const angles = findAngles(graph);
  const steps = reaching(graph, scalesIntegers);
  const tableIn = once(fixedTableIn);
  const isMask = once(holdsMask);
  const isZero = once(holdsZeros);

  return (value: Value): Reason | undefined => {
    const tensor = value.constant as Tensor;
    const isNamedAsOne = WEIGHT_NAME.test(value.name);
    if (tensor.size === 0) return 'empty';
    // A scalar is a literal, even where it is spread into a bias of zeros.
    if (tensor.dims.length === 0)
      return value.uses.some(({ op, position }) => isOp(op, 'PRelu') && position === 1) ? undefined : 'number';
    if (states.has(value) && !isNamedAsOne && isZero(tensor)) return 'state';
    if (angles.has(value) && isVector(value) && holdsFallingNumbers(tensor)) return 'frequencies';
    const table = tableIn(tensor);
    if (table) return table;
    if (inLayers.has(value)) return undefined;
    if (steps.has(value)) return 'step';
    if (firstStates.has(value)) return isZero(tensor) ? 'state' : undefined;
    if (!arithmetic.has(value) && !lookedUp.has(value)) return statistics.has(value) ? 'statistic' : 'unread';
    if (isMask(tensor)) return 'mask';
    if (tensor.size === 1 && !isNamedAsOne) return 'number';
    const isAfterLayers = beforeLayers && !beforeLayers.has(value);
    return isAfterLayers && !isVector(value) && !lookedUp.has(value) ? 'decoder' : undefined;
  };
}

/** For each float constant of a graph, why it is no weight, or `undefined` if it is one. */
export function judgeConstants(graph: Graph): Map<Value, Reason | undefined> {
  const floats = graph.constants.filter(({ dtype }) => isFloat(dtype));
  if (floats.length === 0) return new Map();
  const data = computedFrom(graph, graph.inputs);
  const inLayers = reaching(graph, takesWeight);
  const judge = firstJudge(graph, data, inLayers);
  const reasons = new Map(floats.map((value) => [value, judge(value)]));
  const weights = floats.filter((value) => !reasons.get(value));

  const biases = findLoneBiases(graph, data, computedFrom(graph, weights));
  for (const value of floats) if (reasons.get(value) === 'number' && biases.has(value)) reasons.set(value, undefined);

  // A table that is added to the input is one of positions. Statistics have a number for each feature.
  const scales = findScalesOfCentered(graph);
  const mayBeStatistic = (value: Value) =>
    (isVector(value) || scales.has(value)) && !inLayers.has(value) && !WEIGHT_NAME.test(value.name);
  const certain = weights.filter((value) => !mayBeStatistic(value));
  const tables = floats.filter((value) => ['sinusoids', 'bands', 'window'].includes(reasons.get(value) ?? ''));
  const scaling = findInputScaling(graph, certain, tables);
  for (const value of weights) {
    if (mayBeStatistic(value) && scaling.has(value)) reasons.set(value, 'scaling');
  }
  return reasons;
}

/** Makes constants weights, and forgets what was computed from their first values. */
export function markParameters(weights: Iterable<Value>): void {
  const stale = new Set(weights);
  for (const value of stale) value.isParameter = true;
  for (const value of stale) {
    value.known = undefined;
    for (const { op, position } of value.uses) {
      if (measures(op)) continue;
      for (const next of [...op.outputs, capturedAs(op, position)]) if (next?.known) stale.add(next);
    }
  }
}
