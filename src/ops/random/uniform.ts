/**
 * The one source of random numbers. Each element is a hash of its position and of a key that changes from run to run,
 * so every backend draws the same bits, in any order and on any number of threads.
 */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { ANY, FLOAT, isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { SCRAMBLE_MULTIPLIERS } from '../../ir/random.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { castTo, dimOf, iota, reshapeTo, shapeOf, sizeAs, sizeMath } from '../core/shape-tools.js';
import { ElementWiseOp } from '../elementwise/template.js';

/** A new key on each run. The runtime supplies it. */
export class RandomKeyOp extends Op<typeof RandomKeyOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'RandomKey',
    since: [1],
    inputs: [],
    outputs: ['key: uint32'],
    attributes: { seed: attribute.float() },
    random: true,
  });

  override setup(): ValueType[] {
    return [tensorType('uint32', [])];
  }
}

const mixDown = (bits: Scalar, shift: number): Scalar => bits.binary('xor', bits.binary('shiftRight', shift));
const scramble = (bits: Scalar): Scalar =>
  mixDown(mixDown(mixDown(bits, 16).mul(SCRAMBLE_MULTIPLIERS[0]), 13).mul(SCRAMBLE_MULTIPLIERS[1]), 16);

/** As many bits as a float32 holds exactly. */
const FRACTION_BITS = 24;

export function hashToUnit(key: Scalar, position: Scalar): Scalar {
  const bits = scramble(scramble(position).binary('xor', key)).binary('shiftRight', 32 - FRACTION_BITS);
  return bits
    .cast('int32')
    .cast('float32')
    .mul(2 ** -FRACTION_BITS);
}

class HashToUnitOp extends ElementWiseOp<typeof HashToUnitOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'HashToUnit',
    since: [1],
    inputs: ['key: uint32', 'position: uint32'],
    outputs: ['y: float32'],
  });

  override scalar([key, position]: readonly Scalar[]): Scalar {
    return hashToUnit(key, position);
  }
}

/** A float32 from 0 up to 1 for each element of `like`. For a scalar, it has one axis. */
export function uniformFrom(b: GraphBuilder, key: Value, like: Value): Value {
  // Positions are a sum of two short lists, which saves a constant as large as the result.
  const columns = like.rank > 0 ? dimOf(b, like, -1) : 1;
  const rows = sizeMath(b, 'mul', 1, ...range(0, like.rank - 1).map((axis) => dimOf(b, like, axis)));
  const rowStarts = b.mul(iota(b, rows, 'uint32'), sizeAs(b, columns, 'uint32'));
  const column = reshapeTo(b, rowStarts, [shapeOf(b, like, 0, -1), 1]);
  return b.append(new HashToUnitOp(), [key, b.add(column, iota(b, columns, 'uint32'))])[0];
}

export class RandomUniformLikeOp extends Op<typeof RandomUniformLikeOp.definition> {
  static readonly definition = define({
    type: 'RandomUniformLike',
    since: [1, 22],
    inputs: ['like: T1'],
    outputs: ['y: T2'],
    types: { T1: ANY, T2: FLOAT },
    attributes: {
      dtype: attribute.dtype(),
      low: attribute.float(0),
      high: attribute.float(1),
      seed: attribute.float(),
    },
    random: true,
    noGradient: true,
  });

  override setup({ like }: Inputs<RandomUniformLikeOp>): ValueType[] {
    const { dtype = like.dtype } = this.attrs;
    if (!isFloat(dtype)) fail('TYPE_MISMATCH', `it draws floats, not ${dtype}.`);
    return [tensorType(dtype, like.maybeShape)];
  }

  override specialize(b: GraphBuilder, { like }: Inputs<RandomUniformLikeOp>): Value[] {
    const { dtype = like.dtype, low, high, seed } = this.attrs;
    const [key] = b.append(new RandomKeyOp({ seed }), []);
    const unit = uniformFrom(b, key, like);
    const drawn = low === 0 && high === 1 ? unit : b.add(b.mul(unit, high - low), low);
    return [reshapeTo(b, castTo(b, drawn, dtype), [shapeOf(b, like)])];
  }
}
