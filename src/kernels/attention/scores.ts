/** What the attention kernels share: their parameters, and the steps from a product to a weight. */
import { Scalar } from '../../ir/scalar.js';
import { hashToUnit } from '../../ops/random/uniform.js';
import {
  indices,
  type KernelBuilder,
  type Pointer,
  reads,
  type Target,
  type Variables,
  writes,
} from '../language/index.js';
import { unguarded } from '../math/marks.js';
import { type Lines, lineOf, prefetchLines, tileVectors } from './blocks.js';

/** What the code of a kernel depends on. */
export interface Variant {
  /** How the bias moves from query to query. */
  readonly bias: 'repeated' | 'contiguous' | undefined;
  readonly hasFirst: boolean;
  readonly hasEnd: boolean;
  readonly hasSoftcap: boolean;
  readonly hasDropout: boolean;
}

export const formKey = (form: Variant): string => Object.values(form).join();

/** [batch, head, token, element], with neighbouring elements. */
export const READ_HEADS = { data: reads('float32'), strides: indices(3) };
export const WRITTEN_HEADS = { data: writes('float32'), strides: indices(3) };
export type Heads = Variables<typeof READ_HEADS>;

export function attentionSignature(form: Variant) {
  const ifAny = <T>(isThere: unknown, parameter: T): T[] => (isThere ? [parameter] : []);
  const bound = { data: reads('int64'), strides: indices(3) };
  return {
    q: READ_HEADS,
    keys: READ_HEADS,
    values: READ_HEADS,
    bias: ifAny(form.bias, { data: reads('float32'), strides: indices(4) }),
    first: ifAny(form.hasFirst, bound),
    end: ifAny(form.hasEnd, bound),
    randomKey: ifAny(form.hasDropout, reads('uint32')),
    /** `group` heads of queries share one of keys. Queries and keys are `depth` long, and values `width`. */
    size: { heads: 'index', group: 'index', queries: 'index', keys: 'index', depth: 'index', width: 'index' },
    scale: 'float32',
    softcap: 'float32',
    dropout: 'float32',
    /** What the sums of a query that sees no key are multiplied by. */
    blind: 'float32',
    scratch: { data: writes('float32'), threadStride: 'index' },
  } as const;
}

export type Attention = Variables<ReturnType<typeof attentionSignature>>;

/** Finite, so that a query that has seen no key yet subtracts no infinity from another. */
export const LEAST_SCORE = Scalar.constant(-(2 ** 128 - 2 ** 104), 'float32');

/** It passes over a NaN, which reaches the result through its exponential. */
export const greaterOf = (greatest: Scalar, score: Scalar): Scalar => unguarded(greatest.max(score));

export const reciprocalOf = (sum: Scalar, { blind, size }: Attention): Scalar =>
  sum.equal(0).select(size.keys.equal(0).select(0, blind), sum.reciprocal());

export const capped = (score: Scalar, form: Variant, { softcap }: Attention): Scalar =>
  form.hasSoftcap ? score.div(softcap).unary('tanh').mul(softcap) : score;

/** The tokens of a head, from one on. */
export const tokensOf = (k: KernelBuilder, { data, strides }: Heads, position: readonly Scalar[]): Lines => ({
  data: k.let(data.at(k.offset(position, strides))),
  pitch: strides[2],
});

/** The keys that the query at [batch, head, token] sees. */
export function boundsOf(k: KernelBuilder, { first, end, size }: Attention, position: readonly Scalar[]): Scalar[] {
  const read = ([bound]: Attention['first']) =>
    bound && k.let(k.index(bound.data.load(k.offset(position, bound.strides)).max(0).min(size.keys.cast('int64'))));
  return [read(first) ?? k.index(0), read(end) ?? size.keys];
}

/** The scores of a block, one line for each key, fill half of a first-level cache with the widest vectors. */
export const BLOCK_KEYS = 64;
export const blockQueries = (target: Target): number => tileVectors(target) * target.lanes;

/** Deals out a thread's scratch memory, in lines with an element for each query of a block. */
export function scratchLines(k: KernelBuilder, { scratch }: Attention): (count: Scalar | number) => Lines {
  const pitch = blockQueries(k.target);
  let next = scratch.data.at(k.thread.mul(scratch.threadStride));
  return (count) => {
    const data = k.let(next);
    next = data.at(k.index(count).mul(pitch));
    return { data, pitch };
  };
}

/** A block of queries, which lie along the lanes: a softmax then needs no sum across a vector. */
export class QueryBlock {
  readonly count: Scalar;
  /** No query sees a key outside these. */
  readonly from: Scalar;
  readonly to: Scalar;
  readonly #bounds: Pointer[];

  /** `position` is that of its first query. `room` has two lines. */
  constructor(
    private readonly k: KernelBuilder,
    private readonly form: Variant,
    private readonly given: Attention,
    readonly position: readonly Scalar[],
    room: Lines,
  ) {
    const { size } = given;
    this.count = k.let(size.queries.sub(position[2]).min(room.pitch));
    this.#bounds = [0, 1].map((line) => room.data.withAddress(lineOf(room, k.index(line)).address, 'int32'));
    const from = k.local(size.keys);
    const to = k.local(k.index(0));
    k.for(0, this.count, (query) => {
      const [first, end] = boundsOf(k, given, position.with(2, position[2].add(query)));
      this.#bounds[0].store(query, first.cast('int32'));
      this.#bounds[1].store(query, end.cast('int32'));
      from.set(from.value.min(first));
      to.set(to.value.max(end));
    });
    this.from = k.let(from.value);
    this.to = k.let(to.value);
  }

  /** Visits the keys that it sees, a block at a time, with those keys and their values. */
  forKeys(visit: (block: { start: Scalar; count: Scalar; keys: Lines; values: Lines }) => void): void {
    const { k, given, position } = this;
    const head = k.let(position[1].div(given.size.group));
    const step = (start: Scalar) => {
      const keys = tokensOf(k, given.keys, [position[0], head, start]);
      const values = tokensOf(k, given.values, [position[0], head, start]);
      const count = k.let(this.to.sub(start).min(BLOCK_KEYS));
      prefetchLines(k, keys, count, given.size.depth);
      prefetchLines(k, values, count, given.size.width);
      visit({ start, count, keys, values });
    };
    k.for(this.from, this.to, step, BLOCK_KEYS);
  }

  forVectors(visit: (at: Scalar) => void): void {
    this.k.for(0, this.count, visit, this.k.target.lanes);
  }

  /** For one vector of queries: adds the bias to a score, and hides a key that is out of bounds. */
  masking(at: Scalar): (score: Scalar, key: Scalar) => Scalar {
    const { k, form } = this;
    const [bias] = this.given.bias;
    const biases = bias && k.let(bias.data.at(k.offset(this.position.with(2, this.position[2].add(at)), bias.strides)));
    const first = form.hasFirst && this.#bounds[0].load(at, k.target);
    const end = form.hasEnd && this.#bounds[1].load(at, k.target);
    return (given, key) => {
      const method = form.bias === 'repeated' ? 'loadSplat' : 'load';
      let score = bias ? given.add(biases[method](key.mul(bias.strides[3]), k.target)) : given;
      const own = key.cast('int32');
      if (first) score = own.less(first).select(-Infinity, score);
      return end ? own.less(end).select(score, -Infinity) : score;
    };
  }

  /** For one vector of queries: what dropout multiplies by at a key. It draws what a Dropout on all the weights would. */
  dropping(at: Scalar): ((key: Scalar) => Scalar) | undefined {
    const { k, position } = this;
    const { randomKey, size, dropout } = this.given;
    if (!this.form.hasDropout) return undefined;
    const row = position[0].mul(size.heads).add(position[1]).mul(size.queries).add(position[2]).add(at);
    const rows = k.laneNumbers(k.target.lanes).cast('uint32').add(row.cast('uint32'));
    const starts = k.let(rows.mul(size.keys.cast('uint32')));
    const seed = randomKey[0].load();
    const gain = k.let(dropout.from(1).reciprocal());
    return (key) =>
      hashToUnit(seed, starts.add(key.cast('uint32')))
        .less(dropout)
        .select(0, gain);
  }
}
