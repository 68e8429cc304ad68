/** Operations on vectors, as AVX2 and AVX-512 instructions. */
import type { Operation, RegisterType } from '../../../kernels/language/program.js';
import type { Virtual } from '../code.js';
import type { Selector } from '../selector.js';
import { isReal, isSigned, unsupported, type Value } from '../values.js';
import type { X86Form } from './encode.js';
import { AVX2, AVX512, PACKED } from './forms.js';
import { broadcast, pack, splat } from './lanes.js';
import { addProduct, binary, hasAvx512, ROUNDINGS, source } from './operands.js';

type Table = Partial<Record<Operation, X86Form>>;

const BITWISE: Table = { and: PACKED.vpand, or: PACKED.vpor, xor: PACKED.vpxor };
const ON_INTEGERS: Table = { ...BITWISE, add: PACKED.vpaddd, sub: PACKED.vpsubd, mul: PACKED.vpmulld };
const ON_MASKS: Table = { and: AVX512.kandw, or: AVX512.korw, xor: AVX512.kxorw };

/** Operations that are one instruction on two vectors. Those of `min` and `max` take the second at a tie or NaN. */
const BINARY: Partial<Record<RegisterType, Table>> = {
  bool: BITWISE,
  int32: { ...ON_INTEGERS, min: PACKED.vpminsd, max: PACKED.vpmaxsd, dotPairs: PACKED.vpmaddwd },
  uint32: { ...ON_INTEGERS, min: PACKED.vpminud, max: PACKED.vpmaxud },
  float32: {
    ...{ add: PACKED.vaddps, sub: PACKED.vsubps, mul: PACKED.vmulps, div: PACKED.vdivps },
    ...{ min: PACKED.vminps, max: PACKED.vmaxps },
  },
};

const PREDICATES = { equal: 0, less: 1, lessOrEqual: 2 };
const SIGN_BIT = 1 << 31;

const formOf = (value: Value, operation: Operation) => BINARY[value.type]?.[operation] ?? unsupported(value);
const invert = (s: Selector, x: Virtual) =>
  x.bank === 'mask' ? s.make(AVX512.knotw, x, x) : s.make(PACKED.vpxor, x, x, s.integers(-1));

function compare(s: Selector, value: Value, kind: keyof typeof PREDICATES): Virtual {
  const [a, b] = value.operands;
  const shape = s.shapeOf(value);
  if (isReal(a) || hasAvx512(s)) {
    const form = isReal(a) ? PACKED.vcmpps : isSigned(a) ? AVX512.vpcmpd : AVX512.vpcmpud;
    return s.make(form, shape, s.use(a), source(s, form, b), PREDICATES[kind]);
  }
  // For integers, AVX2 has only "equal" and a signed "greater".
  if (kind === 'equal') return binary(s, PACKED.vpcmpeqd, shape, a, b);
  if (kind === 'less' && isSigned(a)) return binary(s, PACKED.vpcmpgtd, shape, b, a);
  const isAtMost = (x: Value, y: Value) =>
    s.make(PACKED.vpcmpeqd, shape, s.use(x), s.make(formOf(x, 'min'), shape, s.use(x), s.use(y)));
  return kind === 'less' ? invert(s, isAtMost(b, a)) : isAtMost(a, b);
}

function blend(s: Selector, condition: Value, yes: Value, no: Value): Virtual {
  if (s.match(condition, 'not')) return blend(s, condition.operands[0], no, yes);
  const shape = s.shapeOf(yes);
  const mask = s.use(condition);
  if (!hasAvx512(s)) return s.make(AVX2.vblendvps, shape, s.use(no), source(s, AVX2.vblendvps, yes), mask);
  if (shape.bank !== 'mask') return s.make(AVX512.vblendmps, shape, mask, s.use(no), source(s, AVX512.vblendmps, yes));
  return s.make(
    AVX512.korw,
    shape,
    s.make(AVX512.kandw, shape, mask, s.use(yes)),
    s.make(AVX512.kandnw, shape, mask, s.use(no)),
  );
}

/** The instruction overwrites an operand, which had better be one that nothing else needs. */
function multiplyAdd(s: Selector, { operands }: Value): Virtual {
  if (operands[2].isLocal) return addProduct(s, PACKED.vfmadd231ps, operands[2], operands[0], operands[1]);
  const [a, b, c] = operands;
  const isSpare = (x: Value) => x.uses === 1 && x.kind !== 'loadSplat' && x.kind !== 'load' && s.match(x, x.kind);
  if (!isSpare(c) && (isSpare(a) || isSpare(b))) {
    const [spare, other] = isSpare(a) ? [a, b] : [b, a];
    return s.make(PACKED.vfmadd213ps, s.vectorShape, s.use(spare), s.use(other), source(s, PACKED.vfmadd213ps, c));
  }
  return addProduct(s, PACKED.vfmadd231ps, c, a, b);
}

/** Without VNNI, pairs of products are summed in 16 bits, and then pairs of those by a product with ones. */
function dotBytes(s: Selector, { operands: [a, b, sums] }: Value): Virtual {
  const shape = s.vectorShape;
  if (s.processor.target.byteDot === 'uint8') {
    return s.make(AVX512.vpdpbusd, shape, s.use(sums), s.use(a), source(s, AVX512.vpdpbusd, b));
  }
  const pairs = binary(s, PACKED.vpmaddubsw, shape, a, b);
  return s.make(PACKED.vpaddd, shape, s.use(sums), s.make(PACKED.vpmaddwd, shape, pairs, s.integers(0x1_0001)));
}

function shift(s: Selector, { operands }: Value, isLeft: boolean): Virtual {
  const [a, count] = operands;
  const right = isSigned(a) ? [PACKED.vpsravd, PACKED.vpsrad] : [PACKED.vpsrlvd, PACKED.vpsrld];
  const [byLanes, byImmediate] = isLeft ? [PACKED.vpsllvd, PACKED.vpslld] : right;
  const immediate = count.immediate;
  if (immediate !== undefined) return s.make(byImmediate, s.vectorShape, s.use(a), immediate);
  return s.make(byLanes, s.vectorShape, s.use(a), count.vector ? s.use(count) : broadcast(s, s.use(count)));
}

function cast(s: Selector, value: Value): Virtual {
  const from = value.operands[0];
  const x = s.use(from);
  const make = (form: X86Form, ...inputs: (Virtual | number)[]) => s.make(form, s.vectorShape, ...inputs);
  const float = (constant: number) => s.constants.ofLanes(s.vectorShape, 'float32', [constant]);
  if (isReal(from) === isReal(value)) return x;
  if (isSigned(from)) return make(PACKED.vcvtdq2ps, x);
  if (isSigned(value)) return make(PACKED.vcvttps2dq, x);
  if (hasAvx512(s)) return make(isReal(value) ? AVX512.vcvtudq2ps : AVX512.vcvttps2udq, x);
  if (isReal(value)) {
    // Each half converts exactly, and their sum is rounded once.
    const low = make(PACKED.vcvtdq2ps, make(PACKED.vpand, x, s.integers(0xffff)));
    return make(PACKED.vfmadd231ps, low, make(PACKED.vcvtdq2ps, make(PACKED.vpsrld, x, 16)), float(2 ** 16));
  }
  // From 2³¹ on, the signed conversion gives just the top bit. The others come from what is above 2³¹.
  const signed = make(PACKED.vcvttps2dq, x);
  const rest = make(PACKED.vcvttps2dq, make(PACKED.vsubps, x, float(2 ** 31)));
  return make(PACKED.vpor, signed, make(PACKED.vpand, rest, make(PACKED.vpsrad, signed, 31)));
}

export function operateOnVectors(s: Selector, value: Value, operation: Operation): Virtual {
  const { operands } = value;
  const a = operands[0];
  const shape = s.shapeOf(value);
  switch (operation) {
    case 'splat':
      return splat(s, value);
    case 'pack':
      return pack(s, value);
    case 'bitcast':
      return s.use(a);
    case 'cast':
      return cast(s, value);
    case 'fma':
      return multiplyAdd(s, value);
    case 'dotBytes':
      return dotBytes(s, value);
    case 'equal':
    case 'less':
    case 'lessOrEqual':
      return compare(s, value, operation);
    case 'select': {
      const bound = s.boundOf(value);
      return bound
        ? binary(s, formOf(value, bound), shape, operands[1], operands[2])
        : blend(s, a, operands[1], operands[2]);
    }
    case 'min':
    case 'max':
      return binary(s, formOf(value, operation), shape, operands[1], a);
    case 'shiftLeft':
    case 'shiftRight':
      return shift(s, value, operation === 'shiftLeft');
    case 'not':
      return invert(s, s.use(a));
    case 'neg':
      return s.make(PACKED.vxorps, shape, s.use(a), s.integers(SIGN_BIT));
    case 'abs':
      return s.make(PACKED.vandps, shape, s.use(a), s.integers(~SIGN_BIT));
    case 'sqrt':
      return s.make(PACKED.vsqrtps, shape, s.use(a));
    case 'floor':
    case 'ceil':
    case 'round':
      return s.make(PACKED.vroundps, shape, s.use(a), ROUNDINGS[operation]);
    default:
      return binary(
        s,
        (shape.bank === 'mask' && ON_MASKS[operation]) || formOf(value, operation),
        shape,
        a,
        operands[1],
      );
  }
}
