/** Low-rank adapters (Hu et al., 2021): beside a weight W, the layer also applies scale · A · B. */
import { GraphBuilder } from '../ir/builder.js';
import { isFloat } from '../ir/dtype.js';
import { ancestorsOf } from '../ir/extract.js';
import type { Op, Value } from '../ir/graph.js';
import type { Model } from '../ir/model.js';
import { isStatic, repeat, sizeOf } from '../ir/shape.js';
import { tensorOf } from '../ir/tensor-tools.js';
import { type AnyModel, isOp, rewriteModel } from './rewrite-model.js';
import { sourceOf, storedValues } from './stored.js';

/** The ends of the names of an adapter's three tensors. They and `SUM` are how adapters are found in a file. */
export const LORA_PARTS = { down: '.lora_a', up: '.lora_b', scale: '.lora_scale' } as const;
const SUM = '/lora_sum';

export interface LoraSize {
  readonly rank: number;
  readonly scale: number;
}

interface Adapter {
  readonly down: Value;
  readonly up: Value;
  readonly scale: Value;
}

/** The attributes of MatMul, Gemm and Conv that matter here. */
const attributesOf = (op: Op) => ({ alpha: 1, transA: false, transB: false, group: 1, ...op.attrs });

/** For each node that can take an adapter, the name of its weight. */
export function adaptable({ graph }: AnyModel): Map<Op, string> {
  const stored = storedValues(graph);
  const names = new Map<Value, string>();
  const taken = new Set<string>();
  const sites = new Map<Op, string>();
  for (const op of graph.ops.filter((one) => isOp(one, 'MatMul', 'Gemm', 'Conv'))) {
    const [x, weight] = op.inputs as Value[];
    const fits = isFloat(weight.dtype) && isStatic(weight.maybeShape) && (isOp(op, 'Conv') || weight.rank === 2);
    if (!fits || stored.has(x) || !stored.has(weight)) continue;
    const source = sourceOf(weight).name;
    if (Object.values(LORA_PARTS).some((end) => source.endsWith(end))) continue;
    // A tied weight that is also used in another form, such as transposed, gets a second adapter.
    let name = names.get(weight) ?? source;
    for (let count = 1; !names.has(weight) && taken.has(name); count++) name = `${source}.${count}`;
    names.set(weight, name);
    taken.add(name);
    sites.set(op, name);
  }
  return sites;
}

function addAdapter(b: GraphBuilder, op: Op, name: string, { rank, scale }: LoraSize): Adapter {
  const { dims, dtype: type } = op.inputs[1] as Value;
  const { transB, group } = attributesOf(op);
  const [inputs, outputs] = transB ? dims.toReversed() : dims;
  const [down, up, fanIn] = isOp(op, 'Conv')
    ? [dims.with(0, group * rank), [dims[0], rank, ...repeat(1, dims.length - 2)], sizeOf(dims.slice(1))]
    : [[inputs, rank], [rank, outputs], inputs];
  return {
    down: b.parameter(name + LORA_PARTS.down, { dims: down, type, init: 'uniform', scale: fanIn ** -0.5 }),
    // With zeros here, the adapted model starts as the original.
    up: b.parameter(name + LORA_PARTS.up, { dims: up, type, init: 'zeros' }),
    scale: b.graph.addConstant(b.claimName(name + LORA_PARTS.scale), tensorOf(type, [scale], [])),
  };
}

/** Two thin products, which is what spares the gradient of the whole weight. */
function applied(b: GraphBuilder, op: Op, x: Value, { down, up, scale }: Adapter): Value {
  const { alpha, transA, group } = attributesOf(op);
  if (isOp(op, 'Conv')) return b.conv(b.mul(b.conv(x, down, op.attrs), scale), up, { group });
  const narrow = isOp(op, 'Gemm') ? b.gemm(x, down, { alpha, transA }) : b.matMul(x, down);
  return b.matMul(b.mul(narrow, scale), up);
}

/** `sizes` has the weights to adapt, by the names that `adaptable` gives. */
export function withAdapters<In, Out>(
  model: Model<In, Out>,
  sizes: ReadonlyMap<string, LoraSize>,
  seed?: number,
): Model<In, Out> {
  const b = new GraphBuilder({ seed });
  b.reserveNames(Array.from(model.graph.values(), ({ name }) => name));
  const sites = adaptable(model);
  const adapters = new Map<string | undefined, Adapter>();
  for (const [op, name] of sites) {
    const size = sizes.get(name);
    if (size && !adapters.has(name)) adapters.set(name, addAdapter(b, op, name, size));
  }
  const rewrite = (op: Op, inputs: Op['inputs']) => {
    const adapter = adapters.get(sites.get(op));
    if (!adapter) return undefined;
    const sum = b.add(b.copy(op, inputs)[0], applied(b, op, inputs[0] as Value, adapter));
    (sum.producer as Op).name = op.name + SUM;
    return [sum];
  };
  return rewriteModel(model, { op: rewrite }, b);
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
  const result = rewriteModel(model, {
    op(op, inputs, b) {
      if (!isOp(op, 'Add') || !op.name.endsWith(SUM)) return undefined;
      const [plain, extra] = inputs as Value[];
      const layer = plain.producer as Op;
      const used = [...ancestorsOf([extra], new Set([layer.inputs[0] as Value]))];
      const [down, up, scale] = Object.values(LORA_PARTS).map((end) => used.find(({ name }) => name.endsWith(end)));
      if (!down || !up || !scale) return undefined;
      const name = down.name.slice(0, -LORA_PARTS.down.length);
      const weight = sums.get(name) ?? b.add(layer.inputs[1] as Value, changeOf(b, layer, { down, up, scale }));
      sums.set(name, weight);
      return b.copy(layer, layer.inputs.with(1, weight));
    },
  });
  return { model: result, merged: new Map(Array.from(sums, ([name, weight]) => [weight.name, name])) };
}
