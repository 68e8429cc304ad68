/** Attention and its gradient in float32, in memory that is linear in the length. */
import { along, broadcast } from '../axes.js';
import { CACHE_LINE_FLOATS } from '../contraction/pack.js';
import { sumSlices } from '../contraction/slices.js';
import type { OpenView, Schedule } from '../schedule.js';
import { derived, divideUp, isEqual, minOf, minus, plus, productOf, roundUp, times } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { permuted } from '../views.js';
import { BACKWARD_LINES, backwardKernel } from './backward.js';
import { FORWARD_LINES, forwardKernel } from './forward.js';
import { blockQueries, type Variant } from './scores.js';
import { singleKernel } from './single.js';

/** As the attention op has them. `first` and `end` are the same for all heads. */
export interface AttentionOperands {
  readonly q: OpenView;
  readonly k: OpenView;
  readonly v: OpenView;
  readonly bias?: OpenView;
  readonly first?: OpenView;
  readonly end?: OpenView;
  readonly randomKey?: OpenView;
}

export interface AttentionSettings {
  readonly scale: number;
  readonly softcap: number;
  readonly grouped: boolean;
  readonly zeroesBlind: boolean;
  readonly dropout: number;
}

/** Results lie as [batch, token, head, element], so that merging their heads copies nothing. */
const TOKENS_FIRST = [0, 2, 1, 3];
/** The vector instructions from a product to a weight, about. */
const SOFTMAX_COST = 24;
/** With this many items for each thread, it matters little whether they come out even. */
const MANY_ITEMS = 8;

const portOf = (data: OpenView) => ({ data, strides: data.strides.slice(0, 3) });

/** Heads whose elements are neighbours. */
function headsOf(s: Schedule, view: OpenView, outer: readonly Size[]) {
  const lined = isEqual(view.strides[3], 1) ? view : s.dense(view);
  return portOf(broadcast(lined, [...outer, view.dims[3]]));
}

/** The kernels read a bias along the queries. The layers of a network share one copy of it in that order. */
function arrangeBias(
  s: Schedule,
  bias: OpenView,
  scores: readonly Size[],
): { data: OpenView; layout: Variant['bias'] } {
  const own = { ...bias, dims: bias.dims.map((size, axis) => (bias.strides[axis] === 0 ? 1 : size)) };
  const rank = own.dims.length;
  if ((own.dims.at(-2) ?? 1) === 1) return { data: broadcast(own, scores), layout: 'repeated' };
  const order = [...own.dims.keys()].with(-2, rank - 1).with(-1, rank - 2);
  const data = broadcast(s.dense(own, order), scores);
  const isRepeated = isEqual(data.strides[2], 0) && !isEqual(scores[2], 1);
  return { data, layout: isRepeated ? 'repeated' : 'contiguous' };
}

/** Into how many parts to cut each of so many items, for threads to share them evenly. */
const partsOf = ({ threads }: Schedule, items: Size): Size =>
  derived('parts', (count) => (count % threads === 0 || count >= MANY_ITEMS * threads ? 1 : threads), items);

function prepare(s: Schedule, operands: AttentionOperands, settings: AttentionSettings, dims: readonly Size[]) {
  const { q, k, v, randomKey } = operands;
  const [batch, heads, queries, width] = dims;
  const groups = settings.grouped ? k.dims[1] : heads;
  const keys = v.dims[2];
  const depth = q.dims[3];
  const bias = operands.bias && arrangeBias(s, operands.bias, [batch, heads, queries, keys]);
  const boundOf = (bound?: OpenView) => (bound ? [portOf(broadcast(bound, [batch, 1, queries, 1]))] : []);
  const form: Variant = {
    bias: bias?.layout,
    hasFirst: !!operands.first,
    hasEnd: !!operands.end,
    hasSoftcap: settings.softcap > 0,
    hasDropout: !!randomKey,
  };
  const forAllHeads = (port: ReturnType<typeof portOf>) => ({ ...port, strides: port.strides.with(1, 0) });
  const args = {
    ...settings,
    q: headsOf(s, q, [batch, heads, queries]),
    keys: headsOf(s, k, [batch, groups, keys]),
    values: headsOf(s, v, [batch, groups, keys]),
    bias: bias ? [{ data: bias.data, strides: bias.data.strides }] : [],
    first: boundOf(operands.first).map(forAllHeads),
    end: boundOf(operands.end).map(forAllHeads),
    randomKey: randomKey ? [randomKey] : [],
    size: { heads, group: settings.grouped ? divideUp(heads, groups) : 1, queries, keys, depth, width },
    blind: settings.zeroesBlind ? 0 : Number.NaN,
  };
  /** `elements` are multiplied and added for each score. */
  const workOf = (count: Size, rows: Size, elements: Size, lanes = s.target.lanes) => {
    const scores = productOf([batch, heads, rows, keys]);
    return {
      count,
      cost: productOf([scores, plus(elements, SOFTMAX_COST), 1 / lanes]),
      flops: productOf([2, scores, elements]),
    };
  };
  return { form, args, groups, workOf };
}

function scratchOf(s: Schedule, size: Size) {
  const threadStride = roundUp(size, CACHE_LINE_FLOATS);
  return { data: s.allocate('float32', [s.threads, threadStride]), threadStride };
}

/** `dims` are those of the result. Gives that, and the statistics that the gradient needs. */
export function attention(
  s: Schedule,
  operands: AttentionOperands,
  settings: AttentionSettings,
  dims: readonly Size[],
): OpenView[] {
  const { form, args, groups, workOf } = prepare(s, operands, settings, dims);
  const { heads, group, queries, keys, depth, width } = args.size;
  const { lanes } = s.target;
  const y = s.allocate('float32', dims, TOKENS_FIRST);
  const statistics = s.allocate('float32', dims.with(3, 2));
  const results = { y: portOf(y), statistics: portOf(statistics) };
  const elements = plus(depth, width);
  // Each run gives all its queries to one of the two kernels. Those that fill less than half a vector go one by one.
  const singles = form.hasDropout ? 0 : derived('few', (count) => (2 * count < lanes ? count : 0), queries);
  const inBlocks = minus(queries, singles);

  const blocks = divideUp(inBlocks, blockQueries(s.target));
  const lines = plus(elements, FORWARD_LINES);
  s.launch(
    forwardKernel(form),
    { ...args, ...results, blocks, scratch: scratchOf(s, times(lines, blockQueries(s.target))) },
    workOf(productOf([dims[0], heads, blocks]), inBlocks, elements),
  );
  if (form.hasDropout) return [y, statistics];

  const items = [dims[0], groups, singles];
  const grid = [...items, minOf(partsOf(s, productOf(items)), group)];
  const scores = roundUp(plus(keys, lanes), lanes);
  const head = plus(scores, roundUp(width, lanes));
  s.launch(
    singleKernel(form),
    { ...args, ...results, grid, room: { scores, head }, scratch: scratchOf(s, times(group, head)) },
    // It takes about four times the instructions for a product.
    workOf(productOf(grid), singles, elements, lanes / 4),
  );
  return [y, statistics];
}

/** Gives the gradients of the queries, the keys and the values, each for the whole batch and all its heads. */
export function attentionGradient(
  s: Schedule,
  operands: AttentionOperands & Readonly<Record<'y' | 'statistics' | 'dy', OpenView>>,
  settings: AttentionSettings,
): OpenView[] {
  const { dims } = operands.dy;
  const { form, args, groups, workOf } = prepare(s, operands, settings, dims);
  const { queries, keys, depth, width } = args.size;
  const [batch] = dims;
  const slices = partsOf(s, times(batch, groups));
  const dq = s.allocate('float32', dims.with(3, depth), TOKENS_FIRST);
  const parts = [depth, width].map((size) =>
    s.allocate('float32', [slices, batch, keys, groups, roundUp(size, s.target.lanes)]),
  );
  const [dKeys, dValues] = parts.map((data) => {
    const [sliceStride, ...strides] = data.strides;
    return { data, sliceStride, strides: TOKENS_FIRST.slice(0, 3).map((axis) => strides[axis]) };
  });
  const y = headsOf(s, operands.y, dims.slice(0, 3));
  const statistics = headsOf(s, operands.statistics, dims.slice(0, 3));
  const dy = headsOf(s, operands.dy, dims.slice(0, 3));
  const lines = plus(plus(times(2, depth), width), BACKWARD_LINES);
  const scratch = scratchOf(s, times(lines, blockQueries(s.target)));
  const grid = [batch, groups, slices];
  s.launch(
    backwardKernel(form),
    { ...args, y, statistics, dy, dq: portOf(dq), dKeys, dValues, grid, scratch },
    workOf(productOf(grid), queries, plus(times(3, depth), times(2, width))),
  );
  const whole = (part: OpenView, size: Size) => along(permuted(sumSlices(s, part), TOKENS_FIRST), 3, 0, size);
  return [dq, whole(parts[0], depth), whole(parts[1], width)];
}
