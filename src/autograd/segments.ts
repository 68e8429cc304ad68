/** Where `recompute: 'auto'` cuts the forward pass. */
import { byteLength } from '../ir/dtype.js';
import type { Op, Value } from '../ir/graph.js';
import { sizeOf } from '../ir/shape.js';

/** Stands for a size that is known only at run time. Only the ratios between values matter. */
const NOMINAL_SIZE = 32;
/** How far a segment may miss its budget, as a fraction of it, for the sake of a narrower cut. */
const BUDGET_SLACK = 0.5;

function bytesOf({ type }: Value): number {
  if (type.kind !== 'tensor') return 0;
  return byteLength(
    type.dtype,
    sizeOf((type.shape ?? [null]).map((dim) => (typeof dim === 'number' ? dim : NOMINAL_SIZE))),
  );
}

/** For each op, the bytes that are computed by then and read after it: what a cut there would keep. */
function cutWidths(ops: readonly Op[]): number[] {
  const positions = new Map(ops.map((op, position) => [op, position]));
  const changes = ops.map(() => 0);
  ops.forEach((op, position) => {
    for (const output of op.outputs) {
      const lastUse = output.uses.reduce((last, use) => Math.max(last, positions.get(use.op) ?? 0), position);
      changes[position] += bytesOf(output);
      changes[lastUse] -= bytesOf(output);
    }
  });
  let width = 0;
  return changes.map((change) => (width += change));
}

/**
 * Numbers the segments of the ops on the path. With `total` bytes of values and cuts that keep `width` each, segments
 * of √(total · width) make the least of what is kept plus what one segment needs. The last one is not recomputed,
 * because the backward pass starts with it.
 */
export function chooseSegments(all: readonly Op[], path: ReadonlySet<Value>): Map<Op, number> {
  const ops = all.filter((op) => op.outputs.some((output) => path.has(output)));
  const widths = cutWidths(ops);
  let total = 0;
  const filled = ops.map((op) => (total += op.outputs.reduce((sum, output) => sum + bytesOf(output), 0)));
  const narrowWidth = widths.toSorted((a, b) => a - b)[Math.floor(ops.length / 4)];
  const budget = Math.sqrt(total * narrowWidth);
  const segments = new Map<Op, number>();
  for (let start = 0, before = 0; budget > 0 && total - before > budget * (1 + BUDGET_SLACK); ) {
    const excess = (position: number) => (filled[position] - before) / budget - 1;
    let cut = start;
    while (excess(cut) < -BUDGET_SLACK) cut++;
    for (let other = cut + 1; other < ops.length && excess(other) <= BUDGET_SLACK; other++) {
      const isCloser = widths[other] === widths[cut] && Math.abs(excess(other)) < Math.abs(excess(cut));
      if (widths[other] < widths[cut] || isCloser) cut = other;
    }
    for (let position = start; position <= cut; position++) segments.set(ops[position], start);
    [start, before] = [cut + 1, filled[cut]];
  }
  return segments;
}
