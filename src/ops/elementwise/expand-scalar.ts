import type { GraphBuilder } from '../../ir/builder.js';
import type { Value } from '../../ir/graph.js';
import { type Scalar, scalarFolder } from '../../ir/scalar.js';

/** Writes a scalar expression as standard ONNX ops. */
export function expandScalar(b: GraphBuilder, root: Scalar, inputs: readonly (Value | undefined)[]): Value {
  return scalarFolder<Value>(({ kind, type, value }, [x, y, z]) => {
    switch (kind) {
      case 'input':
        return inputs[Number(value)] as Value;
      case 'constant':
        return b.constant(value, type);
      case 'select':
        return b.where(x, y, z);
      case 'cast':
        return b.cast(x, { to: type });
      case 'bitcast':
        return b.bitCast(x, { to: type });
      case 'expm1':
        return b.sub(b.exp(x), 1);
      case 'log1p':
        return b.log(b.add(x, 1));
      case 'rem':
        return b.mod(x, y, { fmod: true });
      case 'min':
      case 'max':
        return b[kind]([x, y]);
      case 'shiftLeft':
      case 'shiftRight':
        return b.bitShift(x, y, { direction: kind === 'shiftLeft' ? 'LEFT' : 'RIGHT' });
      case 'not':
        return type === 'bool' ? b.not(x) : b.bitwiseNot(x);
      case 'and':
      case 'or':
      case 'xor':
        return b[type === 'bool' ? kind : BITWISE[kind]](x, y);
      case 'add':
      case 'sub':
      case 'mul':
      case 'div':
      case 'pow':
      case 'equal':
      case 'less':
      case 'lessOrEqual':
        return b[kind](x, y);
      default:
        return b[kind](x);
    }
  })(root);
}

const BITWISE = { and: 'bitwiseAnd', or: 'bitwiseOr', xor: 'bitwiseXor' } as const;
