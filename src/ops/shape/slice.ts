import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { type Dims, normalizeAxes, range, type Shape, stridesOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { strided } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  FirstInputGradOp,
  forwardIn,
  forwardInShape,
  type GradInputs,
  type GradOp,
  gradOut,
  optional,
} from '../core/grad-op.js';
import {
  entriesOf,
  entryOf,
  iota,
  joinSizes,
  knownList,
  maybeEntries,
  reshapeTo,
  shapeIn,
  zerosOfShape,
} from '../core/shape-tools.js';
import { scatterAdd } from '../indexing/gather.js';

export type SliceBounds = Readonly<Record<'starts' | 'ends', Value> & Record<'axes' | 'steps', Value | undefined>>;

/** What a slice takes of one axis. */
type Cut = Readonly<Record<'start' | 'step' | 'length', number>>;

export function cutOf(size: number, start: number, end: number, step: number): Cut {
  if (step === 0) fail('SHAPE_MISMATCH', 'a step must not be 0.');
  const clamp = (index: number, least: number) =>
    Math.min(Math.max(index < 0 ? index + size : index, least), step > 0 ? size : size - 1);
  const first = clamp(start, 0);
  const length = Math.max(0, Math.ceil((clamp(end, step > 0 ? 0 : -1) - first) / step));
  // A step that is never taken may be too large for a stride.
  return { start: length > 0 ? first : 0, step: length > 1 ? step : 1, length };
}

/** Gives nothing if the axes are known only at run time. */
export function slicedAxes({ starts, ends, axes, steps }: SliceBounds, rank: number): number[] | undefined {
  if (axes && !axes.known) return undefined;
  const list = knownList(axes) ?? range(0, entriesOf(starts).length);
  if ([starts, ends, steps].some((bound) => bound?.known && bound.known.size !== list.length)) {
    fail('SHAPE_MISMATCH', 'starts, ends, axes and steps must have one length.');
  }
  return normalizeAxes(list, rank);
}

/** The cut of each axis, or nothing for an axis whose cut is known only at run time. */
function cutsOf(shape: Shape, bounds: SliceBounds): (Cut | 'whole' | undefined)[] {
  const axes = slicedAxes(bounds, shape.length);
  const starts = bounds.starts && maybeEntries(bounds.starts);
  const ends = bounds.ends && maybeEntries(bounds.ends);
  const steps = bounds.steps && maybeEntries(bounds.steps);
  return shape.map((size, axis) => {
    const at = axes?.indexOf(axis);
    if (at === undefined) return undefined;
    if (at < 0) return 'whole';
    const start = starts?.[at];
    const end = ends?.[at];
    const step = bounds.steps ? steps?.[at] : 1;
    if (typeof start !== 'number' || typeof step !== 'number') return undefined;
    if (typeof size === 'number' && typeof end === 'number') return cutOf(size, start, end, step);
    const reachesEnd = typeof end === 'number' ? end >= 2 ** 31 - 1 : end === size && end !== null;
    return start === 0 && step === 1 && reachesEnd ? 'whole' : undefined;
  });
}

/** A slice of a strided array, as another. The bounds must be known. */
function sliceLayout(dims: Dims, strides: Dims, bounds: SliceBounds): { dims: Dims; strides: Dims; offset: number } {
  const cuts = cutsOf(dims, bounds).map((cut, axis) =>
    cut === 'whole'
      ? { start: 0, step: 1, length: dims[axis] }
      : (cut ?? fail('SHAPE_MISMATCH', 'starts, ends, axes and steps must be vectors of one length.')),
  );
  return {
    dims: cuts.map(({ length }) => length),
    strides: cuts.map(({ step }, axis) => step * strides[axis]),
    offset: cuts.reduce((offset, { start }, axis) => offset + start * strides[axis], 0),
  };
}

export class SliceOp extends Op<typeof SliceOp.definition> {
  static readonly definition = define({
    type: 'Slice',
    since: [1, 10, 11, 13],
    inputs: ['x: T', 'starts: Tind', 'ends: Tind', 'axes?: Tind', 'steps?: Tind'],
    outputs: ['y: T'],
    types: { T: ANY, Tind: INDEX },
    byValue: ['starts', 'ends', 'axes', 'steps'],
    sizeInputs: ['starts', 'ends'],
    movedToInput: { starts: 10, ends: 10, axes: 10 },
  });

  override setup({ x, ...bounds }: Inputs<SliceOp>): ValueType[] {
    const shape = cutsOf(x.shape, bounds).map((cut, axis) => (cut === 'whole' ? x.shape[axis] : (cut?.length ?? null)));
    return [tensorType(x.dtype, shape)];
  }

  override evaluate({ x }: Tensors<SliceOp>): Tensor[] {
    const { dims, strides, offset } = sliceLayout(
      x.dims,
      stridesOf(x.dims),
      this.nameInputs(this.inputs) as SliceBounds,
    );
    return [strided(x, dims, strides, offset)];
  }

  override propagateEntries({ x, ...bounds }: Inputs<SliceOp>): Shape | undefined {
    const entries = maybeEntries(x);
    if (!entries || x.rank !== 1) return undefined;
    const { dims, strides, offset } = sliceLayout(x.dims, [1], bounds);
    return range(0, dims[0]).map((i) => entries[offset + i * strides[0]]);
  }

  override getGradOps(): GradOp[] {
    return [new SliceGradOp(this)];
  }
}

export class SliceGradOp extends FirstInputGradOp<SliceOp> {
  override gradInputInfo() {
    const starts = forwardIn(1);
    const ends = forwardIn(2);
    return {
      dy: gradOut(0),
      shape: forwardInShape(0),
      starts,
      ends,
      axes: optional(forwardIn(3)),
      steps: optional(forwardIn(4)),
    };
  }

  override setup({ dy, shape, starts, ends, axes, steps }: GradInputs<SliceGradOp>): ValueType[] {
    this.checkGradient(dy, [shapeIn(shape), starts, ends, axes, steps]);
    return [tensorType(dy.dtype, shapeIn(shape))];
  }

  /** Slices a list of positions as the data was sliced, and scatters the gradient to them. */
  override expand(b: GraphBuilder, { dy, shape, ...bounds }: GradInputs<SliceGradOp>): Value[] {
    const { starts, ends, steps } = bounds;
    const axes =
      maybeEntries(shape) && maybeEntries(starts) && dy.maybeShape && slicedAxes(bounds, shapeIn(shape).length);
    if (!axes) {
      const size = b.reduceProd(shape);
      const positions = b.slice(reshapeTo(b, iota(b, size), [shape]), starts, ends, bounds.axes, steps);
      const flat = b.scatterElements(zerosOfShape(b, size, dy.dtype), b.reshape(positions, [-1]), b.reshape(dy, [-1]));
      return [reshapeTo(b, flat, [shape])];
    }
    const dx = axes.reduce((grown, axis, at) => {
      const size = entryOf(b, shape, axis);
      const start = starts && b.gather(starts, [at]);
      const end = ends && b.gather(ends, [at]);
      const step = steps && b.gather(steps, [at]);
      const positions = b.slice(iota(b, size), start as Value, end as Value, [0], step);
      return scatterAdd(
        b,
        grown,
        positions,
        joinSizes(b, [b.shape(grown, { end: axis }), size, b.shape(grown, { start: axis + 1 })]),
        axis,
      );
    }, dy);
    return [dx];
  }
}
