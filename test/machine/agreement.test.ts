/** Generated machine code against the C compiler's, bit for bit. */
import { describe, expect, it } from 'vitest';
import type { Device } from '../../src/backends/cpu/device.js';
import { createNativeDevice } from '../../src/backends/native/device.js';
import { sharedHost } from '../../src/backends/native/host.js';
import { type DType, isBigInt, isFloat } from '../../src/ir/dtype.js';
import { createCDevice } from '../kernels/c/device.js';
import { seeded, TestSchedule } from '../kernels/harness.js';
import { ELEMENTS, LOG_BYTES, MEMORY_TYPES, randomKernel } from './random-program.js';

const PROGRAMS = Number(process.env.RANDOM_PROGRAMS ?? 16);
const INPUTS = 4;

function outcome(device: Device, kernel: ReturnType<typeof randomKernel>, seed: number) {
  const random = seeded(seed);
  const element = (type: DType) => {
    const number = (2 * random.next() - 1) * random.pick([2, 10, 300, 2 ** 33, 2 ** 64]);
    if (isFloat(type)) return random.pick([number, number, Math.round(number), Math.round(number) + 0.5]);
    return type === 'bool' ? random.int(0, 1) : isBigInt(type) ? BigInt(Math.trunc(number)) : Math.trunc(number);
  };
  const s = new TestSchedule(device);
  const memory = MEMORY_TYPES.map((type) => s.filled(type, [ELEMENTS], () => element(type)));
  const log = s.allocate('uint8', [LOG_BYTES]);
  const numbers = kernel.signature.numbers.map((type) =>
    isFloat(type) || isBigInt(type) ? element(type) : Number(element(type)) >>> 0,
  );
  s.launch(kernel, { memory, log, numbers } as never, { count: random.int(1, 9), cost: 1 });
  const failed = s.run();
  return { failed, bytes: Buffer.concat([log, ...memory].map(({ buffer }) => device.bytes(buffer as never))) };
}

describe.each((await sharedHost()).targets)('on %s', async (target) => {
  const [ours, theirs] = await Promise.all(
    [createNativeDevice, createCDevice].map((create) => create({ threads: 1, target })),
  );
  // Each target gets programs of its own.
  const first = 1000 * target.length;

  it.each(Array.from({ length: PROGRAMS }, (_, i) => first + i))('random program %i agrees with C', (seed) => {
    for (let input = 0; input < INPUTS; input++) {
      const [got, want] = [ours, theirs].map((device) => outcome(device, randomKernel(seed), seed * INPUTS + input));
      const firstDifference = got.bytes.equals(want.bytes)
        ? -1
        : got.bytes.findIndex((byte, i) => byte !== want.bytes[i]);
      expect([got.failed, firstDifference]).toEqual([want.failed, -1]);
    }
  });
});
