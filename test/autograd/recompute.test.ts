import { expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { verify } from '../../src/ir/verify.js';
import { differentiate, Executor, GraphBuilder } from '../../src/node.js';
import { expectClose, randomTensor, run } from '../ops/harness.js';

const [BLOCKS, BATCH, WIDTH] = [24, 256, 8];
const feeds = { x: randomTensor(new Random(0), [BATCH, WIDTH]) };

function network({ marks = false, noisy = false } = {}) {
  const b = new GraphBuilder();
  const dense = (x, name, width) => b.matMul(x, b.parameter(name, { dims: [x.shape[1], width], init: 'xavier' }));
  let x = b.input('x', 'float32', ['batch', WIDTH]);
  for (let index = 0; index < BLOCKS; index++) {
    const block = () => {
      const hidden = b.gelu(dense(x, `up${index}`, 4 * WIDTH));
      return b.add(x, dense(noisy ? b.mul(hidden, b.randomUniformLike(hidden)) : hidden, `down${index}`, WIDTH));
    };
    x = marks ? b.recompute(block) : block();
  }
  return b.build({ loss: b.reduceMean(b.tanh(x), { keepdims: false }) });
}

const recomputed = ({ graph }) => graph.ops.filter(({ phase }) => phase === 'recompute');

async function plannedBytes(model) {
  const executor = await Executor.create(model, { backend: 'wasm', threads: 1 });
  return (await executor.profile(feeds).finally(() => executor.dispose())).arenaBytes;
}

test.each([
  ['marked', network({ marks: true })],
  ['auto', network()],
])('recompute: %s gives the same gradients in a third of the memory', async (recompute, model) => {
  const [plain, lean] = [differentiate(model, { recompute: 'none' }), differentiate(model, { recompute })];
  verify(lean.graph);
  expect(recomputed(plain)).toEqual([]);
  expect(recomputed(lean).length).toBeLessThan(model.graph.ops.length);
  expect(await run(lean, feeds)).toEqual(await run(plain, feeds));
  expect((await plannedBytes(plain)) / (await plannedBytes(lean))).toBeGreaterThan(3);
});

test('random numbers are kept, not drawn again', async () => {
  const model = network({ marks: true, noisy: true });
  const lean = differentiate(model);
  expect(new Set(recomputed(lean).map(({ definition }) => definition.type))).toEqual(
    new Set(['MatMul', 'Gelu', 'Mul']),
  );
  expectClose(await run(lean, feeds), await run(differentiate(model, { recompute: 'none' }), feeds));
});
