/** What running steps takes on every device: ops without a kernel, errors and profiles. */

import { byteLength } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { describe } from '../../ir/inference.js';
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { numberIn } from '../../kernels/sizes/tape.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { evaluateOp } from '../../runtime/evaluate.js';
import type { Sizes } from '../../runtime/sizes/sizes.js';
import { type Action, allocationOf, layoutIn } from './actions.js';
import type { FallbackCall } from './steps.js';

/** Gives a tensor for each of the call's outputs. */
export function evaluateFallback(
  call: FallbackCall,
  sizes: Sizes,
  inputs: readonly (Tensor | undefined)[],
  timings?: KernelTiming[],
): Tensor[] {
  const start = performance.now();
  const op = sizes.op(call.op);
  const results = evaluateOp(op, inputs);
  timings?.push({
    kernel: `${op.definition.type} (reference)`,
    nodes: [op.owner],
    milliseconds: performance.now() - start,
    flops: 0,
    bytes: 0,
  });
  return op.outputs.map(({ dtype, dims }, position) => {
    const result = results[position] as Tensor;
    // A custom op's own code may give anything, and no byte may land outside its buffer.
    if (result?.type !== dtype || result.size !== sizeOf(dims))
      fail('SHAPE_MISMATCH', `${op}: its evaluate() does not give the ${op.outputs[position]} that its setup() said.`);
    return result;
  });
}

export function failAtIndex({ ops }: Action<unknown>, sizes: Sizes): never {
  const op = sizes.op(ops[0]);
  return fail('INDEX_OUT_OF_RANGE', `${describe(op, op.inputs)}: an index is out of range.`);
}

export function timingOf(
  action: Action<unknown>,
  numbers: Float64Array,
  measured: Pick<KernelTiming, 'kernel' | 'milliseconds' | 'flops'>,
): KernelTiming {
  let bytes = 0;
  for (const { view } of action.step.touches) {
    const { dtype, dims } = layoutIn(numbers, view);
    bytes += Math.min(numberIn(numbers, allocationOf(action, view).bytes), byteLength(dtype, sizeOf(dims)));
  }
  const { kernel, milliseconds, flops } = measured;
  return { kernel, nodes: [...new Set(action.ops.map(({ owner }) => owner))], milliseconds, flops, bytes };
}
