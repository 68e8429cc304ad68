import type { Operand } from '../../ir/builder.js';
import type { Value } from '../../ir/graph.js';
import type { MethodsOf } from '../../ir/op-methods.js';
import { AbsOp } from './abs.js';
import { ACTIVATION_OPS } from './activations.js';
import { BINARY_OPS } from './binary.js';
import { CAST_OPS } from './cast.js';
import { GeGLUOp, SwiGLUOp } from './gated.js';
import { MATH_OPS } from './math.js';
import { PowOp } from './pow.js';
import { PReluOp, type PReluOptions, prelu } from './prelu.js';
import { SELECT_OPS } from './select.js';
import { VARIADIC_OPS } from './variadic.js';

export const ELEMENTWISE_OPS = [
  AbsOp,
  PowOp,
  PReluOp,
  SwiGLUOp,
  GeGLUOp,
  ...MATH_OPS,
  ...ACTIVATION_OPS,
  ...BINARY_OPS,
  ...VARIADIC_OPS,
  ...SELECT_OPS,
  ...CAST_OPS,
] as const;
export const ELEMENTWISE_METHODS = { prelu };

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof ELEMENTWISE_OPS> {
    /** Without `slope`, it adds a parameter that starts at 0.25. A given one is reshaped as `mode` needs. */
    prelu(x: Value, slope?: Operand, options?: PReluOptions): Value;
  }
}
