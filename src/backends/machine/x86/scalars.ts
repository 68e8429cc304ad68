/** Operations on scalars, as x86-64 instructions. */
import type { Operation } from '../../../kernels/language/program.js';
import {
  Address,
  form,
  INTEGER32,
  INTEGER64,
  instruction,
  MOVE,
  perform,
  real,
  type Shape,
  type Virtual,
} from '../code.js';
import { FIXED } from '../frame.js';
import type { Condition, Selector } from '../selector.js';
import { bytesOf, isReal, isSigned, unsupported, type Value } from '../values.js';
import type { X86Form } from './encode.js';
import { CONDITIONAL, CONDITIONS, CONVERSIONS, DOUBLE, INTEGER, PACKED, SINGLE } from './forms.js';
import { addProduct, binary, ROUNDINGS, source } from './operands.js';

export const RAX = 0;
export const RDX = 2;
export const XMM: Shape = { bank: 'vector', bytes: 16 };

export const conditionOf = (name: (typeof CONDITIONS)[number]): Condition => CONDITIONS.indexOf(name);
export const formsFor = ({ bytes }: Shape): typeof DOUBLE => (bytes === 4 ? SINGLE : DOUBLE);

/** For the operands in their order, and the other way round. */
const SIGNED = { equal: ['e', 'e'], less: ['l', 'g'], lessOrEqual: ['le', 'ge'] } as const;
const UNSIGNED = { equal: ['e', 'e'], less: ['b', 'a'], lessOrEqual: ['be', 'ae'] } as const;

/** NaN sets the flags as if it were below and equal, so floats are compared the other way round, for "above". */
function compare(s: Selector, { operands }: Value, kind: keyof typeof SIGNED): Condition {
  const [a, b] = operands;
  if (isReal(a)) {
    const { vucomi } = formsFor(s.shapeOf(a));
    s.emit(vucomi, s.use(b), source(s, vucomi, a));
    return conditionOf(kind === 'less' ? 'a' : 'ae');
  }
  const isSwapped = a.kind === 'constant';
  const [left, right] = isSwapped ? [b, a] : operands;
  const immediate = right.immediate;
  if (immediate === undefined) s.emit(INTEGER.cmp, s.use(left), source(s, INTEGER.cmp, right));
  else s.emit(INTEGER.cmpImmediate, s.use(left), immediate);
  return conditionOf((isSigned(a) ? SIGNED : UNSIGNED)[kind][isSwapped ? 1 : 0]);
}

export function test(s: Selector, condition: Value): Condition {
  const { kind, operands } = condition;
  const isOneTest = kind === 'less' || kind === 'lessOrEqual' || (kind === 'equal' && !isReal(operands[0]));
  if (isOneTest && s.match(condition, kind)) return compare(s, condition, kind);
  s.emit(INTEGER.cmpImmediate, s.use(condition), 0);
  return conditionOf('ne');
}

function toBool(s: Selector, value: Value, kind: keyof typeof SIGNED): Virtual {
  const set = (condition: Condition) => s.make(CONDITIONAL[condition].set, INTEGER32);
  const condition = compare(s, value, kind);
  const isEqualFloat = kind === 'equal' && isReal(value.operands[0]);
  // Equal floats are both "above or equal", which NaN is not, and "equal".
  const byte = isEqualFloat ? s.make(INTEGER.and, INTEGER32, set(condition), set(conditionOf('e'))) : set(condition);
  return s.make(INTEGER.movzxFrom8, INTEGER32, byte);
}

const toBits = (s: Selector, x: Virtual) =>
  x.bytes === 4 ? s.make(CONVERSIONS.vmovdOut, INTEGER32, x) : s.make(CONVERSIONS.vmovqOut, INTEGER64, x);
const fromBits = (s: Selector, bits: Virtual) =>
  s.make(bits.bytes === 4 ? CONVERSIONS.vmovd : CONVERSIONS.vmovq, { bank: 'vector', bytes: bits.bytes }, bits);

/** Floats are chosen as integers: a branch on data would be mispredicted half the time. */
function choose(s: Selector, yes: Virtual, no: Virtual, setFlags: () => Condition): Virtual {
  if (yes.bank === 'vector') return fromBits(s, choose(s, toBits(s, yes), toBits(s, no), setFlags));
  return s.make(CONDITIONAL[setFlags()].cmov, yes, no, yes);
}

/**
 * Division works in rax and rdx. It is rare, so it borrows them, and no other instruction has to keep clear of
 * them.
 */
function division(isSignedDivision: boolean, answer: number) {
  return form({
    expand({ result, inputs }) {
      const [dividend, divisor] = inputs as Virtual[];
      const isWide = dividend.bytes === 8;
      const borrowed = [RAX, RDX].filter((register) => register !== result?.register);
      const rdx = real(INTEGER32, RDX);
      const [extend, divide] = isSignedDivision
        ? [perform(isWide ? INTEGER.cqo : INTEGER.cdq), isWide ? INTEGER.idivOf64 : INTEGER.idivOf32]
        : [instruction(INTEGER.xor, rdx, rdx, rdx), isWide ? INTEGER.divOf64 : INTEGER.divOf32];
      const isInTheWay = divisor.register === RAX || divisor.register === RDX;
      return [
        ...borrowed.map((number, slot) => perform(INTEGER.movStore, FIXED.argument(slot), real(INTEGER64, number))),
        ...(isInTheWay ? [perform(INTEGER.movStore, FIXED.argument(2), divisor)] : []),
        instruction(INTEGER.mov, real(dividend, RAX), dividend),
        extend,
        perform(divide, isInTheWay ? FIXED.argument(2) : divisor),
        instruction(INTEGER.mov, result, real(dividend, answer)),
        ...borrowed.map((number, slot) => instruction(INTEGER.mov, real(INTEGER64, number), FIXED.argument(slot))),
      ];
    },
  });
}

const DIVISIONS = {
  div: { signed: division(true, RAX), unsigned: division(false, RAX) },
  rem: { signed: division(true, RDX), unsigned: division(false, RDX) },
};

/** With a register or memory, and with an immediate. */
const ON_INTEGERS: Partial<Record<Operation, readonly [X86Form, X86Form?]>> = {
  add: [INTEGER.add, INTEGER.addImmediate],
  sub: [INTEGER.sub],
  mul: [INTEGER.imul, INTEGER.imulImmediate],
  and: [INTEGER.and, INTEGER.andImmediate],
  or: [INTEGER.or, INTEGER.orImmediate],
  xor: [INTEGER.xor, INTEGER.xorImmediate],
};

function shift(s: Selector, value: Value, isLeft: boolean): Virtual {
  const [a, count] = value.operands;
  const right = isSigned(a) ? [INTEGER.sarx, INTEGER.sarImmediate] : [INTEGER.shrx, INTEGER.shrImmediate];
  const [byRegister, byImmediate] = isLeft ? [INTEGER.shlx, INTEGER.shlImmediate] : right;
  const immediate = count.immediate;
  return s.make(
    immediate === undefined ? byRegister : byImmediate,
    s.shapeOf(value),
    s.use(a),
    immediate ?? s.use(count),
  );
}

function onIntegers(s: Selector, value: Value, operation: Operation): Virtual {
  const a = value.operands[0];
  const b = value.operands[1];
  const shape = s.shapeOf(value);
  if (operation === 'not') return s.make(INTEGER.xorImmediate, shape, s.use(a), value.type === 'bool' ? 1 : -1);
  if (operation === 'shiftLeft' || operation === 'shiftRight') return shift(s, value, operation === 'shiftLeft');
  if (operation === 'div' || operation === 'rem') {
    return s.make(DIVISIONS[operation][isSigned(a) ? 'signed' : 'unsigned'], shape, s.use(a), s.use(b));
  }
  // An address does a shift and a sum at once, and leaves its operands as they are.
  if (operation === 'add' && shape.bytes === 8 && s.match(b, 'shiftLeft')) {
    const count = b.operands[1].immediate;
    if (count !== undefined && count <= 3)
      return s.make(INTEGER.lea, shape, new Address(s.use(a), 0, s.use(b.operands[0]), count));
  }
  const forms = ON_INTEGERS[operation] ?? unsupported(value);
  const immediate = b.immediate;
  if (forms[1] && immediate !== undefined) return s.make(forms[1], shape, s.use(a), immediate);
  return binary(s, forms[0], shape, a, b);
}

const ON_FLOATS: Partial<Record<Operation, keyof typeof DOUBLE>> = {
  add: 'vadd',
  sub: 'vsub',
  mul: 'vmul',
  div: 'vdiv',
};

function onFloats(s: Selector, value: Value, operation: Operation): Virtual {
  const [a, b, c] = value.operands;
  const shape = s.shapeOf(value);
  const forms = formsFor(shape);
  const signBit = shape.bytes === 4 ? Int32Array.of(1 << 31) : Int32Array.of(0, 1 << 31);
  switch (operation) {
    case 'neg':
      return s.make(PACKED.vxorps, shape, s.use(a), s.constants.get(XMM, signBit));
    case 'abs':
      return s.make(
        PACKED.vandps,
        shape,
        s.use(a),
        s.constants.get(
          XMM,
          signBit.map((bits) => ~bits),
        ),
      );
    case 'sqrt':
      return s.make(forms.vsqrt, shape, s.use(a), s.use(a));
    case 'floor':
    case 'ceil':
    case 'round':
      return s.make(forms.vround, shape, s.use(a), s.use(a), ROUNDINGS[operation]);
    case 'fma':
      return addProduct(s, SINGLE.vfmadd231, c, a, b);
    default:
      return binary(s, forms[ON_FLOATS[operation] ?? unsupported(value)], shape, a, b);
  }
}

function widen(s: Selector, value: Value): Virtual {
  if (bytesOf(value) === 8) return s.use(value);
  return s.make(isSigned(value) ? INTEGER.movsxd : INTEGER.movZeroExtending, INTEGER64, s.use(value));
}

function integerToFloat(s: Selector, shape: Shape, from: Value): Virtual {
  const { vcvtsi2, vadd } = formsFor(shape);
  // The instruction keeps the upper lanes of some register, and would wait for whatever last wrote that.
  const convert = (signed: Virtual) => s.make(vcvtsi2, shape, s.constants.get(shape, Int32Array.of(0)), signed);
  const x = widen(s, from);
  if (from.type !== 'uint64') return convert(x);
  // From 2⁶³ on, half of it is converted. The bit that drops out is kept, since it can decide the rounding.
  const halved = s.make(INTEGER.shrImmediate, x, x, 1);
  const half = convert(s.make(INTEGER.or, x, halved, s.make(INTEGER.andImmediate, x, x, 1)));
  return choose(s, s.make(vadd, shape, half, half), convert(x), () => {
    s.emit(INTEGER.cmpImmediate, x, 0);
    return conditionOf('l');
  });
}

function floatToInteger(s: Selector, to: Value, from: Value): Virtual {
  const x = s.use(from);
  const truncate = (float: Virtual) =>
    s.make(x.bytes === 4 ? CONVERSIONS.vcvttss2si : CONVERSIONS.vcvttsd2si, INTEGER64, float);
  const signed = truncate(x);
  if (to.type !== 'uint64') return s.make(MOVE, s.shapeOf(to), signed);
  // From 2⁶³ on, that gives just the top bit. The others come from what is above 2⁶³.
  const rest = truncate(s.make(formsFor(x).vsub, x, x, s.constants.ofLanes(x, from.type, [2 ** 63])));
  const isLarge = s.make(INTEGER.sarImmediate, signed, signed, 63);
  return s.make(INTEGER.or, signed, signed, s.make(INTEGER.and, signed, rest, isLarge));
}

function cast(s: Selector, value: Value): Virtual {
  const from = value.operands[0];
  const shape = s.shapeOf(value);
  if (isReal(from) && isReal(value)) {
    return s.make(shape.bytes === 8 ? CONVERSIONS.vcvtss2sd : CONVERSIONS.vcvtsd2ss, shape, s.use(from), s.use(from));
  }
  if (isReal(value)) return integerToFloat(s, shape, from);
  if (isReal(from)) return floatToInteger(s, value, from);
  return shape.bytes === 8 ? widen(s, from) : s.make(MOVE, shape, s.use(from));
}

export function operateOnScalars(s: Selector, value: Value, operation: Operation): Virtual {
  const { operands } = value;
  switch (operation) {
    case 'equal':
    case 'less':
    case 'lessOrEqual':
      return toBool(s, value, operation);
    case 'select': {
      const bound = isReal(value) && s.boundOf(value);
      const shape = s.shapeOf(value);
      if (bound) return binary(s, formsFor(shape)[`v${bound}`], shape, operands[1], operands[2]);
      return choose(s, s.use(operands[1]), s.use(operands[2]), () => s.test(operands[0]));
    }
    case 'cast':
      return cast(s, value);
    case 'bitcast':
      if (isReal(value) === isReal(operands[0])) return s.use(operands[0]);
      return (isReal(value) ? fromBits : toBits)(s, s.use(operands[0]));
    default:
      return (isReal(value) ? onFloats : onIntegers)(s, value, operation);
  }
}
