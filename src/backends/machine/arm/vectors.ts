/** Operations on vectors, as NEON instructions. */
import type { Operation, RegisterType } from '../../../kernels/language/program.js';
import { FLOAT32, INTEGER32, type InstructionForm, type Virtual } from '../code.js';
import type { Selector } from '../selector.js';
import { isReal, isSigned, type Value } from '../values.js';
import { INTEGER, NEON } from './forms.js';
import { direct } from './scalars.js';

type Tables = Partial<Record<RegisterType, Partial<Record<Operation, InstructionForm>>>>;

const BITWISE = { and: NEON.and, or: NEON.orr, xor: NEON.eor, not: NEON.mvn };
const ON_INTEGERS = { ...BITWISE, add: NEON.add, sub: NEON.sub, mul: NEON.mul };

const DIRECT: Tables = {
  bool: BITWISE,
  int32: { ...ON_INTEGERS, min: NEON.smin, max: NEON.smax },
  uint32: { ...ON_INTEGERS, min: NEON.umin, max: NEON.umax },
  float32: {
    ...{ add: NEON.fadd, sub: NEON.fsub, mul: NEON.fmul, div: NEON.fdiv, sqrt: NEON.fsqrt },
    ...{ neg: NEON.fneg, abs: NEON.fabs, floor: NEON.frintm, ceil: NEON.frintp, round: NEON.frintn },
  },
};

/** NEON asks whether its first operand is greater, so these take theirs in the other order. */
const COMPARISONS: Tables = {
  int32: { equal: NEON.cmeq, less: NEON.cmgt, lessOrEqual: NEON.cmge },
  uint32: { equal: NEON.cmeq, less: NEON.cmhi, lessOrEqual: NEON.cmhs },
  float32: { equal: NEON.fcmeq, less: NEON.fcmgt, lessOrEqual: NEON.fcmge },
};

const make = (s: Selector, form: InstructionForm, ...inputs: (Virtual | number)[]) =>
  s.make(form, s.vectorShape, ...inputs);
const broadcast = (s: Selector, scalar: Virtual) =>
  make(s, scalar.bank === 'vector' ? NEON.dupFloat : NEON.dupInteger, scalar);

/** Of a `splat` too, which is a pack with only a first lane. */
function pack(s: Selector, { operands, type }: Value): Virtual {
  const [first, ...others] = operands.map((lane) => s.use(lane));
  const insert = (vector: Virtual, lane: Virtual, position: number) =>
    make(s, lane.bank === 'vector' ? NEON.movFloatIn : NEON.movIntegerIn, vector, position, lane);
  const packed = others.reduce((vector, lane, i) => insert(vector, lane, i + 1), broadcast(s, first));
  return type === 'bool' ? make(s, NEON.neg, packed) : packed;
}

export function lane(s: Selector, vector: Value, position: number): Virtual {
  if (isReal(vector)) return s.make(NEON.movFloatOut, FLOAT32, s.use(vector), position);
  const integer = s.make(NEON.movIntegerOut, INTEGER32, s.use(vector), position);
  return vector.type === 'bool' ? s.make(INTEGER.lsrImmediate, INTEGER32, integer, 31) : integer;
}

const INTERLEAVINGS: Partial<Record<string, InstructionForm>> = { '0,4,1,5': NEON.zip1, '2,6,3,7': NEON.zip2 };

export function shuffle(s: Selector, value: Value, lanes: readonly number[]): Virtual {
  const interleaving = INTERLEAVINGS[lanes.join()];
  if (interleaving) return direct(s, value, interleaving);
  const [first, second] = value.operands.map((operand) => s.use(operand));
  // These look up bytes. For a number that is out of range, tbx leaves the byte as it was.
  const bytesOf = (picks: readonly number[]) =>
    s.constants.get(
      s.vectorShape,
      Int8Array.from(picks.flatMap((pick) => [0, 1, 2, 3].map((byte) => 4 * pick + byte))),
    );
  if (first === second) return make(s, NEON.tbl, first, bytesOf(lanes.map((pick) => pick % lanes.length)));
  const fromFirst = make(s, NEON.tbl, first, bytesOf(lanes));
  return make(s, NEON.tbx, fromFirst, second, bytesOf(lanes.map((pick) => pick - lanes.length)));
}

/** By lanes there is only a shift to the left, which takes negative counts. */
function shift(s: Selector, a: Value, count: Value, isLeft: boolean): Virtual {
  const immediate = count.immediate;
  if (immediate) return make(s, isLeft ? NEON.shl : isSigned(a) ? NEON.sshr : NEON.ushr, s.use(a), immediate);
  const counts = count.vector ? s.use(count) : broadcast(s, s.use(count));
  return make(s, isSigned(a) ? NEON.sshl : NEON.ushl, s.use(a), isLeft ? counts : make(s, NEON.neg, counts));
}

function cast(s: Selector, value: Value): Virtual {
  const from = value.operands[0];
  if (isReal(from) === isReal(value)) return s.use(from);
  if (isReal(value)) return direct(s, value, isSigned(from) ? NEON.scvtf : NEON.ucvtf);
  return direct(s, value, isSigned(value) ? NEON.fcvtzs : NEON.fcvtzu);
}

export function operateOnVectors(s: Selector, value: Value, operation: Operation): Virtual {
  const [a, b, c] = value.operands;
  switch (operation) {
    case 'splat':
    case 'pack':
      return pack(s, value);
    case 'bitcast':
      return s.use(a);
    case 'cast':
      return cast(s, value);
    case 'fma':
    case 'dotBytes':
      return make(s, operation === 'fma' ? NEON.fmla : NEON.sdot, s.use(c), s.use(a), s.use(b));
    case 'dotPairs':
      return make(s, NEON.addp, direct(s, value, NEON.smull), direct(s, value, NEON.smull2));
    case 'equal':
    case 'less':
    case 'lessOrEqual':
      return make(s, COMPARISONS[a.type]?.[operation] as InstructionForm, s.use(b), s.use(a));
    case 'select': {
      const bound = s.boundOf(value);
      const form = bound && DIRECT[value.type]?.[bound];
      return form ? make(s, form, s.use(b), s.use(c)) : direct(s, value, NEON.bsl);
    }
    // NEON's own min and max treat NaN and zeros in another way.
    case 'min':
      return make(s, NEON.bsl, make(s, NEON.fcmgt, s.use(a), s.use(b)), s.use(b), s.use(a));
    case 'max':
      return make(s, NEON.bsl, make(s, NEON.fcmgt, s.use(b), s.use(a)), s.use(b), s.use(a));
    case 'shiftLeft':
    case 'shiftRight':
      return shift(s, a, b, operation === 'shiftLeft');
    default:
      return direct(s, value, DIRECT[value.type]?.[operation]);
  }
}
