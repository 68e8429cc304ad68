import { expect, test, vi } from 'vitest';
import { CpuSchedule } from '../../src/backends/cpu/schedule.js';
import { zeros } from '../../src/ir/tensor-tools.js';
import { adamw, crossEntropy, GraphBuilder, layers, Trainer } from '../../src/node.js';

test('a new batch size or length needs no new kernel', async () => {
  const b = new GraphBuilder();
  const x = layers.dense(b, 'first', b.input('x', 'float32', ['batch', 'length', 12]), { units: 20 });
  const mixed = b.matMul(b.softmax(b.matMul(x, b.transpose(x, { perm: [0, 2, 1] }))), b.gelu(x));
  const logits = layers.dense(b, 'head', b.reduceSum(mixed, [1], { keepdims: false }), { units: 3 });
  const options = { loss: crossEntropy(), optimizer: adamw(), backend: 'wasm', fallback: false };
  const trainer = await Trainer.create(b.build({ logits }), options);
  const launch = vi.spyOn(CpuSchedule.prototype, 'launch');
  const kernelsAfter = async (...sizes) => {
    for (const [batch, length] of sizes) {
      await trainer.step({ x: zeros('float32', [batch, length, 12]), label: zeros('int64', [batch]) });
    }
    return new Set(launch.mock.calls.map(([kernel]) => kernel.key));
  };
  const first = await kernelsAfter([8, 16]);
  expect(first.size).toBeGreaterThan(10);
  expect(await kernelsAfter([45, 37], [2, 300], [1, 5])).toEqual(first);
  launch.mockRestore();
});
