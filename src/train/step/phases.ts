/** The parts of a training step. A trainer runs each as a job of its own, and the exported step joins them. */
import { appendGradients } from '../../autograd/gradient-pass.js';
import { GraphBuilder } from '../../ir/builder.js';
import type { DType } from '../../ir/dtype.js';
import type { Value } from '../../ir/graph.js';
import { normalizeAxis } from '../../ir/shape.js';
import { tensorType } from '../../ir/value-type.js';
import { castTo } from '../../ops/core/shape-tools.js';
import { GatherGradOp } from '../../ops/indexing/gather.js';
import { RowSumsOp, timesRead } from '../../ops/indexing/row-sums.js';
import type { Clock } from '../optimizers/optimizer.js';
import type { Objective } from './objective.js';
import { type Cell, cellName, readRowsCell, type Setup } from './setup.js';

/** A builder in which the trainer's state is read and written by name. */
export class StepBuilder extends GraphBuilder {
  /** The input for each cell that was read before it was written. */
  readonly reads = new Map<string, Value>();
  readonly writes = new Map<string, Value>();

  constructor(readonly setup: Setup) {
    super();
    this.reserveNames(setup.cells.keys());
  }

  /** What the cell held when the graph started. */
  initial(name: string): Value {
    const { type, dims } = this.setup.cells.get(name) as Cell;
    const input = this.reads.get(name) ?? this.graph.addInput(name, tensorType(type, dims));
    this.reads.set(name, input);
    return input;
  }

  read(name: string): Value {
    return this.writes.get(name) ?? this.initial(name);
  }

  readGradient(weight: string, part: GradientPart): Value {
    const cell = cellName(weight, part);
    const rows = readRowsCell(weight);
    const isSparse = part === 'gradient' && this.setup.cells.has(rows) && !this.writes.has(cell);
    return isSparse ? this.where(this.read(rows), this.read(cell), 0) : this.read(cell);
  }
}

/** Adds the forward and the backward pass. Gives the objective's results, its count if it has one, and what is fetched. */
export function appendGradientPhase(b: StepBuilder, objective: Objective): Record<'results' | 'fetched', Value[]> {
  const { graph, batch, statistics, fetches } = objective;
  const { weights, cells, recompute } = b.setup;
  const asked = fetches.filter(({ isGradient }) => isGradient).map(({ value }) => value);
  const wrt = [...new Set([...graph.inputs.slice(batch.length, batch.length + weights.length), ...asked])];
  const { copyOf, gradients } = appendGradients(b, graph, {
    of: [graph.outputs[0]],
    wrt,
    seed: (loss) => b.constant(1, loss.dtype),
    source: ({ name, constant }) => (!constant && cells.has(name) ? b.read(name) : undefined),
    recompute,
  });
  for (const [position, name] of weights.entries()) b.writes.set(cellName(name, 'gradient'), gradients[position]);
  const results = graph.outputs.map(copyOf);
  const updated = results.splice(results.length - statistics.length);
  for (const [position, name] of statistics.entries()) b.writes.set(cellName(name, 'pending'), updated[position]);
  b.phase = 'update';
  const fetched = fetches.map(({ value, isGradient }) => (isGradient ? gradients[wrt.indexOf(value)] : copyOf(value)));
  return { results, fetched };
}

/** Leaves out the rows of an embedding's gradient that no index names, unless the loss also uses the table as a whole. */
export function makeTableGradientsSparse(b: StepBuilder): void {
  for (const name of b.setup.weights.filter((weight) => b.setup.cells.has(readRowsCell(weight)))) {
    const cell = cellName(name, 'gradient');
    const { producer } = b.read(cell);
    const [rows, width] = b.initial(name).dims;
    if (producer instanceof GatherGradOp && normalizeAxis(producer.attrs.axis, 2) === 0) {
      const [slices, indices] = producer.inputs as Value[];
      b.writes.set(cell, b.append(new RowSumsOp({ rows, width }), [slices, indices])[0]);
      b.writes.set(readRowsCell(name), b.unsqueeze(b.greater(timesRead(b, indices, rows), 0), [1]));
    } else b.writes.set(readRowsCell(name), b.expand(b.constant(true), [rows, 1]));
  }
}

/** Which of a weight's cells holds a gradient. */
export type GradientPart = 'gradient' | 'accumulated';

/** The one reduction of each gradient. It is not finite if any element is not, and it gives the norm to clip by. */
export function appendSquaredNorm(b: StepBuilder, part: GradientPart, least: DType = 'float32'): Value {
  const gradients = b.setup.weights.map((name) => b.readGradient(name, part));
  const type = gradients.some(({ dtype }) => dtype === 'float64') ? 'float64' : least;
  const squaredNorm = (gradient: Value) =>
    gradient.producer instanceof RowSumsOp
      ? gradient.producer.squaredNorm(b, type)
      : b.reduceSumSquare(castTo(b, gradient, type), { keepdims: false });
  return b.sum(gradients.map(squaredNorm));
}

/** The least number that becomes an infinity when a snapshot rounds it to float16. */
const FLOAT16_OVERFLOW = 65520;

/** Where each running statistic stops being finite, in the type that the model stores it in. */
export const limitOf = ({ model }: Setup, statistic: string): number =>
  model.value(statistic).dtype === 'float16' ? FLOAT16_OVERFLOW : Infinity;

/** How many of the new running statistics are not finite. The loss need not show it: an infinite variance gives zeros. */
export function appendStatisticFaults(b: StepBuilder): Value {
  const faults = b.setup.statistics.map((name) => {
    const isSound = b.less(b.abs(b.read(cellName(name, 'pending'))), limitOf(b.setup, name));
    return b.reduceSum(castTo(b, b.not(isSound), 'float32'), { keepdims: false });
  });
  return b.sum(faults);
}

export function commitStatistics(b: StepBuilder): void {
  for (const name of b.setup.statistics) b.writes.set(name, b.read(cellName(name, 'pending')));
}

/**
 * A round keeps the weighted mean of its gradients, which unlike their sum stays within their range. `share` is that
 * of the new batch. The first gradient of a round replaces the mean, so nothing is ever zeroed.
 */
export function appendAccumulation(b: StepBuilder, isFirst: Value, share: (type: DType) => Value): void {
  for (const name of b.setup.weights) {
    const cell = cellName(name, 'accumulated');
    const gradient = b.readGradient(name, 'gradient');
    const newShare = share(gradient.dtype);
    const mean = b.add(b.mul(b.read(cell), b.sub(1, newShare)), b.mul(gradient, newShare));
    b.writes.set(cell, b.where(isFirst, gradient, mean));
  }
}

/** Keeps the clipping factor finite for a gradient of zero. It is PyTorch's. */
export const CLIP_EPSILON = 1e-6;

export interface UpdateScalars {
  clock(group: number, type: DType): Clock;
  /** What gradients are multiplied by, to clip them. */
  scale(type: DType): Value;
}

/** As in PyTorch, an average starts as a copy of the first update's weights. It is zeros until then. */
function appendAverages(b: StepBuilder, names: readonly string[], decay: number, clock: Clock): void {
  const count = clock.count();
  const share = b.where(b.equal(count, 1), b.constant(1, count.dtype), 1 - decay);
  for (const name of names) {
    const cell = cellName(name, 'ema');
    b.writes.set(cell, b.add(b.read(cell), b.mul(b.sub(b.read(name), b.read(cell)), share)));
  }
}

export function appendUpdatePhase(b: StepBuilder, scalars: UpdateScalars): void {
  const { groups, clipNorm, accumulate, ema } = b.setup;
  groups.forEach(({ weights, rule }, group) => {
    for (const type of new Set(weights.map((name) => b.read(name).dtype))) {
      const clock = scalars.clock(group, type);
      const update = rule.begin(b, clock);
      const names = weights.filter((name) => b.read(name).dtype === type);
      const scale = clipNorm === undefined ? undefined : scalars.scale(type);
      for (const name of names) {
        const gradient = b.readGradient(name, accumulate > 1 ? 'accumulated' : 'gradient');
        const slots = Object.fromEntries(Object.keys(rule.slots).map((part) => [part, b.read(cellName(name, part))]));
        b.writes.set(
          name,
          b.scope(name, () => update(b.read(name), scale ? b.mul(gradient, scale) : gradient, slots)),
        );
        for (const [part, value] of Object.entries(slots)) b.writes.set(cellName(name, part), value);
      }
      if (ema !== undefined) appendAverages(b, names, ema, clock);
    }
  });
}
