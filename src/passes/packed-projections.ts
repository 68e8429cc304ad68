/** Finds the queries, keys and values in a `qkv_proj`, the one matrix that onnxruntime-genai makes of the three. */
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';

export const PACKED_NAME = 'qkv_proj';
const PARTS = ['q_proj', 'k_proj', 'v_proj'];

/** One projection's columns of the packed matrix. */
export interface Projection {
  readonly name: string;
  readonly start: number;
  readonly end: number;
}

/** The widths of the three, up to a common factor, by the op that takes them apart. */
function sharesOf(packed: Value): number[] | undefined {
  for (const { op, position } of packed.uses) {
    if (isOp(op, 'com.microsoft.GroupQueryAttention') && position === 0 && !op.inputs[1]) {
      const { numHeads, kvNumHeads } = op.attrs as { numHeads: number; kvNumHeads: number };
      return [numHeads, kvNumHeads, kvNumHeads];
    }
    if (isOp(op, 'Split') && op.outputs.length === PARTS.length) {
      const widths = op.outputs.map(({ maybeShape }) => maybeShape?.at(-1));
      return widths.every((width) => typeof width === 'number') ? widths : undefined;
    }
    const later = isOp(op, 'Add', 'Cast', 'Identity') ? sharesOf(op.outputs[0]) : undefined;
    if (later) return later;
  }
  return undefined;
}

/** `op` multiplies by, or adds, the weight `name`, which has `width` columns. Gives none unless that is packed. */
export function projectionsOf(op: Op, name: string, width: number): Projection[] {
  const shares = name.includes(PACKED_NAME) && isOp(op, 'MatMul', 'Add') ? sharesOf(op.outputs[0]) : undefined;
  const unit = width / (shares ?? []).reduce((sum, share) => sum + share, 0);
  if (!shares || !Number.isInteger(unit)) return [];
  let end = 0;
  return shares.map((share, position) => {
    const start = end;
    end += share * unit;
    return { name: PARTS[position], start, end };
  });
}
