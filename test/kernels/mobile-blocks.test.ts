/** A mobile block that goes by bands, against its three convolutions one after another. */
import { expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { Executor, GraphBuilder } from '../../src/node.js';
import { expectClose, randomTensor, run } from '../ops/harness.js';

const WIDE = 96;

function problem(seed: number, { showsInside = false } = {}) {
  const random = new Random(seed);
  const pick = (list) => list[random.below(list.length)];
  const b = new GraphBuilder();
  const weights = (...dims) => b.constant(randomTensor(random, dims, { range: [-0.3, 0.3] }));
  const activated = (x) =>
    pick([
      () => b.clip(x, 0, 6),
      () => b.mul(x, b.sigmoid(x)),
      () => b.relu(b.add(b.mul(x, weights(WIDE, 1, 1)), weights(WIDE, 1, 1))),
      () => x,
    ])();
  const channels = pick([3, 8]);
  const x = b.input('x', 'float32', ['batch', channels, 'height', 'width']);
  const stem = channels === 3 ? 3 : 1;
  const wide = activated(b.conv(x, weights(WIDE, channels, stem, stem), weights(WIDE), { autoPad: 'SAME_UPPER' }));
  const taps = pick([3, 5]);
  const stride = pick([1, 2]);
  const window = pick([{ autoPad: 'SAME_LOWER' }, { pads: [9, 0, 1, 2], dilations: [2, 1] }, {}]);
  const mixed = activated(
    b.conv(wide, weights(WIDE, 1, taps, taps), { ...window, group: WIDE, strides: [stride, stride] }),
  );
  const narrow = b.conv(mixed, weights(channels, WIDE, 1, 1), weights(channels));
  const y = window.autoPad && stride === 1 ? b.add(narrow, x) : b.tanh(narrow);
  const feeds = { x: randomTensor(random, [pick([1, 1, 3]), channels, pick([45, 71]), pick([50, 64])]) };
  return { model: b.build(showsInside ? { y, wide } : { y }), feeds };
}

async function depthwiseLaunches({ model, feeds }, backend) {
  using executor = await Executor.create(model, { backend, threads: 1 });
  const { kernels } = await executor.profile(feeds);
  return kernels.filter(({ kernel }) => kernel === 'depthwiseConv').length;
}

test.each(['wasm', 'native'])('bands give what whole images do, on %s', async (backend) => {
  for (let seed = 0; seed < 8; seed++) {
    const { model, feeds } = problem(seed);
    expectClose(
      await run(model, feeds, { backend }),
      await run(model, feeds, { backend, disable: ['mobile-blocks'] }),
      `seed ${seed}`,
    );
    expect(await depthwiseLaunches({ model, feeds }, backend)).toBeGreaterThan(1);
  }
});

test('a block whose inside is asked for goes whole', async () => {
  expect(await depthwiseLaunches(problem(0, { showsInside: true }), 'wasm')).toBe(1);
});
