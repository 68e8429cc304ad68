/** The builder's methods for control flow. Each callback gets a builder of its own, and may use any outer value. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import { Value } from '../../ir/graph.js';
import { type Shape, unifyShapes } from '../../ir/shape.js';
import { tensorType } from '../../ir/value-type.js';
import { castTo } from '../core/shape-tools.js';
import { appendIf } from './if.js';
import { appendLoop } from './loop.js';
import { appendScan } from './scan.js';
import type { Walk } from './scan-gradient.js';
import { looseType } from './subgraph.js';

/** What one trip of a loop or a scan gives. */
export interface Trip {
  /** The carried values for the next trip. */
  readonly carried?: readonly Value[];
  /** Values to stack, one slice for each trip. */
  readonly outputs?: readonly Value[];
}

/** What a loop or a scan gives: the carried values after its last trip, and each output stacked. */
export interface Trips {
  readonly carried: Value[];
  readonly outputs: Value[];
}

/** How a loop starts and ends. It needs `trips`, or a body that gives `more`. */
export interface LoopOptions {
  /** The most trips to make. */
  readonly trips?: number | Value;
  /** Whether to make the first trip. True by default. */
  readonly start?: Value;
  readonly carried?: readonly Value[];
  /** For a carried value whose shape changes, its shape with `null` for the sizes that do. */
  readonly shapes?: readonly (Shape | undefined)[];
  readonly name?: string;
}

/** One trip of a loop. `trip` counts from 0. The loop ends early when `more` is false. */
export type LoopBody = (b: GraphBuilder, carried: readonly Value[], trip: Value) => Trip & { readonly more?: Value };

/** What a scan goes over. */
export interface ScanOptions {
  /** Each trip gets one slice of each. */
  readonly inputs: readonly Value[];
  /** They keep their shapes. */
  readonly carried?: readonly Value[];
  /** The axis that inputs are sliced along, and outputs stacked along. 0 by default. */
  readonly axis?: number;
  /** Goes from the last slice to the first. Each output stays at the position of its slice. */
  readonly reverse?: boolean;
  readonly name?: string;
}

/** One trip of a scan. */
export type ScanBody = (b: GraphBuilder, carried: readonly Value[], slices: readonly Value[]) => Trip;

function checkedResults(before: readonly Value[], { carried = [], outputs = [] }: Trip): Value[] {
  if (carried.length !== before.length) {
    fail('INVALID_ARGUMENT', `the body must give ${before.length} carried values, not ${carried.length}.`);
  }
  carried.forEach((next, at) => {
    const from = before[at].maybeShape;
    const to = next.maybeShape;
    const clashes = (dim: unknown, axis: number) =>
      typeof dim === 'number' && typeof to?.[axis] === 'number' && dim !== to[axis];
    if (from && to && (from.length !== to.length || from.some(clashes))) {
      fail('SHAPE_MISMATCH', `a trip turns ${before[at]} into ${next}. A loop takes sizes that change in "shapes".`);
    }
  });
  return [...carried, ...outputs];
}

const asTrips = (results: Value[], count: number): Trips => ({
  carried: results.slice(0, count),
  outputs: results.slice(count),
});

export function branch<T extends Value | readonly Value[]>(
  this: GraphBuilder,
  cond: Value,
  whenTrue: (b: GraphBuilder) => T,
  whenFalse: (b: GraphBuilder) => T,
  { name }: { readonly name?: string } = {},
): T {
  let isSingle = false;
  const listing = (side: (b: GraphBuilder) => T) => (b: GraphBuilder) => {
    const given = side(b);
    isSingle = given instanceof Value;
    return [given].flat() as Value[];
  };
  const results = appendIf(this, cond, listing(whenTrue), listing(whenFalse), name && this.scopedName(name));
  return (isSingle ? results[0] : results) as unknown as T;
}

export function loop(this: GraphBuilder, options: LoopOptions, body: LoopBody): Trips {
  const { trips, start, carried = [], shapes = [], name } = options;
  const types = carried.map((value, at) => {
    const shape = shapes[at];
    if (shape && value.maybeShape) unifyShapes(shape, value.shape);
    if (value.type.kind === 'tensor') return shape ? tensorType(value.dtype, shape) : value.type;
    return looseType(value.type);
  });
  const plan = {
    trips: typeof trips === 'number' ? this.constant(trips, 'int64') : trips && castTo(this, trips, 'int64'),
    cond: start ?? this.constant(true, 'bool'),
    carried,
    types,
    name: name && this.scopedName(name),
  };
  const results = appendLoop(this, plan, (b, [trip, going, ...before]) => {
    const given = body(b, before, trip);
    if (trips === undefined && !given.more) {
      fail('INVALID_ARGUMENT', 'the loop would never end: give it "trips", or have its body give "more".');
    }
    return [given.more ?? going, ...checkedResults(before, given)];
  });
  return asTrips(results, carried.length);
}

export function scan(this: GraphBuilder, options: ScanOptions, body: ScanBody): Trips {
  const { inputs, carried = [], axis = 0, reverse = false, name } = options;
  const walk: Walk = { axis, reverse };
  const writes: Walk[] = [];
  const plan = { states: carried, inputs, reads: inputs.map(() => walk), writes, name: name && this.scopedName(name) };
  const results = appendScan(this, plan, (b, before, slices) => {
    const given = body(b, before, slices);
    writes.push(...(given.outputs ?? []).map(() => walk));
    return checkedResults(before, given);
  });
  return asTrips(results, carried.length);
}
