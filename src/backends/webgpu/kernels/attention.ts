/** Attention and its gradient. The softmax's statistics come first, and each result is then one weighted sum of tokens. */
import type { Scalar } from '../../../ir/scalar.js';
import { type Dims, repeat, sizeOf } from '../../../ir/shape.js';
import { LEAST_SCORE } from '../../../kernels/attention/scores.js';
import { type Axis, axesOf, broadcast, divided, repeated, withAxes } from '../../../kernels/axes.js';
import type { View } from '../../../kernels/schedule.js';
import { Loop } from '../../../kernels/template/loop.js';
import { positions } from '../../../kernels/template/readable.js';
import { narrowed } from '../../../kernels/views.js';
import { AttendGradOp, AttendOp, computesInFloat32 } from '../../../ops/attention/attend.js';
import { hashToUnit } from '../../../ops/random/uniform.js';
import { pinnedEntry } from '../../compiled/kernel-table.js';
import type { KernelEntry } from '../../compiled/registry.js';
import type { GpuSchedule } from '../schedule.js';
import { runLoop } from './loop-kernel.js';
import { KEY_AXIS, type PairFormula, type Read, type ScoreSums, storedScores, tiledScores } from './scores.js';
import { TILE } from './tiles.js';

type Operands = Readonly<Record<'q' | 'k' | 'v', View> & Partial<Record<'bias' | 'first' | 'end' | 'randomKey', View>>>;
/** What is known of each query. */
type QueryFacts = Partial<Record<'first' | 'end' | 'randomKey' | 'greatest' | 'reciprocal' | 'mean', View>>;

/** Results lie as [batch, token, head, element], so that merging their heads copies nothing. */
const TOKENS_FIRST = [0, 2, 1, 3];

class Attention {
  /** Of the scores. */
  readonly dims: Dims;
  readonly sums: ScoreSums;
  readonly scores: PairFormula['products'][number];
  readonly #given: QueryFacts;
  readonly #bias: View | undefined;
  readonly #keyNumbers: View;
  readonly #pairNumbers: View;

  constructor(
    private readonly s: GpuSchedule,
    { q, k, v, bias, first, end, randomKey }: Operands,
    private readonly settings: AttendOp['attrs'],
    [batch, heads, queries]: Dims,
  ) {
    const groups = settings.grouped ? k.dims[1] : heads;
    const keys = v.dims[2];
    this.dims = [batch, groups, groups && heads / groups, queries, keys];
    this.sums = (Math.min(queries, keys) > TILE.depth ? tiledScores : storedScores)(s, this.dims);
    this.scores = { queries: this.ofQueries(q), keys: this.ofKeys(k) };
    this.#given = {
      first: first && this.ofPairs(first),
      end: end && this.ofPairs(end),
      randomKey: randomKey && this.ofPairs(randomKey),
    };
    this.#bias = bias && this.ofPairs(bias);
    this.#keyNumbers = positions(this.dims, repeat(0, KEY_AXIS).concat(1));
    this.#pairNumbers = randomKey ? positions(this.dims) : this.#keyNumbers;
  }

  #byGroups(view: View, last: number, finish: (last: Axis) => Axis[]): View {
    const [samples, groups, members, queries] = this.dims;
    const [batch, head, query, rest] = axesOf(broadcast(view, [samples, groups * members, queries, last]));
    const heads = groups === 0 ? [head, head] : divided(head, groups);
    return withAxes(view, [batch, ...heads, query, ...finish(rest)]);
  }

  ofPairs(view: View): View {
    return this.#byGroups(view, this.dims[KEY_AXIS], (key) => [key]);
  }

  ofQueries(view: View): View {
    return this.#byGroups(view, view.dims[3], (element) => [repeated(this.dims[KEY_AXIS]), element]);
  }

  ofKeys(view: View): View {
    const [samples, groups, members, queries, keys] = this.dims;
    const [batch, group, key, element] = axesOf(broadcast(view, [samples, groups, keys, view.dims[3]]));
    return withAxes(view, [batch, group, repeated(members), repeated(queries), key, element]);
  }

  /** The score before the masks. */
  capped(product: Scalar): Scalar {
    const { scale, softcap } = this.settings;
    return softcap > 0
      ? product
          .mul(scale / softcap)
          .unary('tanh')
          .mul(softcap)
      : product.mul(scale);
  }

  #score(read: Read, product: Scalar, { first, end }: QueryFacts): Scalar {
    const key = read(this.#keyNumbers);
    let score = this.#bias ? this.capped(product).add(read(this.#bias)) : this.capped(product);
    if (first) score = key.less(read(first).cast('int32')).select(-Infinity, score);
    return end ? key.less(read(end).cast('int32')).select(score, -Infinity) : score;
  }

  #viewsWith(facts: QueryFacts): View[] {
    return [this.#keyNumbers, this.#pairNumbers, this.#bias, ...Object.values(facts)].filter((view) => !!view);
  }

  /** Copies what is known of each query into one buffer, since a shader may bind no more than eight. */
  gather(more: QueryFacts): QueryFacts {
    const known = Object.entries({ ...this.#given, ...more }).filter(([, view]) => view);
    const dims = this.dims.with(KEY_AXIS, 1);
    const memory = this.s.allocate('uint32', [known.length, ...dims]);
    const loop = new Loop('attentionFacts', dims);
    const copies = known.map(([name, view], i) => {
      const given = loop.read({ ...view, dims });
      const value =
        given.type === 'int64'
          ? given
              .max(0)
              .min(2 ** 31 - 1)
              .cast('int32')
          : given;
      const copy = { ...withAxes(memory, axesOf(memory).slice(1), i * sizeOf(dims)), dtype: value.type };
      loop.write(copy, value);
      return [name, { ...copy, dims: this.dims, strides: copy.strides.with(KEY_AXIS, 0) }];
    });
    if (known.length > 0) runLoop(this.s, loop);
    return Object.fromEntries(copies);
  }

  columnsOf(statistics: View): { greatest: View; reciprocal: View } {
    const column = (at: number) => this.ofPairs(narrowed(statistics, 3, at, 1));
    return { greatest: column(0), reciprocal: column(1) };
  }

  writeStatistics(statistics: View): void {
    const bounds = this.gather({ randomKey: undefined });
    const { loop, ...part } = this.sums.partsOf({
      products: [this.scores],
      views: this.#viewsWith(bounds),
      value: (read, [product]) => this.#score(read, product, bounds),
    });
    const greatest = loop.reduce('max', part.greatest).max(LEAST_SCORE);
    const total = loop.reduce('add', part.total.mul(part.greatest.sub(greatest).exp()));
    const reciprocal = total.equal(0).select(this.settings.zeroesBlind ? 0 : Number.NaN, total.reciprocal());
    const columns = this.columnsOf(statistics);
    runLoop(this.s, loop.write(columns.greatest, greatest).write(columns.reciprocal, reciprocal));
  }

  /** A formula over the softmax's weight, and over what dropout multiplies that by. */
  overWeights(
    facts: QueryFacts,
    products: PairFormula['products'],
    value: (weight: Scalar, kept: Scalar, read: Read, products: readonly Scalar[]) => Scalar,
  ): PairFormula {
    const { dropout } = this.settings;
    return {
      products: [this.scores, ...products],
      views: this.#viewsWith(facts),
      value: (read, all) => {
        const below = this.#score(read, all[0], facts).sub(read(facts.greatest as View));
        const weight = below.exp().mul(read(facts.reciprocal as View));
        const drawn = facts.randomKey && hashToUnit(read(facts.randomKey), read(this.#pairNumbers).cast('uint32'));
        const kept = drawn ? drawn.less(dropout).select(0, weight.like(1 / (1 - dropout))) : weight.like(1);
        return value(weight, kept, read, all);
      },
    };
  }
}

function attention(s: GpuSchedule, op: AttendOp, inputs: readonly View[]): View[] {
  const operands = op.nameInputs(inputs) as Operands;
  const { dims } = op.outputs[0];
  const y = s.allocate('float32', dims, TOKENS_FIRST);
  const statistics = s.allocate('float32', dims.with(3, 2));
  const plan = new Attention(s, operands, op.attrs, dims);
  plan.writeStatistics(statistics);
  const weights = plan.overWeights(plan.gather(plan.columnsOf(statistics)), [], (weight, kept) => weight.mul(kept));
  plan.sums.mix('attention', 'queries', weights, plan.ofKeys(operands.v), plan.ofQueries(y));
  return [y, statistics];
}

function attentionGradient(s: GpuSchedule, op: AttendGradOp, inputs: readonly View[]): View[] {
  const operands = op.nameInputs(inputs) as Operands & Readonly<Record<'y' | 'statistics' | 'dy', View>>;
  const { y, dy, v, statistics } = operands;
  const { scale, softcap } = op.attrs;
  const plan = new Attention(s, operands, op.attrs, dy.dims);

  // The weighted mean of the weights' gradients is the result times its gradient.
  const mean = s.allocate('float32', dy.dims.with(3, 1));
  const loop = new Loop('attentionMean', dy.dims, [3]);
  runLoop(s, loop.write(mean, loop.reduce('add', loop.read(y).mul(loop.read(dy)))));

  const facts = plan.gather({ ...plan.columnsOf(statistics), mean: plan.ofPairs(mean) });
  const dWeights = { queries: plan.ofQueries(dy), keys: plan.ofKeys(v) };
  const slopes = plan.overWeights(facts, [dWeights], (weight, kept, read, [product, dWeight]) => {
    const slope = dWeight
      .mul(kept)
      .sub(read(facts.mean as View))
      .mul(weight)
      .mul(scale);
    return softcap > 0 ? slope.mul(plan.capped(product).div(softcap).square().from(1)) : slope;
  });
  const weights = plan.overWeights(facts, [], (weight, kept) => weight.mul(kept));
  const [dq, dk, dv] = op.outputs.map(({ dims }) => s.allocate('float32', dims, TOKENS_FIRST));
  plan.sums.mix('attentionGradient', 'queries', slopes, plan.scores.keys, plan.ofQueries(dq));
  plan.sums.mix('attentionGradient', 'keys', slopes, plan.scores.queries, plan.ofKeys(dk));
  plan.sums.mix('attentionGradient', 'keys', weights, dWeights.queries, plan.ofKeys(dv));
  return [dq, dk, dv];
}

export const ATTENTION_KERNELS: readonly KernelEntry<GpuSchedule>[] = [
  pinnedEntry({ opClass: AttendOp, types: ['float32'], accepts: computesInFloat32, lower: attention }),
  pinnedEntry({ opClass: AttendGradOp, types: ['float32'], accepts: computesInFloat32, lower: attentionGradient }),
];
