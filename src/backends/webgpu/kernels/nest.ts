/** Fused elementwise work and reductions, copies, and the position of an extreme. */

import { Scalar, type ScalarFunction, scalarFolder } from '../../../ir/scalar.js';
import { range, repeat, sizeOf } from '../../../ir/shape.js';
import type { ExtremeSought } from '../../../kernels/arg-extreme.js';
import { broadcast } from '../../../kernels/axes.js';
import { commonOrder } from '../../../kernels/loops/index.js';
import { converted } from '../../../kernels/loops/kernel.js';
import { type Nest, usesReductions } from '../../../kernels/loops/nest.js';
import type { View } from '../../../kernels/schedule.js';
import { isExtreme, Loop, over, PAST_ALL } from '../../../kernels/template/loop.js';
import { positions } from '../../../kernels/template/readable.js';
import { axisOrderOf } from '../../../kernels/views.js';
import { isInlined } from '../language/shader.js';
import type { GpuSchedule } from '../schedule.js';
import { BUSY_GROUPS, runLoop } from './loop-kernel.js';

/** A fused row has one workgroup. If a few rows are longer than this, it is faster to take the fusion apart. */
const LONGEST_FUSED_ROW = 2 ** 15;

/** One op may have more inputs than a shader has bindings. Parts of its formula then get launches of their own. */
function withinBindings(s: GpuSchedule, loop: Loop, formula: Scalar): Scalar {
  type Part = { readonly value: Scalar; readonly buffers: readonly object[] };
  const buffersOf = (parts: readonly Part[]) => [...new Set(parts.flatMap(({ buffers }) => buffers))];
  const stored = ({ value }: Part): Part => {
    const view = s.allocate(value.type, loop.dims, loop.order);
    runLoop(s, Object.assign(new Loop(loop.name, loop.dims, [], loop.order), { reads: loop.reads }).write(view, value));
    return { value: loop.read(view), buffers: [view.buffer] };
  };
  return scalarFolder<Part>((node, parts) => {
    const operand = loop.reads.get(node);
    if (parts.length === 0) return { value: node, buffers: operand && !isInlined(operand) ? [operand.buffer] : [] };
    for (const part of parts.toSorted((a, b) => b.buffers.length - a.buffers.length))
      if (buffersOf(parts).length >= s.mostPorts) parts[parts.indexOf(part)] = stored(part);
    const operands = parts.map(({ value }) => value);
    return { value: Scalar.of(node.kind as ScalarFunction, node.type, operands), buffers: buffersOf(parts) };
  })(formula).value;
}

/** As `runNest` of the CPU kernels. */
export function runNest(s: GpuSchedule, nest: Nest, given: readonly View[], rowMajor = false): View[] | undefined {
  const { dims, reducedAxes, steps } = nest;
  const keptDims = dims.map((size, axis) => (reducedAxes.includes(axis) ? 1 : size));
  const rows = sizeOf(keptDims);
  if (rows < BUSY_GROUPS && sizeOf(dims) > rows * LONGEST_FUSED_ROW && usesReductions(steps, given.length))
    return undefined;
  const reduces = steps.some(({ reduction }) => reduction);
  const operands = given.map((view) => broadcast(view, dims));
  const order = rowMajor && !reduces ? range(0, dims.length) : commonOrder(dims, operands);
  const loop = new Loop(reduces ? 'reduce' : 'elementwise', dims, reducedAxes, order);
  const values = operands.map((view) => loop.read(view));
  const outputs: View[] = [];
  for (const { formula, reduction, isReduced, isOutput } of steps) {
    const whole = over(values)(formula);
    // Lowering has seen to it that fused ops fit.
    const own = steps.length === 1 ? withinBindings(s, loop, whole) : whole;
    const value = reduction ? converted(loop.reduce(reduction, own), own.type) : own;
    values.push(value);
    if (!isOutput) continue;
    const output = s.allocate(value.type, isReduced ? keptDims : dims, order);
    loop.write(output, value, isReduced);
    outputs.push(output);
  }
  runLoop(s, loop);
  return outputs;
}

/** Writes the elements of one view, broadcast, to another. */
export function copy(s: GpuSchedule, from: View, to: View): void {
  const loop = new Loop('copy', to.dims, [], axisOrderOf(to));
  runLoop(s, loop.write(s.movable(to), loop.read(s.movable(from))));
}

export function argExtreme(s: GpuSchedule, x: View, axis: number, { greatest, last }: ExtremeSought): View {
  const y = s.allocate('int64', x.dims.with(axis, 1));
  const loop = new Loop('argExtreme', x.dims, [axis], axisOrderOf(x));
  const value = loop.read(x);
  const index = loop.read(positions(x.dims, repeat(0, x.dims.length).with(axis, 1)));
  const candidate = isExtreme(value, loop.reduce(greatest ? 'max' : 'min', value)).select(index, last ? 0 : PAST_ALL);
  runLoop(s, loop.write(y, loop.reduce(last ? 'max' : 'min', candidate).cast('int64')));
  return y;
}
