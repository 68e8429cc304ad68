/** Finds what a plan has made of DequantizeLinear, or of a plain Cast from a narrow type. */

import { type DType, isHalf } from '../ir/dtype.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp, type OpName } from '../ir/match.js';
import { sameShape } from '../ir/shape.js';
import { BYTES } from '../ops/quantize/linear.js';

export interface KernelSupport {
  hasKernel(op: Op, inputs: Op['inputs']): boolean;
}

/** A value, and whether the matrix that it is part of has been transposed since. */
export interface Oriented {
  readonly value: Value;
  readonly isFlipped: boolean;
}

/** A float32 value as (levels - zero) · scale. */
export interface Dequantized {
  /** Bytes, or 16-bit floats, which have neither scale nor zero. */
  readonly levels: Oriented;
  readonly scale?: Oriented;
  readonly zero?: Oriented;
}

function behindTransposes({ value, isFlipped }: Oriented): Oriented {
  const { producer } = value;
  if (!isOp(producer, 'Transpose') || value.rank !== 2) return { value, isFlipped };
  const swaps = producer.permutation(2)[0] === 1;
  return behindTransposes({ value: producer.inputs[0] as Value, isFlipped: isFlipped !== swaps });
}

export const isByte = (type: DType): boolean => BYTES.includes(type);

export function dequantizedOf(floats: Value | undefined): Dequantized | undefined {
  if (floats?.type.kind !== 'tensor' || floats.dtype !== 'float32') return undefined;
  let rest = behindTransposes({ value: floats, isFlipped: false });
  /** Steps behind an op of this type that keeps its first operand's shape, and gives its last operand. */
  const strip = (type: OpName): Oriented | undefined => {
    const { value, isFlipped } = rest;
    const inputs = value.producer?.inputs as Value[];
    if (!isOp(value.producer, type) || !sameShape(inputs[0].shape, value.shape)) return undefined;
    rest = behindTransposes({ value: inputs[0], isFlipped });
    return { value: inputs[inputs.length - 1], isFlipped };
  };
  const scale = strip('Mul');
  const zero = strip('Sub');
  const isNarrow = strip('Cast') && (isHalf(rest.value.dtype) ? !scale && !zero : isByte(rest.value.dtype));
  return isNarrow ? { levels: rest, scale, zero } : undefined;
}

/** Whether the scale or the zero point changes along an axis of the floats, which have `rank` axes. */
export function variesAlong({ scale, zero }: Dequantized, axis: number, rank: number): boolean {
  return [scale, zero].some((parameter) => {
    const fromEnd = parameter?.isFlipped ? -1 - axis : axis - rank;
    return (parameter?.value.shape.at(fromEnd) ?? 1) !== 1;
  });
}
