/** Moving elements by indices that are data. Each index is checked at its full width before it is narrowed. */
import { range, repeat, sizeOf } from '../../../ir/shape.js';
import { tensorOf, zeros } from '../../../ir/tensor-tools.js';
import { broadcast } from '../../../kernels/axes.js';
import type { View } from '../../../kernels/schedule.js';
import { divideUp } from '../../../kernels/sizes/arithmetic.js';
import { Loop } from '../../../kernels/template/loop.js';
import { positions as ownOffsets } from '../../../kernels/template/readable.js';
import { axisOrderOf, narrowed, reshapedView } from '../../../kernels/views.js';
import type { Combination } from '../../../ops/reduce/reduce.js';
import { WORKGROUP_SIZE } from '../language/program.js';
import { offsetIn } from '../language/shader.js';
import type { GpuSchedule } from '../schedule.js';
import { BUSY_GROUPS, runLoop } from './loop-kernel.js';

/** Each band of a scatter reads all indices again, which bounds how many are worth having. */
const MOST_BANDS = 64;
/** The updates that one thread walks in one launch. Systems reset a GPU whose launch takes seconds. */
const MOST_UPDATES = 2 ** 16;

/** Gives dense int32 indices from 0 up, and makes the run fail at one that is out of range. */
function resolved(s: GpuSchedule, indices: View, length: number): View {
  const result = s.allocate('int32', indices.dims);
  const loop = new Loop('checkIndices', indices.dims);
  const index = loop.read(indices);
  const bound = loop.read(s.constant(tensorOf(indices.dtype, [length], [])));
  loop.failure = index.less(bound.neg()).or(index.greaterOrEqual(bound));
  runLoop(s, loop.write(result, loop.failure.select(0, index.less(0).select(index.add(bound), index)).cast('int32')));
  return result;
}

/** A list of indices along one axis, the same for all positions of the others. */
function alongAxis(list: View, axis: number, dims: readonly number[]): View {
  const count = sizeOf(list.dims);
  return broadcast(reshapedView(list, repeat(1, dims.length).with(axis, count)) as View, dims.with(axis, count));
}

function take(s: GpuSchedule, x: View, indices: View, axis: number, order?: readonly number[]): View {
  const y = s.allocate(x.dtype, indices.dims, order);
  const loop = new Loop('gather', y.dims, [], order);
  const shift = loop.read(indices).mul(loop.read(s.constant(tensorOf('int32', [x.strides[axis]], []))));
  runLoop(
    s,
    loop.write(s.movable(y), loop.read({ ...s.movable(x), dims: y.dims, strides: x.strides.with(axis, 0), shift })),
  );
  return y;
}

export function gather(s: GpuSchedule, x: View, indices: View, axis: number): View {
  const y = take(s, x, alongAxis(resolved(s, indices, x.dims[axis]), axis, x.dims), axis, axisOrderOf(x));
  return reshapedView(y, x.dims.toSpliced(axis, 1, ...indices.dims)) as View;
}

export const gatherElements = (s: GpuSchedule, x: View, indices: View, axis: number): View =>
  take(s, x, resolved(s, indices, x.dims[axis]), axis);

/**
 * A thread owns a band of one line of `y` along the axis. It walks that line's updates in order and takes those that
 * fall into its band, so sums need no atomics and come out the same every time.
 */
function update(
  s: GpuSchedule,
  y: View,
  indices: View,
  values: View,
  axis: number,
  reduction: 'none' | Combination,
): void {
  const { dims } = indices;
  const others = range(0, dims.length).toSpliced(axis, 1);
  const lines = sizeOf(dims.with(axis, 1));
  const bands = Math.min(MOST_BANDS, y.dims[axis], divideUp(BUSY_GROUPS * WORKGROUP_SIZE, Math.max(1, lines)));
  const work = { name: 'scatter', groups: divideUp(lines * bands, WORKGROUP_SIZE), flops: sizeOf(dims) };
  s.launch(work, (k) =>
    k.forItems(lines * bands, (item) => {
      const { quotient: band, remainder: line } = k.divide(item, k.size(lines));
      const bandLength = k.size(divideUp(y.dims[axis], bands));
      const first = k.let(band.mul(bandLength));
      const target = { ...y, strides: y.strides.with(axis, 0) };
      k.visit(k.advance(k.start([indices, values, target]), others, line), [axis], (offsets) => {
        const index = k.read(indices, offsets);
        k.if(index.sub(first).cast('uint32').less(bandLength.cast('uint32')), () => {
          const at = offsetIn(offsets, target).add(index.mul(k.size(y.strides[axis])));
          const value = k.read(values, offsets);
          k.store(y, at, reduction === 'none' ? value : k.load(y, at).binary(reduction, value));
        });
      });
    }),
  );
}

function scatter(
  s: GpuSchedule,
  x: View,
  indices: View,
  values: View,
  axis: number,
  reduction: 'none' | Combination,
): View {
  const y = s.allocate(x.dtype, x.dims);
  s.copy(x, y);
  for (let start = 0; start < indices.dims[axis]; start += MOST_UPDATES) {
    const part = (view: View) => narrowed(view, axis, start, Math.min(MOST_UPDATES, indices.dims[axis] - start));
    update(s, y, part(indices), part(values), axis, reduction);
  }
  return y;
}

export const scatterElements: typeof scatter = (s, x, indices, values, axis, reduction) =>
  scatter(s, x, resolved(s, indices, x.dims[axis]), values, axis, reduction);

/** The adjoint of `gather`: zeros of `dims`, with each slice added at its index. */
export function scatterAdd(s: GpuSchedule, slices: View, indices: View, axis: number, dims: readonly number[]): View {
  const spread = alongAxis(resolved(s, indices, dims[axis]), axis, dims);
  const values = reshapedView(slices, spread.dims) ?? (reshapedView(s.dense(slices), spread.dims) as View);
  return scatter(s, broadcast(s.constant(zeros(slices.dtype, [])), dims), spread, values, axis, 'add');
}

/** Writes one row of a stack. The position is not checked: a loop's own counter is in range. */
export function storeRow(s: GpuSchedule, row: View, stack: View, position: View): void {
  const count = sizeOf(row.dims);
  const from = s.movable(row);
  const to = { ...s.movable(stack), dims: row.dims, strides: stack.strides.slice(1) };
  s.launch({ name: 'storeRow', groups: divideUp(count, WORKGROUP_SIZE) }, (k) =>
    k.forItems(count, (item) => {
      const offsets = k.advance(k.start([from, to]), range(0, row.dims.length), item);
      const index = k.load(position, k.size(position.offset)).cast('int32');
      k.store(to, offsetIn(offsets, to).add(index.mul(k.size(stack.strides[0]))), k.read(from, offsets));
    }),
  );
}

/** The integers from 0 up to `count`. */
export function positions(s: GpuSchedule, count: number): View {
  const result = s.allocate('int32', [count]);
  const loop = new Loop('positions', [count]);
  runLoop(s, loop.write(result, loop.read(ownOffsets([count]))));
  return result;
}
