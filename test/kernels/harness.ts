/** Devices to test on, and the least schedule that can run a recipe on one. */
import type { Address, Device, Launch, MemoryBlock } from '../../src/backends/cpu/device.js';
import { createNativeDevice } from '../../src/backends/native/device.js';
import type { NativeTargetName } from '../../src/backends/native/features.js';
import { createWasmDevice } from '../../src/backends/wasm/device.js';
import { spawnNodeWorker } from '../../src/backends/wasm/node-workers.js';
import { byteLength, DTYPES, type DType } from '../../src/ir/dtype.js';
import { defineKernel, flattenArguments, indices, reads, writes } from '../../src/kernels/language/index.js';
import type { Schedule, View, Work } from '../../src/kernels/schedule.js';
import { createCDevice } from './c/device.js';

/** ONNXGRAD_TEST_TARGETS adds native targets, such as `avx2`. `c` is the best one through the C compiler. */
export async function testDevices(threads = 2): Promise<[string, Device][]> {
  const create = (target?: string) =>
    target === 'c' ? createCDevice({ threads }) : createNativeDevice({ threads, target: target as NativeTargetName });
  const native = await Promise.all([undefined, ...(process.env.ONNXGRAD_TEST_TARGETS?.split(',') ?? [])].map(create));
  const devices = [...native, createWasmDevice({ threads, spawnWorker: spawnNodeWorker })];
  return devices.map((device) => [device.target.name, device]);
}

export function seeded(seed: number) {
  let state = seed * 2654435761 + 1;
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    const again = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((again ^ (again >>> 15)) >>> 0) / 2 ** 32;
  };
  const int = (least: number, most: number) => least + Math.floor(next() * (most - least + 1));
  const pick = <T>(choices: readonly T[]) => choices[int(0, choices.length - 1)];
  const order = (rank: number) =>
    Array.from({ length: rank }, (_, axis) => [next(), axis])
      .sort(([a], [b]) => a - b)
      .map(([, axis]) => axis);
  return { next, int, pick, order };
}

export const product = (dims: readonly number[]) => dims.reduce((a, b) => a * b, 1);

export function* positions(dims: readonly number[]): Generator<number[]> {
  const position = dims.map(() => 0);
  for (let left = product(dims); left > 0; left--) {
    yield position;
    for (let axis = dims.length - 1; axis >= 0 && ++position[axis] === dims[axis]; axis--) position[axis] = 0;
  }
}

export const offsetOf = (view: View, position: readonly number[]) =>
  position.reduce((sum, index, axis) => sum + index * view.strides[axis], view.offset);

function denseStrides(dims: readonly number[], order: readonly number[] = [...dims.keys()]) {
  const strides = dims.map(() => 0);
  order.reduceRight((stride, axis) => {
    strides[axis] = stride;
    return stride * dims[axis];
  }, 1);
  return strides;
}

const copy = (type: DType, rank: number) =>
  defineKernel(
    'testCopy',
    `${type}${rank}`,
    { x: reads(type), y: writes(type), dims: indices(rank), from: indices(rank), to: indices(rank) },
    (k, { x, y, dims, from, to }) =>
      k.for(k.begin, k.end, (i) => {
        const position = k.unravel(i, dims);
        y.store(k.offset(position, to), x.load(k.offset(position, from)));
      }),
  );

/** Junk in fresh memory and around it: as float32 it is NaN, so a kernel that uses any is caught. */
const JUNK = 0xff;
const GUARD_BYTES = 256;

export class TestSchedule implements Schedule {
  readonly launches: Launch[] = [];
  readonly constants = new Set<object>();
  readonly without = new Set<string>();
  readonly #blocks: MemoryBlock[] = [];

  constructor(
    readonly device: Device,
    /** Splits every launch among threads, however small. */
    readonly alwaysSplit = true,
    readonly target = device.target,
    readonly threads = device.threads,
  ) {}

  allocate(dtype: DType, dims: readonly number[], order?: readonly number[]): View {
    const buffer = this.device.allocate(byteLength(dtype, product(dims)) + 2 * GUARD_BYTES);
    this.#blocks.push(buffer);
    this.device.bytes(buffer).fill(JUNK);
    return { buffer, dtype, dims, offset: GUARD_BYTES / byteLength(dtype, 1), strides: denseStrides(dims, order) };
  }

  dense(view: View, order?: readonly number[]): View {
    const { dims, dtype } = view;
    if (denseStrides(dims, order).every((stride, axis) => dims[axis] === 1 || stride === view.strides[axis]))
      return view;
    const y = this.allocate(dtype, dims, order);
    const work = { count: product(dims), cost: product(dims) };
    this.launch(copy(dtype, dims.length), { x: view, y, dims, from: view.strides, to: y.strides }, work);
    return y;
  }

  notePacking() {}

  isConstant(view: View) {
    return this.constants.has(view.buffer);
  }

  launch: Schedule['launch'] = (kernel, record, { count, cost }: Work) => {
    const args = flattenArguments<View>(kernel, record).map(({ value }): Address | number | bigint =>
      typeof value === 'object'
        ? { block: value.buffer as MemoryBlock, byteOffset: byteLength(value.dtype, value.offset) }
        : value,
    );
    this.launches.push({ kernel, args, count, cost: this.alwaysSplit ? Infinity : cost });
  };

  /** The whole buffer behind a view. */
  memory(view: View) {
    const { buffer, byteOffset, length } = this.device.bytes(view.buffer as MemoryBlock);
    const { array } = DTYPES[view.dtype];
    return new array(buffer, byteOffset, length / array.BYTES_PER_ELEMENT) as Float32Array;
  }

  filled(dtype: DType, dims: readonly number[], value: (index: number) => number | bigint, order?: readonly number[]) {
    const view = this.allocate(dtype, dims, order);
    const memory = this.memory(view);
    for (let i = 0; i < product(dims); i++) memory[view.offset + i] = value(i) as number;
    return view;
  }

  /** In row-major order. */
  read(view: View): number[] {
    const memory = this.memory(view);
    return Array.from(positions(view.dims), (position) => memory[offsetOf(view, position)]);
  }

  prepare() {
    const program = this.device.prepare(this.launches.splice(0));
    program.bind(new Float64Array());
    return program;
  }

  /** Runs what was launched, and checks that nothing wrote outside its buffer. */
  run(): number {
    const program = this.prepare();
    const failed = program.run();
    program.dispose();
    for (const block of this.#blocks) {
      const bytes = this.device.bytes(block);
      const guards = [bytes.subarray(0, GUARD_BYTES), bytes.subarray(-GUARD_BYTES)];
      if (guards.some((guard) => guard.some((byte) => byte !== JUNK))) throw new Error('A kernel wrote out of bounds.');
    }
    return failed;
  }
}

/** Values in [-1, 1) under a random axis order, with gaps and reversed axes now and then. */
export function randomView(
  s: TestSchedule,
  random: ReturnType<typeof seeded>,
  dims: number[],
  dtype: DType = 'float32',
) {
  const isPlain = random.next() < 0.6;
  const steps = dims.map(() => (isPlain ? 1 : random.pick([1, 1, 1, 2, -1])));
  const whole = dims.map((size, axis) => size * Math.abs(steps[axis]));
  const value = () => (dtype === 'int32' ? random.int(-9, 9) : 2 * random.next() - 1);
  const view = s.filled(dtype, whole, value, random.next() < 0.4 ? undefined : random.order(dims.length));
  if (random.next() < 0.3) s.constants.add(view.buffer);
  const start = dims.map((size, axis) => (steps[axis] < 0 ? Math.max(size - 1, 0) : 0));
  return {
    ...view,
    dims,
    offset: offsetOf(view, start),
    strides: view.strides.map((stride, axis) => stride * steps[axis]),
  };
}

/** The greatest difference, as a share of the greatest expected value. NaN if either side has one. */
export function relativeError(got: readonly number[], expected: ArrayLike<number>): number {
  if (got.length !== expected.length) return Infinity;
  const scale = got.reduce((most, _, i) => Math.max(most, Math.abs(expected[i])), 1);
  return got.reduce((most, value, i) => Math.max(most, Math.abs(value - expected[i])), 0) / scale;
}

/** Reads a view at a position in the shape that it broadcasts to. */
export function reader(s: TestSchedule, view: View) {
  const memory = s.memory(view);
  const strides = view.strides.map((stride, axis) => (view.dims[axis] === 1 ? 0 : stride));
  return (position: readonly number[]) => {
    let offset = view.offset;
    for (let axis = 1; axis <= strides.length; axis++)
      offset += position[position.length - axis] * strides[strides.length - axis];
    return memory[offset];
  };
}
