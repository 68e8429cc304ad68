/** Operations on scalars, as AArch64 instructions. */
import type { Operation } from '../../../kernels/language/program.js';
import { INTEGER32, INTEGER64, type InstructionForm, MOVE, type Virtual } from '../code.js';
import type { Condition, Selector } from '../selector.js';
import { bytesOf, isReal, isSigned, unsupported, type Value } from '../values.js';
import { CONDITIONAL, CONDITIONS, FLOAT, INTEGER } from './forms.js';

export const conditionOf = (name: (typeof CONDITIONS)[number]): Condition => CONDITIONS.indexOf(name);

const SIGNED = { equal: 'eq', less: 'lt', lessOrEqual: 'le' } as const;
const UNSIGNED = { equal: 'eq', less: 'cc', lessOrEqual: 'ls' } as const;
/** None of these holds for NaN. */
const REAL = { equal: 'eq', less: 'mi', lessOrEqual: 'ls' } as const;

/** The immediate of a sum or a comparison has 12 bits and no sign. */
const MOST_IMMEDIATE = 4095;

function compare(s: Selector, { operands: [a, b] }: Value, kind: keyof typeof SIGNED): Condition {
  const immediate = b.immediate ?? -1;
  if (immediate >= 0 && immediate <= MOST_IMMEDIATE) s.emit(INTEGER.cmpImmediate, s.use(a), immediate);
  else s.emit(isReal(a) ? FLOAT.fcmp : INTEGER.cmp, s.use(a), s.use(b));
  return conditionOf((isReal(a) ? REAL : isSigned(a) ? SIGNED : UNSIGNED)[kind]);
}

export function test(s: Selector, condition: Value): Condition {
  const { kind } = condition;
  const isComparison = kind === 'equal' || kind === 'less' || kind === 'lessOrEqual';
  if (isComparison && s.match(condition, kind)) return compare(s, condition, kind);
  s.emit(INTEGER.cmpImmediate, s.use(condition), 0);
  return conditionOf('ne');
}

export function addNumber(s: Selector, x: Virtual, term: number): Virtual {
  if (Math.abs(term) <= MOST_IMMEDIATE)
    return s.make(term < 0 ? INTEGER.subImmediate : INTEGER.addImmediate, x, x, Math.abs(term));
  return s.make(INTEGER.add, x, x, s.constants.ofLanes(x, x.bytes === 8 ? 'int64' : 'int32', [term]));
}

function add(s: Selector, a: Value, b: Value): Virtual {
  const immediate = b.immediate;
  if (immediate !== undefined) return addNumber(s, s.use(a), immediate);
  const count = s.match(b, 'shiftLeft') ? b.operands[1].immediate : undefined;
  if (count === undefined) return s.make(INTEGER.add, s.shapeOf(a), s.use(a), s.use(b));
  return s.make(INTEGER.addShifted, s.shapeOf(a), s.use(a), s.use(b.operands[0]), count);
}

function shift(s: Selector, a: Value, count: Value, isLeft: boolean): Virtual {
  const right = isSigned(a) ? [INTEGER.asr, INTEGER.asrImmediate] : [INTEGER.lsr, INTEGER.lsrImmediate];
  const [byRegister, byImmediate] = isLeft ? [INTEGER.lsl, INTEGER.lslImmediate] : right;
  const immediate = count.immediate;
  return s.make(immediate === undefined ? byRegister : byImmediate, s.shapeOf(a), s.use(a), immediate ?? s.use(count));
}

type Table = Partial<Record<Operation, InstructionForm>>;

const ON_INTEGERS: Table = { sub: INTEGER.sub, mul: INTEGER.mul, and: INTEGER.and, or: INTEGER.orr, xor: INTEGER.eor };
const ON_FLOATS: Table = {
  ...{ add: FLOAT.fadd, sub: FLOAT.fsub, mul: FLOAT.fmul, div: FLOAT.fdiv, fma: FLOAT.fmadd, sqrt: FLOAT.fsqrt },
  ...{ neg: FLOAT.fneg, abs: FLOAT.fabs, floor: FLOAT.frintm, ceil: FLOAT.frintp, round: FLOAT.frintn },
};

/** An operation that is one instruction of a table, with the same operands. */
export function direct(s: Selector, value: Value, form: InstructionForm | undefined): Virtual {
  return s.make(form ?? unsupported(value), s.shapeOf(value), ...value.operands.map((operand) => s.use(operand)));
}

function onIntegers(s: Selector, value: Value, operation: Operation): Virtual {
  const [a, b] = value.operands;
  const shape = s.shapeOf(value);
  const quotient = () => direct(s, value, isSigned(a) ? INTEGER.sdiv : INTEGER.udiv);
  switch (operation) {
    case 'add':
      return add(s, a, b);
    case 'div':
      return quotient();
    case 'rem':
      return s.make(INTEGER.msub, shape, quotient(), s.use(b), s.use(a));
    case 'not':
      return s.make(
        INTEGER.eor,
        shape,
        s.use(a),
        s.constants.get(shape, Int32Array.of(value.type === 'bool' ? 1 : -1)),
      );
    case 'shiftLeft':
    case 'shiftRight':
      return shift(s, a, b, operation === 'shiftLeft');
    default:
      return direct(s, value, ON_INTEGERS[operation]);
  }
}

function cast(s: Selector, value: Value): Virtual {
  const from = value.operands[0];
  if (isReal(from) && isReal(value))
    return direct(s, value, bytesOf(value) === 8 ? FLOAT.fcvtToDouble : FLOAT.fcvtToSingle);
  if (isReal(value)) return direct(s, value, isSigned(from) ? FLOAT.scvtf : FLOAT.ucvtf);
  if (isReal(from)) return direct(s, value, isSigned(value) ? FLOAT.fcvtzs : FLOAT.fcvtzu);
  if (bytesOf(value) <= bytesOf(from)) return direct(s, value, MOVE);
  return s.make(isSigned(from) ? INTEGER.sxtw : INTEGER.movZeroExtending, INTEGER64, s.use(from));
}

export function operateOnScalars(s: Selector, value: Value, operation: Operation): Virtual {
  const { operands } = value;
  switch (operation) {
    case 'equal':
    case 'less':
    case 'lessOrEqual':
      return s.make(CONDITIONAL[compare(s, value, operation)].cset, INTEGER32);
    case 'select': {
      const { csel, fcsel } = CONDITIONAL[s.test(operands[0])];
      return s.make(isReal(value) ? fcsel : csel, s.shapeOf(value), s.use(operands[1]), s.use(operands[2]));
    }
    case 'cast':
      return cast(s, value);
    case 'bitcast':
      if (isReal(value) === isReal(operands[0])) return s.use(operands[0]);
      return direct(s, value, isReal(value) ? FLOAT.fmovFromInteger : FLOAT.fmovToInteger);
    default:
      return isReal(value) ? direct(s, value, ON_FLOATS[operation]) : onIntegers(s, value, operation);
  }
}
