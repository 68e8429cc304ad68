import { describe, expect, it } from 'vitest';
import type { Device } from '../../src/backends/cpu/device.js';
import { COMPUTABLE, DTYPES, type DType, INTEGER, integerRange, isBigInt, isHalf } from '../../src/ir/dtype.js';
import { type BinaryFunction, inputReplacer, Scalar, scalarKey, type UnaryFunction } from '../../src/ir/scalar.js';
import { defineKernel, reads, vectorizes, writes } from '../../src/kernels/language/index.js';
import { seeded, TestSchedule, testDevices } from './harness.js';

type Value = number | bigint;

/** The stored results of expressions, in vector form where they have one, after checking the scalar form against it. */
function evaluate(device: Device, results: Scalar[], type: DType, columns: Value[][]): Value[][] {
  const s = new TestSchedule(device);
  const count = columns[0].length;
  const inputs = columns.map((column) => s.filled(type, [count], (i) => column[i]));
  const forms = [1, device.target.lanes].map((widest) => {
    const outputs = results.map((result) => s.allocate(result.type, [count]));
    const signature = { inputs: inputs.map(() => reads(type)), outputs: results.map((result) => writes(result.type)) };
    const kernel = defineKernel('test', `${widest}${scalarKey(results)}`, signature, (k, { inputs, outputs }) => {
      results.forEach((result, position) => {
        k.forSpans(k.begin, k.end, vectorizes([result]) ? widest : 1, (i, span) => {
          const loaded = inputs.map((input) => input.load(i, span));
          outputs[position].store(i, inputReplacer((input) => loaded[input])(result), span);
        });
      });
    });
    s.launch(kernel, { inputs, outputs }, { count, cost: count });
    return outputs;
  });
  expect(s.run()).toBe(-1);
  const [scalars, vectors] = forms.map((outputs) => outputs.map((output) => s.read(output)));
  expect(vectors.map((column, j) => column.findIndex((value, i) => !Object.is(value, scalars[j][i])))).toEqual(
    results.map(() => -1),
  );
  return vectors;
}

const pairs = <T>(values: T[]) => [values.flatMap((a) => values.map(() => a)), values.flatMap(() => values)];
const float32OfBits = (bits: number) => new Float32Array(Uint32Array.of(bits).buffer)[0];

function halfValue(bits: number, type: DType): number {
  if (type === 'bfloat16') return float32OfBits(bits << 16);
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const finite = exponent === 0 ? fraction * 2 ** -24 : (1024 + fraction) * 2 ** (exponent - 25);
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NaN : Infinity);
}

/** Simpson's rule. */
function erf(x: number): number {
  if (!(Math.abs(x) < 6.5) || x === 0) return Math.sign(x);
  const steps = 2000;
  let sum = 0;
  for (let i = 0; i <= steps; i++) sum += (i % steps === 0 ? 1 : 2 + 2 * (i % 2)) * Math.exp(-(((x * i) / steps) ** 2));
  return ((sum * x) / steps / 3) * (2 / Math.sqrt(Math.PI));
}

const roundEven = (x: number) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));
const pow = (x: number, y: number) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y);
const TWINS: Record<string, (x: number) => number> = { erf, round: roundEven, neg: (x) => -x };
const twin = (name: string) => TWINS[name] ?? (Math[name as 'exp'] as (x: number) => number);

/** The bounds that the sources state. */
const ULPS: Partial<Record<UnaryFunction, number>> = {
  ...{ neg: 0, abs: 0, sign: 0, floor: 0, ceil: 0, round: 0, sqrt: 0.5 },
  ...{ exp: 1.5, log: 1.5, expm1: 2.5, log1p: 2.5, erf: 8, sin: 3, cos: 3, tan: 5, asin: 3, acos: 3, atan: 3 },
  ...{ sinh: 4, cosh: 4, tanh: 4, asinh: 4, acosh: 4, atanh: 4 },
};

function ulps(got: number, exact: number): number {
  if (Object.is(got, Math.fround(exact))) return 0;
  // The native device flushes denormal results.
  if (exact !== 0 && Math.abs(exact) < 2 ** -126) return Math.abs(got - exact) < 2 ** -126 ? 0 : Infinity;
  const error = Math.abs(got - exact) / 2 ** (Math.floor(Math.log2(Math.abs(exact))) - 23);
  return Number.isNaN(error) ? Infinity : error;
}

function expectWithin(bound: number, name: string, got: Value[], exact: (i: number) => number) {
  const errors = got.map((value, i) => ulps(Number(value), exact(i)));
  const worst = errors.reduce((best, error, i) => (error > errors[best] ? i : best), 0);
  expect.soft(errors[worst], `${name}: ${got[worst]} for ${exact(worst)} at ${worst}`).toBeLessThanOrEqual(bound);
}

const EDGES = [0, 1, 0.5, 1.5, 2, 2.5, 3, 88.7, 89.3, 104, 2 ** -126, 2 ** 24 + 2, 3.4e38, Infinity, NaN]
  .flatMap((x) => [x, -x])
  .map(Math.fround);

describe.each(await testDevices())('scalar expressions on %s', (_, device) => {
  const random = seeded(1);

  it('keeps float32 functions within their stated errors', () => {
    const anyNormal = () => float32OfBits(random.int(0x00800000, 0x7f7fffff)) * random.pick([1, -1]);
    const within = (size: number) => () => (2 * random.next() - 1) * size;
    const nearAxis = () => (random.int(1, 5000) * Math.PI) / 2;
    const draws = [anyNormal, within(1), within(4), within(100), () => 1 + within(0.01)(), nearAxis];
    const x = [...EDGES, ...draws.flatMap((draw) => Array.from({ length: 3000 }, draw))].map(Math.fround);
    const names = Object.keys(ULPS) as UnaryFunction[];
    const results = names.map((name) => Scalar.input(0, 'float32').unary(name));
    evaluate(device, results, 'float32', [x]).forEach((got, j) => {
      expectWithin(ULPS[names[j]] as number, names[j], got, (i) => twin(names[j])(x[i]));
    });
  });

  it('computes float32 pow, rem, min and max', () => {
    const [x, y] = pairs(EDGES);
    for (let i = 0; i < 20000; i++) {
      x.push(Math.fround(Math.exp((2 * random.next() - 1) * random.pick([0.01, 0.5, 3, 80]))));
      y.push(Math.fround(((2 * random.next() - 1) * random.pick([1, 85])) / Math.log(x[x.length - 1])));
    }
    const [a, b] = [0, 1].map((position) => Scalar.input(position, 'float32'));
    const powers = [0.5, 2, 3, -1];
    const results = [a.binary('pow', b), a.binary('rem', b), a.min(b).add(0), a.max(b).add(0)];
    const got = evaluate(device, [...results, ...powers.map((power) => a.binary('pow', power))], 'float32', [x, y]);
    expectWithin(5, 'pow', got[0], (i) => pow(x[i], y[i]));
    expectWithin(0, 'rem', got[1], (i) => x[i] % y[i]);
    expectWithin(0, 'min', got[2], (i) => Math.min(x[i], y[i]) + 0);
    expectWithin(0, 'max', got[3], (i) => Math.max(x[i], y[i]) + 0);
    const [clipped] = evaluate(device, [a.max(-2).min(2.5)], 'float32', [x]);
    expectWithin(0, 'clip', clipped, (i) => Math.min(Math.max(x[i], -2), 2.5));
    for (const [j, power] of powers.entries()) expectWithin(2, `pow ${power}`, got[4 + j], (i) => pow(x[i], power));
  });

  it('computes float64 functions to near full precision', () => {
    const x = [...EDGES, ...Array.from({ length: 200 }, () => 12 * random.next() - 6)];
    const names = Object.keys(ULPS) as UnaryFunction[];
    const results = names.map((name) => Scalar.input(0, 'float64').unary(name));
    evaluate(device, results, 'float64', [x]).forEach((got, j) => {
      const wrong = x.filter((value, i) => {
        const exact = twin(names[j])(value);
        return !Object.is(got[i], exact) && !(Math.abs(Number(got[i]) - exact) <= 1e-13 * Math.abs(exact));
      });
      expect(wrong, names[j]).toEqual([]);
    });
  });

  it.each(INTEGER)('wraps and never traps in %s', (type) => {
    const [least, greatest] = integerRange(type);
    const bits = BigInt(DTYPES[type].bits);
    const wrap = (value: bigint) => (least < 0 ? BigInt.asIntN : BigInt.asUintN)(Number(bits), value);
    const [x, y] = pairs([0n, 1n, -1n, 2n, 3n, -7n, bits - 1n, bits, 100n, least, greatest, greatest / 3n].map(wrap));
    const power = (a: bigint, b: bigint): bigint =>
      b === 0n ? 1n : wrap(power(wrap(a * a), b / 2n) * (b % 2n ? a : 1n));
    const binary: Record<BinaryFunction, (a: bigint, b: bigint) => bigint> = {
      add: (a, b) => a + b,
      sub: (a, b) => a - b,
      mul: (a, b) => a * b,
      div: (a, b) => (b ? a / b : 0n),
      rem: (a, b) => (b ? a % b : 0n),
      pow: (a, b) => (b < 0 && a * a !== 1n ? 0n : power(a, b)),
      min: (a, b) => (a - b < 0n ? a : b),
      max: (a, b) => (a - b < 0n ? b : a),
      and: (a, b) => a & b,
      or: (a, b) => a | b,
      xor: (a, b) => a ^ b,
      shiftLeft: (a, b) => (b >= 0 && b < bits ? a << b : 0n),
      shiftRight: (a, b) => (b >= 0 && b < bits ? a >> b : 0n),
    };
    const [a, b] = [0, 1].map((position) => Scalar.input(position, type));
    const cases: [Scalar, (a: bigint, b: bigint) => bigint][] = [
      ...Object.entries(binary).map(([name, f]): [Scalar, typeof f] => [a.binary(name as BinaryFunction, b), f]),
      [a.abs(), (a) => (a < 0 ? -a : a)],
      [a.not(), (a) => ~a],
      [a.unary('sign'), (a) => BigInt(Math.sign(Number(a)))],
      [a.add(b).less(b).select(a, b), (a, b) => (wrap(a + b) < b ? a : b)],
    ];
    const stored = [x, y].map((column) => (isBigInt(type) ? column : column.map(Number)));
    const results = cases.map(([result]) => result);
    evaluate(device, results, type, stored).forEach((got, j) => {
      expect(got.map(BigInt), results[j].kind).toEqual(x.map((value, i) => wrap(cases[j][1](value, y[i]))));
    });
  });

  it.each(['float32', 'float64', 'int64', 'uint64', 'uint32', 'int8', 'bool'] as const)('casts from %s', (from) => {
    const floats = [...EDGES, 300.7, -129.5, 2 ** 31, 2 ** 32, -(2 ** 31), 2 ** 63, 2 ** 64].map(Math.fround);
    const whole = [0n, 1n, -1n, 200n, 70000n, 2n ** 31n, 2n ** 40n + 5n, 2n ** 63n];
    const { array, kind } = DTYPES[from];
    const x: Value[] = [
      ...(array as Float32ArrayConstructor).from(
        (kind === 'float' ? floats : kind === 'bool' ? [0, 1] : isBigInt(from) ? whole : whole.map(Number)) as number[],
      ),
    ];
    const types = COMPUTABLE.filter((type) => !isHalf(type));
    const cast = (value: Value, to: DType): Value => {
      if (to === 'bool') return Number(value) === 0 ? 0 : 1;
      if (DTYPES[to].kind === 'float') return to === 'float32' ? Math.fround(Number(value)) : Number(value);
      const [least, greatest] = integerRange(DTYPES[to].bits < 32 ? 'int32' : to);
      const saturate = (v: number) => (v <= least ? least : v >= greatest ? greatest : BigInt(Math.trunc(v || 0)));
      const integer = kind === 'float' ? saturate(Number(value)) : BigInt(value);
      const wrapped = (DTYPES[to].kind === 'int' ? BigInt.asIntN : BigInt.asUintN)(DTYPES[to].bits, integer);
      return isBigInt(to) ? wrapped : Number(wrapped);
    };
    const results = types.map((to) => Scalar.input(0, from).cast(to));
    expect(evaluate(device, results, from, [x])).toEqual(types.map((to) => x.map((value) => cast(value, to))));
  });

  it.each(['float16', 'bfloat16'] as const)('reads every %s, and rounds to the nearest even one', (type) => {
    const [least, infinity] = type === 'float16' ? [0, 0x7c00] : [0x80, 0x7f80];
    const patterns = Array.from({ length: 65536 }, (_, bits) => bits);
    const [values] = evaluate(device, [Scalar.input(0, type).cast('float32')], type, [patterns]);
    expect(patterns.filter((bits) => !Object.is(values[bits], halfValue(bits, type)))).toEqual([]);

    const finite = patterns.slice(least, infinity - 1);
    const between = (share: number) =>
      finite.map((b) => (1 - share) * halfValue(b, type) + share * halfValue(b + 1, type));
    const x = [...[0, 0.499, 0.5, 0.501].flatMap(between), -1, 3.4e38, NaN];
    const expected = [finite, finite, finite.map((b) => b + (b & 1)), finite.map((b) => b + 1)].flat();
    for (const from of ['float32', 'float64'] as const) {
      const [got] = evaluate(device, [Scalar.input(0, from).cast(type)], from, [x]);
      expect(expected.findIndex((bits, i) => got[i] !== bits)).toBe(-1);
      expect(got.slice(-3).map((bits) => halfValue(Number(bits), type))).toEqual([-1, Infinity, NaN]);
    }
  });

  it('computes with bool', () => {
    const [a, b] = [0, 1].map((position) => Scalar.input(position, 'bool'));
    const results = [a.and(b), a.or(b), a.binary('xor', b), a.not(), a.equal(b), a.less(b), a.max(b), a.select(b, 1)];
    const got = evaluate(device, results, 'bool', pairs([0, 1])).map((column) => column.join(''));
    expect(got).toEqual(['0001', '0111', '0110', '1100', '1001', '0100', '0111', '1101']);
  });
});
