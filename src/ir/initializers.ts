import type { DType } from './dtype.js';
import { fail, quote, suggest } from './errors.js';
import type { Random } from './random.js';
import { type Dims, sizeOf } from './shape.js';
import { checkDims, type Tensor } from './tensor.js';
import { tensorOf } from './tensor-tools.js';

/** How to draw a new parameter. */
export interface ParameterInit {
  readonly dims: readonly number[];
  /**
   * `he` is normal with variance 2 / fan-in, and `xavier` uniform with variance 2 / (fan-in + fan-out).
   * A matrix is read as MatMul's `[in, out]`, and a higher rank as Conv's `[out, in, ...kernel]`.
   */
  readonly init: 'he' | 'xavier' | 'normal' | 'uniform' | 'zeros' | 'ones';
  /** Multiplies what is drawn: the deviation of `normal`, the bound of `uniform`, the gain of the others. */
  readonly scale?: number;
  /** float32 by default. */
  readonly type?: DType;
}

function fansOf(dims: Dims): { fanIn: number; fanOut: number } {
  if (dims.length <= 2) return { fanIn: dims[0] ?? 1, fanOut: dims.at(-1) ?? 1 };
  const window = sizeOf(dims.slice(2));
  return { fanIn: dims[1] * window, fanOut: dims[0] * window };
}

export function initialize({ dims, init, scale = 1, type = 'float32' }: ParameterInit, random: Random): Tensor {
  const values = new Float64Array(checkDims(type, dims));
  const { fanIn, fanOut } = fansOf(dims);
  const uniform = () => 2 * random.uniform() - 1;
  const draws: Record<ParameterInit['init'], () => number> = {
    he: () => random.normal() * Math.sqrt(2 / fanIn),
    xavier: () => uniform() * Math.sqrt(6 / (fanIn + fanOut)),
    normal: () => random.normal(),
    uniform,
    zeros: () => 0,
    ones: () => 1,
  };
  if (!Object.hasOwn(draws, init)) {
    fail('INVALID_ARGUMENT', `${quote(init)} is no initializer. ${suggest(String(init), Object.keys(draws))}`);
  }
  for (let i = 0; i < values.length; i++) values[i] = scale * draws[init]();
  return tensorOf(type, values, dims);
}
