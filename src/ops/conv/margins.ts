/** Padding as ops, for expansions: the attributes of Conv cannot hold pads that follow from sizes known at run time. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { dimOf, entryOf, joinSizes, type Size, sizeMath } from '../core/shape-tools.js';
import { type Geometry, hasAutomaticPads, type WindowAttributes } from './geometry.js';

/** What to add to each spatial axis of the input, or to take off, for the windows to cover it exactly. */
export interface Margins {
  readonly begin: readonly Size[];
  readonly end: readonly Size[];
}

export const spatialSizes = (b: GraphBuilder, x: Value, { kernel }: Geometry): Size[] =>
  kernel.map((_, axis) => dimOf(b, x, axis + 2));
export const spatialEntries = (b: GraphBuilder, shape: Value, { kernel }: Geometry): Size[] =>
  kernel.map((_, axis) => entryOf(b, shape, axis + 2));
export const spatialAxes = (rank: number): number[] => range(2, rank);

export function marginsOf(
  b: GraphBuilder,
  attrs: WindowAttributes,
  { strides, dilations, padsBegin }: Geometry,
  { input, output, kernel }: Record<'input' | 'output' | 'kernel', readonly Size[]>,
): Margins {
  const reach = (count: Size, step: number) => sizeMath(b, 'mul', sizeMath(b, 'sub', count, 1), step);
  const totals = input.map((size, axis) => {
    const covered = sizeMath(b, 'add', reach(kernel[axis], dilations[axis]), 1, reach(output[axis], strides[axis]));
    return sizeMath(b, 'sub', covered, size);
  });
  const begin = totals.map((total, axis) => {
    if (!hasAutomaticPads(attrs)) return padsBegin[axis];
    const odd = attrs.autoPad === 'SAME_UPPER' ? 0 : 1;
    const half = sizeMath(b, 'div', sizeMath(b, 'add', total, (attrs.outputPadding?.[axis] ?? 0) + odd), 2);
    return typeof half === 'number' ? Math.max(0, half) : b.max([half, 0]);
  });
  return { begin, end: totals.map((total, axis) => sizeMath(b, 'sub', total, begin[axis])) };
}

export function addMargins(b: GraphBuilder, x: Value, { begin, end }: Margins): Value {
  const pads = [0, 0, ...begin, 0, 0, ...end];
  return pads.every((pad) => pad === 0) ? x : b.pad(x, joinSizes(b, pads));
}

export function removeMargins(b: GraphBuilder, x: Value, margins: Margins): Value {
  const [begin, end] = [margins.begin, margins.end].map((pads) => pads.map((pad) => sizeMath(b, 'sub', 0, pad)));
  return addMargins(b, x, { begin, end });
}
