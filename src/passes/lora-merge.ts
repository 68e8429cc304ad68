/** Moves each adapter into an expression for its layer's weight. */
import type { GraphBuilder } from '../ir/builder.js';
import { ancestorsOf } from '../ir/extract.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import type { Model } from '../ir/model.js';
import { isProduct, unfused } from './float-compute.js';
import { type Adapter, attributesOf, isAdapterSum, LORA_PARTS, productBehind } from './lora.js';
import { PACKED_NAME } from './packed-projections.js';
import { rewriteModel } from './rewrite-model.js';

export interface Merging<In, Out> {
  readonly model: Model<In, Out>;
  /** The names of the expressions, each with its weight's. */
  readonly merged: ReadonlyMap<string, string>;
  /** For each node that added an adapter's result, the name of what is now added to the weight. */
  readonly changes: ReadonlyMap<Op, string>;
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

/** Copies the nodes from a product up to `y`, with another weight. */
function withWeight(b: GraphBuilder, y: Value, weight: Value): Value {
  const op = y.producer as Op;
  if (isProduct(op)) return b.copy(op, op.inputs.with(1, weight))[0];
  return b.copy(op, op.inputs.with(0, withWeight(b, op.inputs[0] as Value, weight)))[0];
}

/** An adapted layer then computes in floats, and the others stay as they are. */
export function withAdaptersInWeights<In, Out>(model: Model<In, Out>): Merging<In, Out> {
  const sums = new Map<string, Value>();
  const merged = new Map<string, string>();
  const changes = new Map<Op, string>();
  const result = rewriteModel(model, {
    op(op, inputs, b) {
      if (!isAdapterSum(op)) return undefined;
      const [plain, extra] = inputs as Value[];
      // The nearest come first, and they are this adapter's.
      const used = [...ancestorsOf([extra])];
      const [down, up, scale] = Object.values(LORA_PARTS).map((end) => used.find(({ name }) => name.endsWith(end)));
      if (!down || !up || !scale) return undefined;
      const name = down.name.slice(0, -LORA_PARTS.down.length);
      const wide = productBehind(extra).inputs[1] as Value;
      const node = plain.producer as Op;
      const y = unfused(b, node, node.inputs) ?? plain;
      const layer = productBehind(y);
      const before = layer.inputs[1] as Value;
      const weight = sums.get(name) ?? b.add(before, changeOf(b, layer, { down, up: wide, scale }));
      sums.set(name, weight);
      changes.set(op, weight.producer?.inputs[1]?.name as string);
      // A packed weight takes up its projections' adapters one after another.
      merged.delete(before.name);
      merged.set(weight.name, wide === up ? name : name.replace(/[qkv]_proj/, PACKED_NAME));
      return [withWeight(b, y, weight)];
    },
  });
  return { model: result, merged, changes };
}
