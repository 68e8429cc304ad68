/** What matrix products and convolutions share on every device: a bias, and 16-bit floats computed in float32. */

import { computeType } from '../../ir/dtype.js';
import { inputReplacer, Scalar } from '../../ir/scalar.js';
import { repeat } from '../../ir/shape.js';
import type { Epilogue } from '../../kernels/matmul.js';
import type { View } from '../../kernels/schedule.js';
import type { Size } from '../../kernels/sizes/tape.js';

/** Puts a bias for each channel before an epilogue, and lets it take the float32 sums of 16-bit floats. */
export function finishing<U extends Size = number>(
  x: View<U>,
  bias: View<U> | undefined,
  given: Epilogue<U> | undefined,
): Epilogue<U> {
  const { operands, results } = given ?? { operands: [], results: [Scalar.input(0, x.dtype)] };
  const wide = computeType(x.dtype);
  let sum = Scalar.input(0, wide);
  if (bias) sum = sum.add(Scalar.input(operands.length + 1, x.dtype).cast(wide));
  const product = wide === x.dtype ? sum : sum.cast(x.dtype);
  const spatial = x.dims.length - 2;
  const channels = bias && {
    ...bias,
    dims: [bias.dims[0], ...repeat(1, spatial)],
    strides: [bias.strides[0], ...repeat(0, spatial)],
  };
  return {
    operands: channels ? [...operands, channels] : operands,
    results: results.map(inputReplacer((position, input) => (position === 0 ? product : input))),
  };
}
