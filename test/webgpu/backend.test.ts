import { describe, expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { adamw, crossEntropy, Executor, GraphBuilder, Trainer, tensor } from '../../src/node.js';
import { expectClose, randomTensor, run } from '../ops/harness.js';
import { expectAsReference, hasAdapter, useGpu, watchGpu } from './harness.js';

const ON_GPU = { backend: 'webgpu', fallback: false };

function modelOf(feeds, build) {
  const b = new GraphBuilder();
  const inputs = Object.entries(feeds).map(([name, { type, dims }]) =>
    b.input(
      name,
      type,
      dims.map(() => null),
    ),
  );
  return b.build({ y: build(b, ...inputs) });
}

/** Token ids and labels are int64. */
function classifier(words = 20) {
  const [b, random] = [new GraphBuilder(), new Random(1)];
  const [table, w] = [
    [words, 40],
    [40, 5],
  ].map((dims, i) => b.parameter(`w${i}`, randomTensor(random, dims)));
  const model = b.build({ logits: b.matMul(b.relu(b.gather(table, b.input('ids', 'int64', ['batch']))), w) });
  const batch = { ids: tensor([3, 19, 3, 0, 7, 3], 'int64'), label: tensor([0, 4, 0, 2, 1, 3], 'int64') };
  const settings = { loss: crossEntropy(), optimizer: adamw({ learningRate: 0.05 }), clipNorm: 1 };
  return { batch, train: (options) => Trainer.create(model, { ...settings, ...options }) };
}

async function expectSameTraining(words?) {
  const { batch, train } = classifier(words);
  const [gpu, cpu] = [await train(ON_GPU), await train({ backend: 'reference' })];
  for (let step = 0; step < 4; step++)
    expect((await gpu.step(batch)).loss).toBeCloseTo((await cpu.step(batch)).loss, 4);
  const weights = async (trainer) => Object.fromEntries((await trainer.snapshot()).parameters);
  expectClose(await weights(gpu), await weights(cpu));
  gpu.dispose();
}

test('without an adapter, webgpu is a coded error', async () => {
  const model = modelOf({ x: tensor([1]) }, (b, x) => b.abs(x));
  for (const gpu of [undefined, { requestAdapter: async () => null }]) {
    useGpu(gpu);
    await expect(Executor.create(model, ON_GPU)).rejects.toMatchObject({ code: 'BACKEND_UNAVAILABLE' });
  }
});

describe.skipIf(!hasAdapter)('the webgpu backend', () => {
  const x = tensor([-1, 2]);
  const abs = modelOf({ x }, (b, x) => b.abs(x));

  test.each([20, 2100])('trains a table of %i rows as the reference does', (words) => expectSameTraining(words));

  test('takes one submission for a step, makes nothing new, and reads back three words', async () => {
    const seen = watchGpu();
    const { batch, train } = classifier();
    const trainer = await train(ON_GPU);
    for (let step = 0; step < 3; step++) await trainer.step(batch);
    const before = { ...seen };
    for (let step = 0; step < 5; step++) await trainer.step(batch);
    // The loss, the norm of the gradients, and whether an index was out of range.
    expect(seen).toEqual({ ...before, submissions: before.submissions + 5, bytesRead: before.bytesRead + 5 * 12 });
  });

  test('leaves the weights alone after a bad index', async () => {
    const { batch, train } = classifier();
    const [spoilt, clean] = [await train(ON_GPU), await train(ON_GPU)];
    for (const trainer of [spoilt, clean]) await trainer.step(batch);
    // Narrowed without a check, the second would be a valid 1.
    for (const id of [20n, 2n ** 32n + 1n]) {
      const ids = tensor([0n, 0n, 0n, id, 0n, 0n], 'int64');
      await expect(spoilt.step({ ...batch, ids })).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
    }
    expect(await spoilt.step(batch)).toEqual(await clean.step(batch));
  });

  test('compiles no pipeline for other sizes', async () => {
    const seen = watchGpu();
    const feedsOf = (rows, depth) => ({
      x: randomTensor(new Random(1), [rows, depth]),
      w: randomTensor(new Random(2), [depth, rows]),
    });
    const model = modelOf(feedsOf(1, 1), (b, x, w) => b.softmax(b.matMul(x, w)));
    await expectAsReference(model, feedsOf(50, 20));
    const { pipelines } = seen;
    await expectAsReference(model, feedsOf(70, 33));
    expect([pipelines > 0, seen.pipelines]).toEqual([true, pipelines]);
  });

  test('keeps within low limits', async () => {
    watchGpu({
      maxStorageBuffersPerShaderStage: 5,
      maxComputeWorkgroupsPerDimension: 3,
      maxBufferSize: 2 ** 14,
      minUniformBufferOffsetAlignment: 512,
    });
    await expectSameTraining();
    const random = new Random(1);
    const feeds = Object.fromEntries([...'abcdefghij'].map((name) => [name, randomTensor(random, [4000])]));
    const b = new GraphBuilder();
    const inputs = Object.keys(feeds).map((name) => b.input(name, 'float32', [4000]));
    await expectAsReference(b.build({ sum: b.sum(inputs), product: inputs.reduce((x, y) => b.mul(x, y)) }), feeds);
    await expect(run(abs, { x: randomTensor(random, [5000]) }, ON_GPU)).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
    });
  });

  test.each([
    ['float64', tensor([0.1, 1e300], 'float64'), (b, x) => b.add(b.transpose(x), x)],
    ['int64', tensor([2n ** 60n + 1n, -7n], 'int64'), (b, x) => b.neg(b.div(b.abs(x), 3))],
  ])('falls back on the CPU for %s arithmetic, and records it', async (type, x, build) => {
    const model = modelOf({ x }, build);
    const executor = await Executor.create(model, { backend: 'webgpu' });
    expectClose(await executor.run({ x }), await run(model, { x }));
    expect(executor.fallbacks).toMatchObject([{ reason: expect.stringContaining(type) }]);
    await expect(run(model, { x }, ON_GPU)).rejects.toMatchObject({ code: 'NO_KERNEL' });
  });

  test('has taken its feeds when run returns, and queues calls that overlap', async () => {
    const executor = await Executor.create(abs, ON_GPU);
    const reused = tensor([0]);
    const runs = [-1, -2, -3].map((value) => {
      reused.data[0] = value;
      return executor.run({ x: reused });
    });
    expect((await Promise.all(runs)).map(({ y }) => y.data[0])).toEqual([1, 2, 3]);
    expect(() => executor.runSync({ x })).toThrow(/await/);
  });

  test('reports a lack of memory, and goes on once there is some', async () => {
    const seen = watchGpu();
    const executor = await Executor.create(abs, ON_GPU);
    seen.isFull = true;
    await expect(executor.run({ x })).rejects.toMatchObject({ code: 'OUT_OF_MEMORY' });
    seen.isFull = false;
    expect((await executor.run({ x })).y.toArray()).toEqual([1, 2]);
  });

  test('reports a lost device, and opens a new one for the next executor', async () => {
    const seen = watchGpu();
    const executor = await Executor.create(abs, ON_GPU);
    await executor.run({ x });
    seen.device.destroy();
    for (const feed of [x, x, tensor([1])])
      await expect(executor.run({ x: feed })).rejects.toMatchObject({ code: 'DEVICE_LOST' });
    executor.dispose();
    await expectAsReference(abs, { x });
  });

  test("with shader-f16, its float16 shaders compile on Dawn's null driver, which runs nothing", async () => {
    const seen = watchGpu({}, (await import('webgpu')).create(['backend=null']));
    const half = randomTensor(new Random(1), [33, 33], { type: 'float16' });
    const model = modelOf({ half }, (b, x) => b.concat([b.softmax(b.matMul(x, x)), b.add(x, 1)], { axis: 0 }));
    expect((await run(model, { half }, ON_GPU)).y.dims).toEqual([66, 33]);
    expect([seen.device.features.has('shader-f16'), seen.bytesRead]).toEqual([true, 66 * 33 * 2]);
  });
});
