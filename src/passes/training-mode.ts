/** Switches BatchNormalization and Dropout between their two modes. */
import { GraphBuilder } from '../ir/builder.js';
import { fail } from '../ir/errors.js';
import { Graph, type Op, type Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import type { Model } from '../ir/model.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import type { Tensor } from '../ir/tensor.js';
import { numbersOf } from '../ir/tensor-tools.js';
import { isMarked, rewriteModel } from './rewrite-model.js';

/** Ends the name of a node that trains by default. A name is the one mark that every ONNX tool keeps. */
export const TRAINS_SUFFIX = '.trains';

/** Where BatchNormalization takes its running mean and variance. */
export const STATISTICS = [3, 4] as const;

export const isBatchNorm = (op: Op): boolean => isOp(op, 'BatchNormalization');
export const hasModes = (op: Op): boolean => isOp(op, 'BatchNormalization', 'Dropout');

function isInTrainingMode(op: Op): boolean {
  if (isBatchNorm(op)) return !!(op.attrs as { trainingMode?: boolean }).trainingMode;
  const flag = isOp(op, 'Dropout') ? op.inputs[2] : undefined;
  const data = flag?.known ?? flag?.constant;
  return !!data && numbersOf(data)[0] !== 0;
}

export const trainsByDefault = (op: Op): boolean => isInTrainingMode(op) || isMarked(op, TRAINS_SUFFIX);

/** Adds the node in training mode. A BatchNormalization then also gives its new running mean and variance. */
export function copyTraining(b: GraphBuilder, op: Op, inputs: Op['inputs']): readonly Value[] {
  if (!isBatchNorm(op)) return b.copy(op, [inputs[0], inputs[1], b.constant(true, 'bool')]);
  return b.copy(Object.assign(op.withAttributes({ trainingMode: true }), { outputCount: 3 }), inputs);
}

const hasTrainingNodes = (graph: Graph): boolean =>
  graph.ops.some((op) => isInTrainingMode(op) || op.subgraphs.some(hasTrainingNodes));

const TO_INFERENCE: Rewrite = {
  op(op, inputs, b) {
    if (op.subgraphs.some(hasTrainingNodes)) {
      const graphs = Object.entries(op.attrs).filter((entry): entry is [string, Graph] => entry[1] instanceof Graph);
      const lenient = () => Object.assign(new GraphBuilder(), { lenient: true });
      const changes = graphs.map(([name, graph]) => [name, rebuild(graph, TO_INFERENCE, lenient())]);
      return b.copy(op.withAttributes(Object.fromEntries(changes)), inputs);
    }
    if (!isInTrainingMode(op)) return undefined;
    if (!isBatchNorm(op)) return b.copy(op, inputs.slice(0, inputs[1] ? 2 : 1));
    const [y] = b.copy(Object.assign(op.withAttributes({ trainingMode: false }), { outputCount: 1 }), inputs);
    return [y, ...STATISTICS.map((position) => inputs[position] as Value)];
  },
};

/** The model itself, if no node of it is in training mode. */
export const inInferenceMode = <In, Out>(model: Model<In, Out>): Model<In, Out> =>
  hasTrainingNodes(model.graph) ? rewriteModel(model, TO_INFERENCE) : model;

/** Exporters store equal tensors once, so a running mean of zeros may also be a bias, or sit behind an Identity. */
const isOwnStatistic = ({ constant, uses }: Value, position: number): boolean =>
  !!constant && uses.every((use) => isBatchNorm(use.op) && use.position === position);

function dataBehind(value: Value, reader: Op): Tensor {
  const data = value.constant ?? value.known;
  if (data) return data;
  if (isOp(value.producer, 'Identity', 'Cast')) return dataBehind(value.producer?.inputs[0] as Value, reader);
  return fail('INVALID_GRAPH', `${reader} cannot train: its running statistic ${value} is computed, not stored.`);
}

/** Gives each of these nodes running statistics that can change without changing anything else. */
export function withOwnStatistics<In, Out>(model: Model<In, Out>, trains: (op: Op) => boolean): Model<In, Out> {
  const lacksThem = (op: Op) =>
    isBatchNorm(op) && trains(op) && !STATISTICS.every((at) => isOwnStatistic(op.inputs[at] as Value, at));
  if (!model.graph.ops.some(lacksThem)) return model;
  return rewriteModel(model, {
    op(op, inputs, b) {
      if (!lacksThem(op)) return undefined;
      const own = STATISTICS.map((at) => b.adopt(dataBehind(op.inputs[at] as Value, op)));
      return b.copy(op, [...inputs.slice(0, STATISTICS[0]), ...own]);
    },
  });
}
