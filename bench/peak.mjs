import { createNativeDevice } from '../dist/backends/native/device.js';
import { defineKernel, fma, updates } from '../dist/kernels/language/index.js';

/** Enough independent sums to keep every multiply-add unit busy. */
const CHAINS = 12;
const ROUNDS = 5_000_000;

/** The GFLOP/s of one core on multiply-adds that touch no memory: what no kernel can beat. */
export async function measurePeak() {
  const device = await createNativeDevice({ threads: 1 });
  const { lanes } = device.target;
  const kernel = defineKernel('peak', '', { x: updates('float32') }, (k, { x }) => {
    const factor = x.load(0, { lanes });
    const sums = Array.from({ length: CHAINS }, (_, chain) => k.local(x.load(chain * lanes, { lanes })));
    k.for(0, ROUNDS, () => {
      for (const sum of sums) sum.set(fma(factor, factor, sum.value));
    });
    for (const [chain, sum] of sums.entries()) x.store(chain * lanes, sum.value, { lanes });
  });
  const block = device.allocate(CHAINS * lanes * Float32Array.BYTES_PER_ELEMENT);
  const program = device.prepare([{ kernel, args: [{ block, byteOffset: 0 }], count: 1, cost: 1 }]);
  program.bind(new Float64Array());
  const milliseconds = Math.min(...Array.from({ length: 20 }, () => program.profile().milliseconds[0]));
  return { gigaflops: (2 * CHAINS * lanes * ROUNDS) / milliseconds / 1e6, target: device.target.name };
}
