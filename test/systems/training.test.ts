/** The whole way from a model to a loss curve. `.ci/run` also runs this on other systems. */
import { expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { adamw, crossEntropy, GraphBuilder, layers, Trainer, tensor } from '../../src/node.js';

const [BATCH, STEPS] = [32, 8];

async function curve(backend: 'native' | 'wasm', threads: number): Promise<number[]> {
  const b = new GraphBuilder({ seed: 1 });
  const features = b.relu(
    layers.conv(b, 'conv', b.input('x', 'float32', [BATCH, 3, 16, 16]), { channels: 16, kernel: 3 }),
  );
  const pooled = b.flatten(b.maxPool(features, { kernelShape: [2, 2], strides: [2, 2] }));
  const model = b.build({
    logits: layers.dense(b, 'head', b.gelu(layers.dense(b, 'hidden', pooled, { units: 48 })), { units: 4 }),
  });
  const options = {
    loss: crossEntropy(),
    optimizer: adamw({ learningRate: 0.003 }),
    backend,
    threads,
    fallback: false,
  };
  const trainer = await Trainer.create(model, options);
  const random = new Random(2);
  const x = {
    type: 'float32',
    dims: [BATCH, 3, 16, 16],
    data: Float32Array.from({ length: BATCH * 768 }, () => random.normal()),
  } as const;
  const label = tensor(
    Array.from({ length: BATCH }, () => random.below(4)),
    'int64',
  );
  const losses: number[] = [];
  while (losses.length < STEPS) losses.push((await trainer.step({ x, label })).loss);
  trainer.dispose();
  return losses;
}

test('a network trains on three threads as it does on wasm, and the same each time', async () => {
  const [losses, again, expected] = [await curve('native', 3), await curve('native', 3), await curve('wasm', 1)];
  expect(again).toEqual(losses);
  for (const [step, loss] of losses.entries()) expect(loss).toBeCloseTo(expected[step], 3);
  expect(losses[STEPS - 1]).toBeLessThan(losses[0] / 2);
});
