/** What running steps takes on every device: ops without a kernel, errors and profiles. */

import { byteLength } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { describe } from '../../ir/inference.js';
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { evaluateOp } from '../../runtime/evaluate.js';
import { bufferOf, type FallbackCall, type Step } from './steps.js';

/** Gives a tensor for each of the call's outputs. */
export function evaluateFallback(
  { op, outputs }: FallbackCall,
  inputs: readonly (Tensor | undefined)[],
  timings?: KernelTiming[],
): Tensor[] {
  const start = performance.now();
  const results = evaluateOp(op, inputs);
  timings?.push({
    kernel: `${op.definition.type} (reference)`,
    nodes: [op.owner],
    milliseconds: performance.now() - start,
    flops: 0,
    bytes: 0,
  });
  return outputs.map((view, position) => {
    const result = results[position] as Tensor;
    // A custom op's own code may give anything, and no byte may land outside its buffer.
    if (result?.type !== view.dtype || result.size !== sizeOf(view.dims))
      fail('SHAPE_MISMATCH', `${op}: its evaluate() does not give the ${op.outputs[position]} that its setup() said.`);
    return result;
  });
}

export function failAtIndex({ ops: [op] }: Step<unknown>): never {
  return fail('INDEX_OUT_OF_RANGE', `${describe(op, op.inputs)}: an index is out of range.`);
}

export function timingOf(
  { ops, touches }: Step<unknown>,
  kernel: string,
  milliseconds: number,
  flops: number,
): KernelTiming {
  const bytes = touches.reduce(
    (sum, { view }) => sum + Math.min(bufferOf(view).bytes, byteLength(view.dtype, sizeOf(view.dims))),
    0,
  );
  return { kernel, nodes: [...new Set(ops.map(({ owner }) => owner))], milliseconds, flops, bytes };
}
