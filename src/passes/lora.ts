/** Low-rank adapters (Hu et al., 2021): beside a weight W, the layer also applies scale · A · B. */
import { GraphBuilder } from '../ir/builder.js';
import { isFloat } from '../ir/dtype.js';
import { ancestorsOf } from '../ir/extract.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import type { Model } from '../ir/model.js';
import { isStatic, repeat, sizeOf } from '../ir/shape.js';
import { tensorOf } from '../ir/tensor-tools.js';
import { castTo, knownNumber } from '../ops/core/shape-tools.js';
import { floatViewOf, isProduct, unfused } from './float-compute.js';
import { PACKED_NAME, type Projection, projectionsOf } from './packed-projections.js';
import { type AnyModel, isMarked, rewriteModel } from './rewrite-model.js';
import { sourceOf, storedValues } from './stored.js';
import { TRAINS_SUFFIX } from './training-mode.js';

/** The ends of the names of an adapter's three tensors. They and `SUM` are how adapters are found in a file. */
export const LORA_PARTS = { down: '.lora_a', up: '.lora_b', scale: '.lora_scale' } as const;
const SUM = '/lora_sum';
const DROPOUT = `/lora_dropout${TRAINS_SUFFIX}`;

export const isLoraPart = (name: string): boolean => Object.values(LORA_PARTS).some((end) => name.endsWith(end));
export const isAdapterSum = (op: Op): boolean => isOp(op, 'Add') && isMarked(op, SUM);

export interface LoraSize {
  readonly rank: number;
  readonly scale: number;
  /** The share of the adapter's input that training drops. */
  readonly dropout?: number;
}

/** Where an adapter can go: on a node's weight, or on one projection of a packed one. */
export interface Site {
  /** The MatMul, Gemm or Conv. Of a quantized model, it is a node of the same model in floats. */
  readonly op: Op;
  /** The model's own node that gives its result. */
  readonly node: Op;
  /** What the adapter's tensors are named after. Nodes with one weight have one name. */
  readonly name: string;
  readonly projection?: Projection;
}

export interface Adapter {
  readonly down: Value;
  readonly up: Value;
  readonly scale: Value;
}

/** The attributes of MatMul, Gemm and Conv that matter here. */
export function attributesOf(op: Op): { alpha: number; transA: boolean; transB: boolean; group: number } {
  return { alpha: 1, transA: false, transB: false, group: 1, ...op.attrs };
}

export function adaptable(model: AnyModel): Site[] {
  const view = floatViewOf(model);
  const { graph } = view.model;
  const stored = storedValues(graph);
  const names = new Map<Value, string>();
  const taken = new Set<string>();
  const sites: Site[] = [];
  for (const op of graph.ops.filter(isProduct)) {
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
    const node = view.nodeOf(op);
    sites.push({ op, node, name });
    for (const projection of projectionsOf(op, name, weight.dims[1]))
      sites.push({ op, node, name: name.replace(PACKED_NAME, projection.name), projection });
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

/** The product behind a layer's bias, cast and quantizer. */
export const productBehind = ({ producer }: Value): Op =>
  isProduct(producer) ? (producer as Op) : productBehind(producer?.inputs[0] as Value);

/** A layer's input and its result as floats, and what is still to round the result. */
function copyLayer(b: GraphBuilder, op: Op, inputs: Op['inputs']): { x: Value; y: Value; quantizer?: Op } {
  const inFloats = unfused(b, op, inputs);
  const x = (inFloats ? productBehind(inFloats).inputs : inputs)[0] as Value;
  // These round their own results, and may hold a Relu in that. The adapter has to come before, so they are taken apart.
  if (!inFloats || !/^Q(Linear|Gemm)/.test(op.definition.type)) return { x, y: b.copy(op, inputs)[0] };
  if (isFloat(inFloats.dtype)) return { x, y: inFloats };
  const quantizer = inFloats.producer as Op;
  return { x, y: quantizer.inputs[0] as Value, quantizer };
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
    sitesOf.set(site.node, [...(sitesOf.get(site.node) ?? []), site]);
  }
  const rewrite = (op: Op, inputs: Op['inputs']) => {
    const sites = sitesOf.get(op);
    if (!sites) return undefined;
    const { x, y, quantizer } = copyLayer(b, op, inputs);
    let sum = y;
    for (const site of sites) {
      const rate = sizes.get(site.name)?.dropout;
      const seen = rate ? withNodeName(b.dropout(x, b.constant(rate)), op.name + DROPOUT) : x;
      const extra = applied(b, site, seen, adapters.get(site.name) as Adapter);
      sum = withNodeName(b.add(sum, castTo(b, extra, y.dtype)), op.name + SUM);
    }
    return quantizer ? b.copy(quantizer, quantizer.inputs.with(0, sum)) : [sum];
  };
  return rewriteModel(model, { op: rewrite }, b);
}

/** The rate of the dropout before an adapter's first weight. */
export function dropoutBefore(down: Value): number {
  const source = down.uses[0]?.op.inputs[0]?.producer;
  return (source && isMarked(source, DROPOUT) && knownNumber(source.inputs[1])) || 0;
}
