/** Computes a float16 or bfloat16 graph in float32. Small gradients then survive without loss scaling. */
import type { GraphBuilder } from '../ir/builder.js';
import { type DType, isHalf } from '../ir/dtype.js';
import type { Op, Value } from '../ir/graph.js';
import { castTo } from '../ops/core/shape-tools.js';
import { isOp } from './rewrite-model.js';

const isTensor = (value: Value | undefined): boolean => !value || value.type.kind === 'tensor';
export const isHalfValue = (value: Value | undefined): value is Value =>
  !!value && isTensor(value) && isHalf(value.dtype);
export const wideType = (type: DType): DType => (isHalf(type) ? 'float32' : type);
export const widen = (b: GraphBuilder, value: Value): Value =>
  isHalfValue(value) ? castTo(b, value, 'float32') : value;

/** Copies an op whose inputs have been widened, and widens its results. */
export function copyWide(b: GraphBuilder, op: Op, inputs: Op['inputs']): Value[] {
  if (isOp(op, 'Cast') && isHalfValue(op.outputs[0])) return [...b.copy(op.withAttributes({ to: 'float32' }), inputs)];
  // Subgraphs and sequences have their types written into them, and BitCast reads the very bits.
  const staysNarrow = op.subgraphs.length > 0 || isOp(op, 'BitCast') || ![...op.inputs, ...op.outputs].every(isTensor);
  const given = inputs.map((input, position) => {
    const original = op.inputs[position];
    return input && staysNarrow && isHalfValue(original) ? castTo(b, input, original.dtype) : input;
  });
  return b.copy(op, given).map((result) => widen(b, result));
}
