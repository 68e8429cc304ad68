/** Low-rank adapters (Hu et al., 2021): beside a weight W, the layer also applies scale · A · B. */
import { GraphBuilder } from '../ir/builder.js';
import { isFloat } from '../ir/dtype.js';
import { ancestorsOf } from '../ir/extract.js';
import type { Op, Value } from '../ir/graph.js';
import type { Model } from '../ir/model.js';
import { isStatic, repeat, sizeOf } from '../ir/shape.js';
import { tensorOf } from '../ir/tensor-tools.js';
import { knownNumber } from '../ops/core/shape-tools.js';
import { PACKED_NAME, type Projection, projectionsOf } from './packed-projections.js';
import { type AnyModel, isMarked, isOp, rewriteModel } from './rewrite-model.js';
import { sourceOf, storedValues } from './stored.js';
import { TRAINS_SUFFIX } from './training-mode.js';

/** The ends of the names of an adapter's three tensors. They and `SUM` are how adapters are found in a file. */
export const LORA_PARTS = { down: '.lora_a', up: '.lora_b', scale: '.lora_scale' } as const;
const SUM = '/lora_sum';
const DROPOUT = `/lora_dropout${TRAINS_SUFFIX}`;

export const isLoraPart = (name: string): boolean => Object.values(LORA_PARTS).some((end) => name.endsWith(end));

export interface LoraSize {
  readonly rank: number;
  readonly scale: number;
  /** The share of the adapter's input that training drops. */
  readonly dropout?: number;
}

/** Where an adapter can go: on a node's weight, or on one projection of a packed one. */
export interface Site {
  readonly op: Op;
  /** What the adapter's tensors are named after. Nodes with one weight have one name. */
  readonly name: string;
  readonly projection?: Projection;
}

interface Adapter {
  readonly down: Value;
  readonly up: Value;
  readonly scale: Value;
}

/** The attributes of MatMul, Gemm and Conv that matter here. */
export function attributesOf(op: Op): { alpha: number; transA: boolean; transB: boolean; group: number } {
  return { alpha: 1, transA: false, transB: false, group: 1, ...op.attrs };
}

export function adaptable({ graph }: AnyModel): Site[] {
  const stored = storedValues(graph);
  const names = new Map<Value, string>();
  const taken = new Set<string>();
  const sites: Site[] = [];
  for (const op of graph.ops.filter((one) => isOp(one, 'MatMul', 'Gemm', 'Conv'))) {
    const [x, weight] = op.inputs as Value[];
    const fits = isFloat(weight.dtype) && isStatic(weight.maybeShape) && (isOp(op, 'Conv') || weight.rank === 2);
    if (!fits || stored.has(x) || !stored.has(weight)) continue;
    if ([...ancestorsOf([weight])].some(({ name }) => isLoraPart(name))) continue;
    const source = sourceOf(weight).name;
    // A tied weight that is also used in another form, such as transposed, gets a second adapter.
    let name = names.get(weight) ?? source;
    for (let count = 1; !names.has(weight) && taken.has(name); count++) name = `${source}.${count}`;
    names.set(weight, name);
    taken.add(name);
    sites.push({ op, name });
    for (const projection of projectionsOf(op, name, weight.dims[1]))
      sites.push({ op, name: name.replace(PACKED_NAME, projection.name), projection });
  }
  return sites;
}

/** The shapes of an adapter's two weights. */
export function shapesAt({ op, projection }: Site, rank: number): Record<'down' | 'up', number[]> {
  const { dims } = op.inputs[1] as Value;
  const { transB, group } = attributesOf(op);
  if (isOp(op, 'Conv')) return { down: dims.with(0, group * rank), up: [dims[0], rank, ...repeat(1, dims.length - 2)] };
  const [inputs, outputs] = transB ? dims.toReversed() : dims;
  return { down: [inputs, rank], up: [rank, projection ? projection.end - projection.start : outputs] };
}

function addAdapter(b: GraphBuilder, site: Site, { rank, scale }: LoraSize): Adapter {
  const { op, name } = site;
  const { dtype: type } = op.inputs[1] as Value;
  const { down, up } = shapesAt(site, rank);
  const fanIn = isOp(op, 'Conv') ? sizeOf(down.slice(1)) : down[0];
  return {
    down: b.parameter(name + LORA_PARTS.down, { dims: down, type, init: 'uniform', scale: fanIn ** -0.5 }),
    // With zeros here, the adapted model starts as the original.
    up: b.parameter(name + LORA_PARTS.up, { dims: up, type, init: 'zeros' }),
    scale: b.graph.addConstant(b.claimName(name + LORA_PARTS.scale), tensorOf(type, [scale], [])),
  };
}

/** Two thin products, which is what spares the gradient of the whole weight. */
function applied(b: GraphBuilder, { op, projection }: Site, x: Value, { down, up, scale }: Adapter): Value {
  const { alpha, transA, group } = attributesOf(op);
  if (isOp(op, 'Conv')) return b.conv(b.mul(b.conv(x, down, op.attrs), scale), up, { group });
  const narrow = isOp(op, 'Gemm') ? b.gemm(x, down, { alpha, transA }) : b.matMul(x, down);
  const width = (op.inputs[1] as Value).dims[1];
  // The other projections' columns get zeros. Padding the thin weight costs less than padding the result.
  const wide = projection ? b.pad(up, [0, projection.start, 0, width - projection.end]) : up;
  return b.matMul(b.mul(narrow, scale), wide);
}

function withNodeName(value: Value, name: string): Value {
  (value.producer as Op).name = name;
  return value;
}

/** `sizes` has the adapters to add, by the names of their sites. */
export function withAdapters<In, Out>(
  model: Model<In, Out>,
  sizes: ReadonlyMap<string, LoraSize>,
  seed?: number,
): Model<In, Out> {
  const b = new GraphBuilder({ seed });
  b.reserveNames(Array.from(model.graph.values(), ({ name }) => name));
  const adapters = new Map<string, Adapter>();
  const sitesOf = new Map<Op, Site[]>();
  for (const site of adaptable(model)) {
    const size = sizes.get(site.name);
    if (!size) continue;
    if (!adapters.has(site.name)) adapters.set(site.name, addAdapter(b, site, size));
    sitesOf.set(site.op, [...(sitesOf.get(site.op) ?? []), site]);
  }
  const rewrite = (op: Op, inputs: Op['inputs']) => {
    const sites = sitesOf.get(op);
    if (!sites) return undefined;
    const x = inputs[0] as Value;
    let [sum] = b.copy(op, inputs);
    for (const site of sites) {
      const rate = sizes.get(site.name)?.dropout;
      const seen = rate ? withNodeName(b.dropout(x, b.constant(rate)), op.name + DROPOUT) : x;
      sum = withNodeName(b.add(sum, applied(b, site, seen, adapters.get(site.name) as Adapter)), op.name + SUM);
    }
    return [sum];
  };
  return rewriteModel(model, { op: rewrite }, b);
}

/** The rate of the dropout before an adapter's first weight. */
export function dropoutBefore(down: Value): number {
  const source = down.uses[0]?.op.inputs[0]?.producer;
  return (source && isMarked(source, DROPOUT) && knownNumber(source.inputs[1])) || 0;
}

/** scale · A · B, in the weight's shape. */
function changeOf(b: GraphBuilder, op: Op, { down, up, scale }: Adapter): Value {
  const { transB, group } = attributesOf(op);
  const scaled = b.mul(up, scale);
  if (!isOp(op, 'Conv'))
    return b.gemm(...((transB ? [scaled, down] : [down, scaled]) as [Value, Value]), { transA: transB, transB });
  const rank = up.dims[1];
  return b.reshape(b.matMul(b.reshape(scaled, [group, -1, rank]), b.reshape(down, [group, rank, -1])), [
    ...(op.inputs[1] as Value).dims,
  ]);
}

/** Moves each adapter into an expression for its layer's weight. Gives the names of those, each with its weight's. */
export function withAdaptersInWeights<In, Out>(
  model: Model<In, Out>,
): { model: Model<In, Out>; merged: Map<string, string> } {
  const sums = new Map<string, Value>();
  const merged = new Map<string, string>();
  const result = rewriteModel(model, {
    op(op, inputs, b) {
      if (!isOp(op, 'Add') || !isMarked(op, SUM)) return undefined;
      const [plain, extra] = inputs as Value[];
      const layer = plain.producer as Op;
      const used = [...ancestorsOf([extra], new Set([layer.inputs[0] as Value]))];
      const [down, up, scale] = Object.values(LORA_PARTS).map((end) => used.find(({ name }) => name.endsWith(end)));
      if (!down || !up || !scale) return undefined;
      const name = down.name.slice(0, -LORA_PARTS.down.length);
      const wide = extra.producer?.inputs[1] as Value;
      const before = layer.inputs[1] as Value;
      const weight = sums.get(name) ?? b.add(before, changeOf(b, layer, { down, up: wide, scale }));
      sums.set(name, weight);
      // A packed weight takes up its projections' adapters one after another.
      merged.delete(before.name);
      merged.set(weight.name, wide === up ? name : name.replace(/[qkv]_proj/, PACKED_NAME));
      return b.copy(layer, layer.inputs.with(1, weight));
    },
  });
  return { model: result, merged };
}
