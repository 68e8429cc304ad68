/** Seeded loop programs that use every operation, in nested loops and branches, with many values alive at once. */
import { DTYPES, type DType, isFloat } from '../../src/ir/dtype.js';
import { Scalar } from '../../src/ir/scalar.js';
import {
  defineKernel,
  fma,
  hasVectors,
  type KernelBuilder,
  type Local,
  type Pointer,
  updates,
  type Variables,
  writes,
} from '../../src/kernels/language/index.js';
import { constantValue } from '../../src/kernels/language/lower.js';
import { seeded } from '../kernels/harness.js';

const TYPES = ['float32', 'float64', 'int32', 'uint32', 'int64', 'uint64', 'bool'] as const;
export const MEMORY_TYPES = [...TYPES, 'int8', 'uint8', 'int16', 'uint16'] as const;
/** In each buffer. The farthest are beyond the offsets that an instruction can hold. */
export const ELEMENTS = 5200;
const OFFSETS = [0, 0, 0, 1, 3, 16, 32, 33, 100, 2048, 5000];
export const LOG_BYTES = 2 ** 20;

const INTEGERS = [
  0,
  1,
  -1,
  2,
  3,
  4,
  7,
  8,
  31,
  64,
  127,
  128,
  -128,
  -129,
  4095,
  4096,
  -4096,
  2 ** 31 - 1,
  -(2 ** 31),
  2 ** 40,
];
const FLOATS = [0, -0, 1, -1, 0.5, 2.5, -3.75, 1000, 2 ** 31, 3e9, 1e19, Infinity];
const DEEPEST_BLOCK = 3;

const SIGNATURE = {
  memory: MEMORY_TYPES.map(updates),
  log: writes('uint8'),
  numbers: TYPES,
};

/** Which NaN an operation gives is open, so no program may see the bits of one. */
const withoutNaN = (x: Scalar) => (isFloat(x.type) ? x.equal(x).select(x, 77) : x);

class Writer {
  readonly #random: ReturnType<typeof seeded>;
  /** What the open blocks have defined. */
  readonly #known: { value: Scalar; lanes: number; local?: Local }[] = [];
  readonly #log: Local<Pointer>;

  constructor(
    seed: number,
    private readonly k: KernelBuilder,
    private readonly given: Variables<typeof SIGNATURE>,
  ) {
    this.#random = seeded(seed);
    this.#log = k.cursor(given.log);
    for (const value of [...given.numbers, k.begin, k.end, k.thread]) this.#known.push({ value, lanes: 1 });
  }

  /** Most of what a block defines is logged at its end, and so stays alive until then. */
  block(depth: number, statements: number): void {
    const first = this.#known.length;
    for (let i = 0; i < statements; i++) this.#statement(depth);
    for (const { value, lanes } of this.#known.splice(first)) {
      if (this.#random.next() < 0.2) continue;
      const { value: next } = this.#log;
      next.withAddress(next.address, value.type).store(0, withoutNaN(value), { lanes });
      this.#log.set(next.at(Math.max(8, 4 * lanes)));
    }
  }

  #oneOf<T>(...choices: (() => T)[]): T {
    return this.#random.pick(choices)();
  }

  #lanesFor(type: DType): number {
    return hasVectors(type) && this.#random.next() < 0.7 ? this.k.target.lanes : 1;
  }

  #statement(depth: number): void {
    const { k } = this;
    const { pick, int } = this.#random;
    const type = pick([...TYPES, 'float32', 'float32', 'int32'] as const);
    const lanes = this.#lanesFor(type);
    const inner = () => this.block(depth + 1, int(1, 8));
    const define = () => void this.#known.push({ value: k.let(this.#value(type, lanes, int(1, 3))), lanes });
    const declare = () => {
      const local = k.local(this.#value(type, lanes, 1), lanes);
      this.#known.push({ value: local.value, lanes, local });
    };
    const assign = () => {
      const { local, lanes } = pick(this.#known.filter(({ local }) => local)) ?? {};
      if (!local || !lanes) return;
      const other = this.#value(local.value.type, lanes, 2);
      const [a, b] = pick([
        [local.value, other],
        [other, local.value],
      ]);
      local.set(a.type === 'bool' ? a.binary('xor', b) : pick([other, a.add(b), a.sub(b), fma(a, b, local.value)]));
    };
    const store = () => {
      const memory = pick(this.given.memory);
      const span = { lanes: this.#lanesFor(memory.type), count: pick([undefined, this.#index().sub(8)]) };
      const from = TYPES.find((wide) => wide === memory.type) ?? 'int32';
      this.#place(memory).store(pick(OFFSETS), withoutNaN(this.#value(from, span.lanes, 1)).cast(memory.type), span);
    };
    const loop = () =>
      k.for(0, this.#index().and(3), (round) => {
        this.#known.push({ value: round, lanes: 1 });
        inner();
        this.#known.pop();
      });
    const branch = () => k.if(this.#value('bool', 1, 2), inner, pick([inner, undefined]));
    const rare = () =>
      this.#oneOf(
        () => this.#place(pick(this.given.memory)).prefetch(pick(OFFSETS)),
        () => k.failIf(this.#index().add(this.#index()).equal(60)),
      );
    this.#oneOf(
      define,
      define,
      define,
      declare,
      declare,
      assign,
      assign,
      store,
      ...(depth < DEEPEST_BLOCK ? [loop, branch] : []),
      rare,
    );
  }

  #index(): Scalar {
    return this.#value('int64', 1, 0).and(31);
  }

  #place(memory: Pointer): Pointer {
    return this.#oneOf(
      () => memory,
      () => memory.at(this.#index()),
      () => memory.at(this.#index().add(2)).at(-1),
    );
  }

  #constant(type: DType): Scalar {
    const number = this.#random.pick(type === 'bool' ? [0, 1] : isFloat(type) ? FLOATS : INTEGERS);
    return Scalar.constant(constantValue(Scalar.constant(number, type)), type);
  }

  #leaf(type: DType, lanes: number): Scalar {
    const { pick } = this.#random;
    const known = this.#known.filter((entry) => entry.value.type === type && entry.lanes === lanes);
    if (known.length > 0 && this.#random.next() < 0.7) return pick(known).value;
    const memory = pick(
      this.given.memory.filter((one) => one.type === type || (type === 'int32' && DTYPES[one.type].bits < 32)),
    );
    const [place, offset] = [lanes === 1 && type === 'int64' ? memory : this.#place(memory), pick(OFFSETS)];
    const isSplat = DTYPES[memory.type].bits === 32 && this.#random.next() < 0.3;
    return place[isSplat ? 'loadSplat' : 'load'](offset, { lanes }).cast(type);
  }

  #value(type: DType, lanes: number, depth: number): Scalar {
    if (depth === 0) return this.#leaf(type, lanes);
    const { k } = this;
    const { pick, int } = this.#random;
    const same = () => this.#value(type, lanes, int(0, depth - 1));
    const other = (of = type) =>
      this.#oneOf(
        () => this.#value(of, lanes, depth - 1),
        () => this.#value(of, lanes, 0),
        () => this.#value(of, 1, 0),
        () => this.#constant(of),
      );
    const anyType = () => pick(TYPES.filter((one) => lanes === 1 || hasVectors(one)));
    const choices = [
      () => this.#value('bool', pick([1, lanes, lanes]), depth - 1).select(same(), other()),
      () => this.#value(anyType(), lanes, depth - 1).cast(type),
      () =>
        lanes > 1
          ? this.#moveLanes(type, same)
          : hasVectors(type)
            ? k.lane(this.#leaf(type, k.target.lanes), int(0, k.target.lanes - 1))
            : same(),
    ];
    if (type === 'bool') {
      const compare = () => {
        const of = anyType();
        return this.#value(of, lanes, depth - 1).compare(pick(['equal', 'less', 'lessOrEqual']), other(of));
      };
      return this.#oneOf(
        ...choices,
        compare,
        compare,
        compare,
        () => same().not(),
        () => same().binary(pick(['and', 'or', 'xor']), other()),
      );
    }
    const arithmetic = () => same().binary(pick(['add', 'sub', 'mul', 'min', 'max']), other());
    const twin = pick(TYPES.filter((one) => one !== type && DTYPES[one].bits === DTYPES[type].bits));
    choices.push(arithmetic, arithmetic, () => other().binary(pick(['add', 'sub', 'mul']), same()));
    // The bit keeps a float from being a denormal, which a choice passes on and a processor's `min` flushes.
    choices.push(() => {
      const bits = withoutNaN(this.#value(twin, lanes, depth - 1));
      return (isFloat(type) ? bits.or(2 ** (DTYPES[type].bits - 3)) : bits).bitcast(type);
    });
    return this.#oneOf(
      ...choices,
      ...(isFloat(type) ? this.#onFloats(same, other, lanes) : this.#onIntegers(type, same, other, lanes)),
    );
  }

  #onFloats(same: () => Scalar, other: () => Scalar, lanes: number): (() => Scalar)[] {
    const { pick } = this.#random;
    const bound = () => {
      const [a, b] = [same(), other()];
      return pick([a.less(b).select(a, b), a.less(b).select(b, a)]);
    };
    // These call the C library.
    const call = () => (lanes > 1 ? same() : pick([same().binary('rem', other()), same().unary('atan')]));
    return [
      () => same().unary(pick(['neg', 'abs', 'sqrt', 'floor', 'ceil', 'round'])),
      () => same().div(other()),
      () => fma(same(), other(), other()),
      () => this.#oneOf(bound, bound, call),
    ];
  }

  #onIntegers(type: DType, same: () => Scalar, other: () => Scalar, lanes: number): (() => Scalar)[] {
    const { k } = this;
    const { pick, int } = this.#random;
    const count = () =>
      this.#oneOf<Scalar | number>(
        () => int(0, DTYPES[type].bits - 1),
        () => other().and(31),
      );
    const choices = [
      () => same().binary(pick(['and', 'or', 'xor']), other()),
      () => same().binary(pick(['shiftLeft', 'shiftRight']), count()),
      () => (lanes > 1 && int(0, 3) > 0 ? same().not() : same().binary(pick(['div', 'rem']), other())),
      () => same().unary(pick(['not', 'neg', 'abs'])),
    ];
    if (type !== 'int32' || lanes === 1) return choices;
    const { byteDot } = k.target;
    choices.push(() => k.dotPairs(same(), other(), same()));
    if (byteDot) choices.push(() => k.dotBytes(byteDot === 'uint7' ? same().and(0x7f7f7f7f) : same(), other(), same()));
    return choices;
  }

  #moveLanes(type: DType, same: () => Scalar): Scalar {
    const { k } = this;
    const { pick, int } = this.#random;
    const { lanes } = k.target;
    const each = (make: () => Scalar) => k.pack(Array.from({ length: lanes }, make));
    const [half, distance, a] = [int(0, 1), 2 ** int(0, Math.log2(lanes) - 1), same()];
    const pattern = pick([
      () => int(0, 2 * lanes - 1),
      (lane: number) => lane ^ distance,
      (lane: number) => (lane & 1) * lanes + (lane & ~3) + 2 * half + ((lane & 3) >> 1),
      (lane: number) => (lane & distance ? lanes : 0) + (lane & ~distance) + half * distance,
    ]);
    const shuffle = () => k.shuffle(a, pick([a, same()]), pattern);
    return this.#oneOf(
      shuffle,
      shuffle,
      shuffle,
      () => each(() => this.#leaf(type, 1)),
      () => each(() => this.#constant(type)),
    );
  }
}

/** Every fourth is long enough to run out of registers of each kind. */
export function randomKernel(seed: number) {
  return defineKernel('random', `${seed}`, SIGNATURE, (k, given) =>
    new Writer(seed, k, given).block(0, seed % 4 === 0 ? 90 : 15),
  );
}
