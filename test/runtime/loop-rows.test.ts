/** Kernels in a loop read and write its rows where they lie. */
import { describe, expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { differentiate, Executor, GraphBuilder, tensor } from '../../src/node.js';
import { expectClose, randomTensor, run } from '../ops/harness.js';

/** The inner scan goes over a row of the outer one's input, and its stack is a row of the outer one's. */
function nestedScans(reverse: boolean) {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', ['outer', 'inner', 'width']);
  const first = b.reduceSum(x, [0, 1], { keepdims: false });
  const { outputs } = b.scan({ inputs: [x], carried: [first], reverse }, (outer, [state], [matrix]) => {
    const inside = outer.scan({ inputs: [matrix], carried: [state], reverse: !reverse }, (inner, [sum], [row]) => {
      const next = inner.tanh(inner.add(sum, row));
      return { carried: [next], outputs: [inner.mul(next, row), row, sum] };
    });
    return { carried: inside.carried, outputs: [...inside.outputs, inside.carried[0], outer.transpose(matrix)] };
  });
  const loss = b.sum(outputs.map((y) => b.reduceSum(b.sin(y), { keepdims: false })));
  const model = b.build({ loss, ...Object.fromEntries(outputs.map((y, at) => [`y${at}`, y])) });
  return differentiate(model, { of: ['loss'], wrt: ['x'] });
}

describe.each(['wasm', 'native'])('on %s', (backend) => {
  test.each([false, true])('scans within scans agree with the reference, with reverse: %s', async (reverse) => {
    const model = nestedScans(reverse);
    const executor = await Executor.create(model, { backend, fallback: false });
    for (const dims of [
      [3, 4, 19],
      [2, 1, 2100],
      [1, 5, 1],
    ]) {
      const feeds = { x: randomTensor(new Random(dims[2]), dims) };
      expectClose(await executor.run(feeds), await run(model, feeds));
    }
  });

  test('a row that data picks is not copied, and its index is checked', async () => {
    const b = new GraphBuilder();
    const table = b.input('table', 'float32', [2, 3]);
    const { outputs } = b.scan({ inputs: [b.input('picks', 'int64', ['n'])], carried: [] }, (inner, _, [pick]) => ({
      carried: [],
      outputs: [inner.neg(inner.gather(table, pick, { axis: 1, name: 'column' }))],
    }));
    const executor = await Executor.create(b.build({ y: outputs[0] }), { backend });
    const feeds = (picks) => ({
      table: tensor([
        [1, 2, 3],
        [4, 5, 6],
      ]),
      picks: tensor(picks, 'int64'),
    });
    expect([...(await executor.run(feeds([1, -1, 0]))).y.data]).toEqual([-2, -5, -3, -6, -1, -4]);
    const { kernels } = await executor.profile(feeds([0, 1]));
    expect(kernels.filter(({ kernel }) => kernel === 'gather' || kernel === 'storeRow')).toEqual([]);
    await expect(executor.run(feeds([0, 3]))).rejects.toThrow(/column.*range/s);
  });
});
