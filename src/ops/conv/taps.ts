/** The plain loops of convolutions and pools. They go tap by tap, so that the innermost needs no bounds check. */
import { type Dims, sizeOf, stridesOf } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import type { Geometry } from './geometry.js';

/** Neighbouring windows in which one tap is inside the input. Offsets are within one channel. */
export interface Run {
  readonly output: number;
  readonly input: number;
  length: number;
}

/** Visits, in row-major order, each tap that ever meets the input. `step` is the input's stride along a run. */
export function forEachTap(geometry: Geometry, visit: (tap: number, runs: readonly Run[], step: number) => void): void {
  const { input, output, kernel, strides, dilations, padsBegin } = geometry;
  const last = kernel.length - 1;
  const inputStrides = stridesOf(input);
  const outputStrides = stridesOf(output);
  const descend = (axis: number, tap: number, rows: readonly Run[]): void => {
    const stride = strides[axis];
    for (let k = 0; k < kernel[axis]; k++) {
      const shift = k * dilations[axis] - padsBegin[axis];
      const begin = Math.max(0, Math.ceil(-shift / stride));
      const end = Math.min(output[axis], Math.ceil((input[axis] - shift) / stride));
      if (begin >= end) continue;
      const runs: Run[] = [];
      for (const row of rows) {
        for (let window = begin; window < (axis === last ? begin + 1 : end); window++) {
          // `| 0` keeps offsets small integers, which index arrays much faster than floats do.
          runs.push({
            output: (row.output + window * outputStrides[axis]) | 0,
            input: (row.input + (window * stride + shift) * inputStrides[axis]) | 0,
            length: (end - begin) | 0,
          });
        }
      }
      if (axis === last) visit(tap * kernel[axis] + k, joined(runs, stride), stride);
      else descend(axis + 1, tap * kernel[axis] + k, runs);
    }
  };
  descend(0, 0, [{ output: 0, input: 0, length: 0 }]);
}

function joined(runs: readonly Run[], step: number): Run[] {
  const result: Run[] = [];
  for (const run of runs) {
    const previous = result.at(-1);
    const follows =
      previous &&
      previous.output + previous.length === run.output &&
      previous.input + previous.length * step === run.input;
    if (follows) previous.length += run.length;
    else result.push(run);
  }
  return result;
}

/** Works on one pair of channels, which start at `from` and `to`, and on the weight `at`. */
type PairLoop = (runs: readonly Run[], step: number, from: number, to: number, at: number) => void;

function forEachPair(geometry: Geometry, batch: number, [filters, depth]: Dims, loop: PairLoop): void {
  const inputSize = sizeOf(geometry.input);
  const outputSize = sizeOf(geometry.output);
  const taps = sizeOf(geometry.kernel);
  const { group } = geometry;
  forEachTap(geometry, (tap, runs, step) => {
    for (let item = 0; item < batch; item++) {
      for (let filter = 0; filter < filters; filter++) {
        const first = (item * group + Math.floor((filter * group) / filters)) * depth;
        const to = (item * filters + filter) * outputSize;
        for (let channel = 0; channel < depth; channel++) {
          loop(runs, step, ((first + channel) * inputSize) | 0, to | 0, (filter * depth + channel) * taps + tap);
        }
      }
    }
  });
}

export const doublesOf = (x: Tensor): Float64Array => new Float64Array(numbersOf(x));

/** Totals of this shape that start at each channel's bias. */
function startingAt(x: Tensor, bias: Tensor | undefined, dims: Dims): Float64Array {
  const totals = new Float64Array(checkDims(x.type, dims));
  const values = bias && numbersOf(bias);
  const plane = sizeOf(dims.slice(2));
  for (let row = 0; values && row * plane < totals.length; row++) {
    totals.fill(values[row % dims[1]], row * plane, (row + 1) * plane);
  }
  return totals;
}

export function convolve(geometry: Geometry, x: Tensor, w: Tensor, bias?: Tensor): Tensor {
  const dims = [x.dims[0], w.dims[0], ...geometry.output];
  const totals = startingAt(x, bias, dims);
  const values = doublesOf(x);
  const weights = doublesOf(w);
  forEachPair(geometry, dims[0], w.dims, (runs, step, from, to, at) => {
    const weight = weights[at];
    for (const { output, input, length } of runs) {
      for (let o = to + output, i = from + input, end = o + length; o < end; o++, i += step)
        totals[o] += weight * values[i];
    }
  });
  return tensorOf(x.type, totals, dims);
}

/** The adjoint of `convolve` in its input. */
export function spread(geometry: Geometry, y: Tensor, w: Tensor, bias?: Tensor): Tensor {
  const dims = [y.dims[0], w.dims[1] * geometry.group, ...geometry.input];
  const totals = startingAt(y, bias, dims);
  const values = doublesOf(y);
  const weights = doublesOf(w);
  forEachPair(geometry, dims[0], w.dims, (runs, step, from, to, at) => {
    const weight = weights[at];
    for (const { output, input, length } of runs) {
      for (let o = to + output, i = from + input, end = o + length; o < end; o++, i += step)
        totals[i] += weight * values[o];
    }
  });
  return tensorOf(y.type, totals, dims);
}

/** The adjoint of `convolve` in its weights. */
export function correlate(geometry: Geometry, x: Tensor, y: Tensor): Tensor {
  const dims = [y.dims[1], x.dims[1] / geometry.group, ...geometry.kernel];
  const totals = startingAt(x, undefined, dims);
  const inputs = doublesOf(x);
  const outputs = doublesOf(y);
  forEachPair(geometry, x.dims[0], dims, (runs, step, from, to, at) => {
    let total = 0;
    for (const { output, input, length } of runs) {
      for (let o = to + output, i = from + input, end = o + length; o < end; o++, i += step)
        total += outputs[o] * inputs[i];
    }
    totals[at] += total;
  });
  return tensorOf(x.type, totals, dims);
}
