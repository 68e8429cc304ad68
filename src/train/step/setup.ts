/** Decides, from a model and the options, what is trained and what has to be kept from step to step. */
import { findPath } from '../../autograd/path.js';
import type { DType } from '../../ir/dtype.js';
import { computeType } from '../../ir/dtype.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf, zeros } from '../../ir/tensor-tools.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import {
  hasModes,
  inInferenceMode,
  isBatchNorm,
  STATISTICS,
  trainsByDefault,
  withOwnStatistics,
} from '../../passes/training-mode.js';
import type { RunOptions } from '../../runtime/engine.js';
import type { Loss } from '../losses/measure.js';
import { type Group, Optimizer } from '../optimizers/optimizer.js';
import { adam } from '../optimizers/optimizers.js';
import { checkCount, checkNumber } from '../settings.js';
import { type Selection, select, selectAmongAll, selectSome, weightsIn } from '../weights/selection.js';
import { buildObjective } from './objective.js';

/** The options of a trainer that stands alone. */
export interface SetupOptions extends RunOptions {
  /** A made loss such as `crossEntropy()`, the name of a scalar in the graph, or a function that builds one. */
  readonly loss: Loss | string;
  /** `adam()` by default. */
  readonly optimizer?: Optimizer;
  /** The weights to train: by default, all of the model's `parameters`. A list may also name other constants. */
  readonly trainable?: Selection;
  /** Weights to leave out of `trainable`. */
  readonly frozen?: Selection;
  /** Scales the gradients down, where their joint norm is above this. */
  readonly clipNorm?: number;
  /** Updates once in this many steps, as from one batch that joins theirs. `fit` also finishes its last round. */
  readonly accumulate?: number;
  /**
   * More BatchNormalization and Dropout nodes to run in training mode, by name, or `true` for all. By default those
   * do that the file has in that mode, and those that `layers` made. With `false`, none does.
   */
  readonly trainingMode?: boolean | Selection;
  /** Which forward values the backward pass computes again to save memory, as in `differentiate`. */
  readonly recompute?: 'marked' | 'auto' | 'none';
  /** Keeps a moving average of the weights, with this share of its past at each update, such as 0.999. */
  readonly ema?: number;
  /** Decides the order of the data, and what Dropout drops. It is 0 by default. */
  readonly seed?: number;
}

/** One tensor that stays on the device. */
export interface Cell {
  readonly type: DType;
  readonly dims: Dims;
  /** Its first contents, or the number that it is filled with. */
  readonly initial: Tensor | number;
  /** Whether it only carries a result from one phase of a step to the next. */
  readonly isScratch: boolean;
}

export interface Setup {
  /** In inference mode. Snapshots are made from it. */
  readonly model: AnyModel;
  readonly loss: Loss | string;
  readonly optimizer: string;
  readonly groups: readonly Group[];
  readonly weights: readonly string[];
  readonly statistics: readonly string[];
  /** The constants that are variables: the weights, the statistics, and then any that are not trained here. */
  readonly held: readonly string[];
  /** The nodes in training mode, by the name of their first output. */
  readonly training: ReadonlySet<string>;
  readonly cells: ReadonlyMap<string, Cell>;
  /** The cells that make up the state between steps. */
  readonly kept: readonly string[];
  readonly clipNorm: number | undefined;
  /** The gradients' squared norm has to stay below this. */
  readonly largestSquare: number;
  readonly accumulate: number;
  readonly ema: number | undefined;
  readonly recompute: SetupOptions['recompute'];
  /** Whether ops that an exporter took apart are differentiated whole. */
  readonly recognizes: boolean;
}

/** The name of something that is kept for a weight or a statistic. */
export const cellName = (owner: string, part: string): string => `${owner}:${part}`;
/** Says which rows of a table's gradient cell count. The others stand for zeros, whatever they hold. */
export const readRowsCell = (table: string): string => cellName(cellName(table, 'gradient'), 'rows');
export const ownerOf = (cell: string): string => cell.slice(0, Math.max(0, cell.lastIndexOf(':')));

/** The cell of a constant of the model. */
export function cellFor(value: Value): Cell {
  return { type: computeType(value.dtype), dims: value.dims, initial: value.constant as Tensor, isScratch: false };
}

export function firstContents({ type, dims, initial }: Cell): Tensor {
  if (initial instanceof Tensor) return initial.type === type ? initial : tensorOf(type, numbersOf(initial), dims);
  return initial === 0 ? zeros(type, dims) : tensorOf(type, new Float64Array(sizeOf(dims)).fill(initial), dims);
}

/** The setup with more constants as variables, which a step reads and does not write. */
export function withUntrained(setup: Setup, constants: readonly Value[]): Setup {
  const names = constants.map(({ name }) => name);
  return {
    ...setup,
    held: [...setup.held, ...names],
    kept: [...setup.kept, ...names],
    cells: new Map([...setup.cells, ...constants.map((value) => [value.name, cellFor(value)] as const)]),
  };
}

const LARGEST_FLOAT32 = 2 ** 128 - 2 ** 104;

/** All optimizers but SGD keep squares of gradients. One that overflows would stop its weight for good. */
function largestSquareFor(
  model: AnyModel,
  weights: readonly string[],
  optimizer: Optimizer,
  clipNorm?: number,
): number {
  if (optimizer.name === 'sgd' || clipNorm !== undefined) return Infinity;
  return weights.every((name) => model.value(name).dtype === 'float64') ? Number.MAX_VALUE : LARGEST_FLOAT32;
}

function nodesToTrain(model: AnyModel, mode: SetupOptions['trainingMode']): Set<string> {
  const nodes = model.graph.ops.filter(hasModes);
  const names = nodes.map(({ name }) => name);
  const chosen = new Set(typeof mode === 'boolean' || !mode ? [] : selectSome('trainingMode', mode, { usual: names }));
  const trains = (op: Op) => (typeof mode === 'boolean' ? mode : chosen.has(op.name) || trainsByDefault(op));
  return new Set(nodes.filter(trains).map(({ outputs }) => outputs[0].name));
}

function candidatesOf(model: AnyModel, { trainable, frozen }: SetupOptions): string[] {
  const choices = weightsIn(model);
  const { usual } = choices;
  if (usual.length === 0 && !Array.isArray(trainable)) {
    const advice = 'If it is quantized, call dequantize(model) first. Other constants can be listed in "trainable".';
    fail('NOTHING_TO_TRAIN', `There is nothing to train: the model has no float weights. ${advice}`);
  }
  const left = new Set(frozen ? selectSome('frozen', frozen, choices) : []);
  const wanted = trainable ? select('trainable', trainable, choices) : usual;
  const chosen = wanted.filter((name) => !left.has(name));
  if (chosen.length > 0) return chosen;
  const [other] = trainable && wanted.length === 0 ? selectAmongAll('trainable', trainable, choices) : [];
  const advice = other ? `${quote(other)} is not taken for one: list it by name to train it.` : suggest('', usual);
  return fail('NOTHING_TO_TRAIN', `There is nothing to train: no weight is selected. ${advice}`);
}

/** As in PyTorch, a weight that the loss does not depend on is left alone, and does not decay. */
function reachedByLoss(model: AnyModel, loss: Loss | string, held: readonly string[]): string[] {
  const { graph, batch } = buildObjective({ model, held, loss, training: new Set() });
  const inputs = graph.inputs.slice(batch.length);
  const path = findPath(graph, [graph.outputs[0]], inputs);
  const reached = held.filter((_, position) => path.has(inputs[position]));
  if (reached.length === 0)
    fail('NOTHING_TO_TRAIN', 'There is nothing to train: no gradient of the loss reaches a selected weight.');
  return reached;
}

/** A smaller table has most of its rows read by every batch. */
const LEAST_SPARSE_ROWS = 2048;

function isEmbedding({ dims, uses }: Value): boolean {
  const isLookUp = ({ op, position }: Value['uses'][number]) => isOp(op, 'Gather') && position === 0;
  return dims.length === 2 && dims[0] >= LEAST_SPARSE_ROWS && uses.length === 1 && isLookUp(uses[0]);
}

function cellsOf(
  { model, groups, weights, statistics, accumulate, ema }: Omit<Setup, 'cells' | 'kept'>,
  hasSparseGradients: boolean,
): Map<string, Cell> {
  const cells = new Map<string, Cell>();
  const add = (owner: string, kept: Readonly<Record<string, number>>, scratch: string) => {
    const like = cellFor(model.value(owner));
    cells.set(owner, like);
    for (const [part, initial] of Object.entries(kept)) cells.set(cellName(owner, part), { ...like, initial });
    cells.set(cellName(owner, scratch), { ...like, initial: 0, isScratch: true });
  };
  const others = { ...(accumulate > 1 && { accumulated: 0 }), ...(ema !== undefined && { ema: 0 }) };
  for (const { weights, rule } of groups) {
    for (const name of weights) add(name, { ...rule.slots, ...others }, 'gradient');
  }
  for (const name of statistics) add(name, {}, 'pending');
  const tables = hasSparseGradients ? weights.map((name) => model.value(name)).filter(isEmbedding) : [];
  for (const { name, dims } of tables)
    cells.set(readRowsCell(name), { type: 'bool', dims: [dims[0], 1], initial: 1, isScratch: true });
  return cells;
}

export function setUp(given: AnyModel, options: SetupOptions): Setup {
  const { loss, optimizer = adam(), clipNorm, accumulate = 1, ema, recompute } = options;
  if (!loss) fail('INVALID_ARGUMENT', 'A trainer needs a loss, such as { loss: crossEntropy() }.');
  if (!(optimizer instanceof Optimizer)) fail('INVALID_ARGUMENT', 'optimizer must be a made one, such as adam().');
  checkNumber('seed', options.seed ?? 0, 'a finite number');
  checkCount('accumulate', accumulate);
  checkNumber('ema', ema ?? 0, 'at least 0 and below 1');
  checkNumber('clipNorm', clipNorm ?? 1, 'a number above 0');

  const training = nodesToTrain(given, options.trainingMode);
  const trains = (op: Op) => training.has(op.outputs[0]?.name);
  const model = withOwnStatistics(inInferenceMode(given), trains);
  const norms = model.graph.ops.filter((op) => isBatchNorm(op) && trains(op));
  const running = new Set(
    norms.flatMap(({ inputs }) => STATISTICS.map((position) => (inputs[position] as Value).name)),
  );
  const weights = reachedByLoss(
    model,
    loss,
    candidatesOf(model, options).filter((name) => !running.has(name)),
  );
  const choices = weightsIn(model);
  const groups = optimizer.group(weights, { ...choices, usual: [...new Set([...choices.usual, ...weights])] });
  const statistics = [...running];
  const held = [...weights, ...running];
  const setup = {
    model,
    loss,
    optimizer: optimizer.name,
    groups,
    weights,
    statistics,
    held,
    training,
    clipNorm,
    largestSquare: largestSquareFor(model, weights, optimizer, clipNorm),
    accumulate,
    ema,
    recompute,
    recognizes: !options.disable?.includes('recognize'),
  };
  const cells = cellsOf(setup, !options.disable?.includes('sparse-gradients'));
  const kept = [...cells.keys()].filter((name) => !cells.get(name)?.isScratch);
  return { ...setup, cells, kept };
}
