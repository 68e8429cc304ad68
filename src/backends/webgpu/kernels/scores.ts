/**
 * Sums over attention's scores. Views here have the axes [batch, head of keys, member, query, key], where the members are
 * the heads of queries that share one of keys. Those of tokens have one more, for their elements.
 */
import { Scalar } from '../../../ir/scalar.js';
import { range, sizeOf } from '../../../ir/shape.js';
import { LEAST_SCORE } from '../../../kernels/attention/scores.js';
import { axesOf, repeated, withAxes } from '../../../kernels/axes.js';
import { allocateDestination } from '../../../kernels/contraction/epilogue.js';
import type { View } from '../../../kernels/schedule.js';
import { divideUp } from '../../../kernels/sizes/arithmetic.js';
import { Loop } from '../../../kernels/template/loop.js';
import { narrowed, permuted } from '../../../kernels/views.js';
import { type Offsets, offsetIn, type Shader } from '../language/shader.js';
import type { GpuSchedule } from '../schedule.js';
import { contract } from './contract.js';
import { runLoop } from './loop-kernel.js';
import { type Axes, BLOCK, type Stretch, TILE, Tile } from './tiles.js';

const HEADS = [0, 1];
const AXES = { queries: [2, 3], keys: [4] } as const;
export const KEY_AXIS = 4;
const ELEMENT_AXIS = 5;

type Side = keyof typeof AXES;
const otherOf = (side: Side): Side => (side === 'keys' ? 'queries' : 'keys');

export type Read = (view: View) => Scalar;

/** A number for each query and key. */
export interface PairFormula {
  /** The dot products that it is made of. */
  readonly products: readonly Readonly<Record<Side, View>>[];
  /** All else that `value` reads. */
  readonly views: readonly View[];
  value(read: Read, products: readonly Scalar[]): Scalar;
}

/** A query's scores in parts along the axis of the keys: the greatest of each, and its sum of exponentials below that. */
export interface Parts {
  readonly loop: Loop;
  readonly greatest: Scalar;
  readonly total: Scalar;
}

export interface ScoreSums {
  /** Starts a loop that reduces each query's parts. */
  partsOf(scores: PairFormula): Parts;
  /** Gives each token of one side the sum of the other side's `tokens`, times their weights. */
  mix(name: string, side: Side, weights: PairFormula, tokens: View, result: View): void;
}

/** For few queries or keys, which would leave tiles nearly empty. Their scores take little memory. */
export function storedScores(s: GpuSchedule, dims: readonly number[]): ScoreSums {
  const stored = new Map<PairFormula['products'][number], View>();
  const productOf = (pair: PairFormula['products'][number]): View => {
    if (!stored.has(pair)) {
      const destination = allocateDestination(s, 'float32', dims);
      contract(s, { name: 'scores', a: pair.queries, b: pair.keys, destination });
      stored.set(pair, destination.outputs[0]);
    }
    return stored.get(pair) as View;
  };
  const valueIn = (loop: Loop, { products, value }: PairFormula) => {
    const read = (view: View) => loop.read(view);
    return value(read, products.map(productOf).map(read));
  };
  return {
    partsOf(scores) {
      const loop = new Loop('statistics', dims, AXES.keys);
      return { loop, greatest: valueIn(loop, scores), total: Scalar.constant(1, 'float32') };
    },
    mix(name, side, formula, tokens, result) {
      const weights = s.allocate('float32', dims);
      const loop = new Loop('weights', dims);
      runLoop(s, loop.write(weights, valueIn(loop, formula)));
      const kept = [...HEADS, ...AXES[side], ELEMENT_AXIS];
      const order = [...kept, ...AXES[otherOf(side)]];
      const a = permuted(withAxes(weights, [...axesOf(weights), repeated(tokens.dims[ELEMENT_AXIS])]), order);
      const output = withAxes(
        result,
        kept.map((axis) => axesOf(result)[axis]),
      );
      const destination = { operands: [], results: [Scalar.input(0, 'float32')], outputs: [output] };
      contract(s, { name, a, b: permuted(tokens, order), destination });
    },
  };
}

/** A workgroup's 64 tokens of one side, which meet those of the other side a tile at a time. */
class Band {
  readonly tile: Tile;
  readonly rows: Stretch;

  constructor(
    private readonly k: Shader,
    private readonly dims: readonly number[],
    private readonly side: Side,
    private readonly head: Scalar,
    number: Scalar,
  ) {
    this.tile = new Tile(k);
    this.rows = this.#stretch(side, k.let(number.mul(TILE.size)));
  }

  #stretch(side: Side, first: Scalar): Stretch {
    return { axes: AXES[side], first, end: this.k.size(countOf(this.dims, AXES[side])) };
  }

  matrixOf(views: readonly View[]): Offsets {
    return this.k.advance(this.k.start(views), HEADS, this.head);
  }

  /** Visits the other side in slices. In each, the thread has one token, and a value for each of its own four rows. */
  forSlices(
    formula: PairFormula,
    visit: (slice: Stretch, lines: Offsets[], valueAt: (offsets: Offsets, i: number) => Scalar) => void,
  ): void {
    const { k, tile, side } = this;
    const factorOf = (operand: View, side: Stretch) => ({ operand, matrix: this.matrixOf([operand]), side });
    const lines = tile.linesOf(this.matrixOf(formula.views), this.rows, tile.row);
    const others = this.#stretch(otherOf(side), k.index(0));
    const step = (first: Scalar) => {
      const products = formula.products.map((pair) => {
        const depth = { axes: [ELEMENT_AXIS], first: k.index(0), end: k.size(pair.keys.dims[ELEMENT_AXIS]) };
        return tile.multiply(
          factorOf(pair[side], this.rows),
          factorOf(pair[otherOf(side)], { ...others, first }),
          depth,
        );
      });
      k.for(0, BLOCK.length, (j) =>
        visit({ ...others, first: k.let(first.add(j.mul(TILE.depth))) }, lines, (offsets, i) =>
          formula.value(
            (view) => k.read(view, offsets),
            products.map((sums) => sums(i, j)),
          ),
        ),
      );
    };
    k.for(0, others.end, step, TILE.size);
  }
}

const countOf = (dims: readonly number[], axes: Axes): number => sizeOf(axes.map((axis) => dims[axis]));

const flopsOf = (dims: readonly number[], tokens: readonly View[]): number =>
  2 * sizeOf(dims) * tokens.reduce((sum, view) => sum + view.dims[ELEMENT_AXIS], 0);

/** Each tile of scores goes from registers into the next product, so memory is linear in the length. */
export function tiledScores(s: GpuSchedule, dims: readonly number[]): ScoreSums {
  const bandsOf = (side: Side) => [divideUp(countOf(dims, AXES[side]), TILE.size), countOf(dims, HEADS)];
  return {
    partsOf(scores) {
      // The threads that share a row each keep a part.
      const partDims = dims.with(KEY_AXIS, TILE.depth);
      const both = s.allocate('float32', [2, ...partDims]);
      const outputs = range(0, 2).map((at) => withAxes(narrowed(both, 0, at, 1), axesOf(both).slice(1)));
      const grid = bandsOf('queries');
      s.launch(
        { name: 'attentionStatistics', groups: sizeOf(grid), flops: flopsOf(dims, [scores.products[0].keys]) },
        (k) => {
          const [number, head] = k.positionIn(grid);
          const band = new Band(k, dims, 'queries', head, number);
          const { tile, rows } = band;
          const running = BLOCK.map(() => ({ greatest: k.local(LEAST_SCORE), total: k.local(k.zero('float32')) }));
          band.forSlices(scores, (slice, lines, scoreAt) =>
            tile.at(lines, slice, tile.column, (offsets) => {
              for (const [i, { greatest, total }] of running.entries()) {
                const score = k.let(scoreAt(offsets[i], i));
                const raised = k.let(greatest.value.max(score));
                total.set(total.value.mul(greatest.value.sub(raised).exp()).add(score.sub(raised).exp()));
                greatest.set(raised);
              }
            }),
          );
          const part = k.advance(band.matrixOf(outputs), AXES.keys, tile.column);
          for (const [i, { greatest, total }] of running.entries()) {
            const row = tile.positionOf(rows, tile.row, i);
            k.if(row.less(rows.end), () => {
              const offsets = k.advance(part, rows.axes, row);
              k.store(outputs[0], offsetIn(offsets, outputs[0]), greatest.value);
              k.store(outputs[1], offsetIn(offsets, outputs[1]), total.value);
            });
          }
        },
      );
      const loop = new Loop('statistics', partDims, AXES.keys);
      return { loop, greatest: loop.read(outputs[0]), total: loop.read(outputs[1]) };
    },
    mix(name, side, weights, tokens, result) {
      const width = tokens.dims[ELEMENT_AXIS];
      const grid = [divideUp(width, TILE.size), ...bandsOf(side)];
      const flops = flopsOf(dims, [tokens, ...weights.products.map(({ keys }) => keys)]);
      s.launch({ name, groups: sizeOf(grid), flops }, (k) => {
        const [across, number, head] = k.positionIn(grid);
        const band = new Band(k, dims, side, head, number);
        const { tile, rows } = band;
        const columns = { axes: [ELEMENT_AXIS], first: k.let(across.mul(TILE.size)), end: k.size(width) };
        const factor = { operand: tokens, matrix: band.matrixOf([tokens]), side: columns };
        const loadTokens = tile.loader(tile.right, factor, AXES[otherOf(side)]);
        const sums = tile.zeros();
        band.forSlices(weights, (slice, lines, weightAt) => {
          tile.stage(tile.left, lines, slice, tile.column, tile.row, weightAt);
          loadTokens(slice);
          tile.accumulate(sums);
        });
        tile.forEach(band.matrixOf([result]), rows, columns, tile.indexable(sums), (offsets, sum) =>
          k.store(result, offsetIn(offsets, result), sum),
        );
      });
    },
  };
}
