/** What the records do not reach: every element type, and the builder methods that are written by hand. */
import { describe, expect, test } from 'vitest';
import { FLOAT, SIGNED, UNSIGNED } from '../../src/ir/dtype.js';
import { differentiate, encodeModel, GraphBuilder, loadModel, tensor } from '../../src/node.js';
import { expectClose, run } from './harness.js';

const BACKENDS = ['reference', 'wasm', 'native'];

function modelOf(x, build) {
  const b = new GraphBuilder();
  const results = [build(b, b.input('x', x.type, x.dims))].flat();
  return b.build(Object.fromEntries(results.map((value, position) => [`y${position}`, value])));
}

describe.each(BACKENDS)('on %s', (backend) => {
  const options = { backend, fallback: false };

  test.each([...FLOAT, ...SIGNED, ...UNSIGNED])('Abs takes %s', async (type) => {
    const values = UNSIGNED.includes(type) ? [0, 3, 200] : [0, -3, 100, -127];
    const x = tensor(values, type);
    const { y0 } = await run(
      modelOf(x, (b, x) => b.abs(x)),
      { x },
      options,
    );
    expect(y0).toEqual(tensor(values.map(Math.abs), type));
  });

  test('Abs is exact past 2⁵³', async () => {
    const x = tensor([-(2n ** 62n) - 1n]);
    const { y0 } = await run(
      modelOf(x, (b, x) => b.abs(x)),
      { x },
      options,
    );
    expect(y0.toArray()).toEqual([2n ** 62n + 1n]);
  });

  test.each(FLOAT)('the slope of Abs in %s is its sign, and 0 at 0', async (type) => {
    const x = tensor([-2, 0, 3], type);
    const model = differentiate(
      modelOf(x, (b, x) => b.abs(x)),
      { wrt: ['x'] },
    );
    const results = await run(model, { x, 'y0.grad': tensor([5, 5, 5], type) }, options);
    expectClose(results['x.grad'], tensor([-5, 0, 5], type));
  });
});

describe('split', () => {
  const x = tensor([[1, 2, 3, 4, 5]], 'int32');

  test.each([
    [{ axis: 1, numOutputs: 3 }, [[1, 2], [3, 4], [5]]],
    [{ axis: -1, sections: [1, 0, 4] }, [[1], [], [2, 3, 4, 5]]],
  ])('by %j', async (options, rows) => {
    const results = await run(
      modelOf(x, (b, x) => b.split(x, options)),
      { x },
    );
    expect(Object.values(results).map((part) => part.toArray()[0])).toEqual(rows);
  });

  test('takes its axis at run time, also once saved', async () => {
    const square = tensor([
      [1, 2],
      [3, 4],
    ]);
    const built = modelOf(square, (b, x) => b.split(x, { axis: b.input('axis', 'int64', []), numOutputs: 2 }));
    for (const model of [built, await loadModel(encodeModel(built))]) {
      const second = async (axis) => (await run(model, { x: square, axis: tensor(axis) })).y1.toArray();
      expect([await second(0n), await second(-1n)]).toEqual([[[3, 4]], [[2], [4]]]);
    }
  });

  test('refuses sections that do not fit, and having none', () => {
    expect(() => modelOf(x, (b, x) => b.split(x, { axis: 1, sections: [1, 1] }))).toThrow(/must add up to 5/);
    expect(() => modelOf(x, (b, x) => b.split(x, {}))).toThrow(/either sections or numOutputs/);
  });
});

describe('prelu', () => {
  const x = tensor([
    [
      [-1, -1, -1],
      [-1, -1, 1],
    ],
  ]);

  test.each([
    [
      { mode: 'all' },
      [2],
      [
        [-2, -2, -2],
        [-2, -2, 1],
      ],
    ],
    [
      { mode: 'channel' },
      [2, 3],
      [
        [-2, -2, -2],
        [-3, -3, 1],
      ],
    ],
    [
      { mode: 'channel', dataFormat: 'NHWC' },
      [2, 3, 4],
      [
        [-2, -3, -4],
        [-2, -3, 1],
      ],
    ],
    [
      { mode: 'element' },
      [1, 2, 3, 4, 5, 6],
      [
        [-1, -2, -3],
        [-4, -5, 1],
      ],
    ],
  ])('with %j shares its slopes, and saves', async (options, slopes, expected) => {
    const saved = await loadModel(encodeModel(modelOf(x, (b, x) => b.prelu(x, slopes, options))));
    expect((await run(saved, { x })).y0.toArray()).toEqual([expected]);
    const { parameters } = modelOf(x, (b, x) => b.prelu(x, undefined, { ...options, name: 'act' }));
    expect([...parameters.get('act/slope').data]).toEqual(slopes.map(() => 0.25));
  });

  test('refuses slopes of the wrong number, and an unknown mode', () => {
    expect(() => modelOf(x, (b, x) => b.prelu(x, [1, 2, 3], { mode: 'channel' }))).toThrow(/3 and 2/);
    expect(() => modelOf(x, (b, x) => b.prelu(x, 1, { mode: 'row' }))).toThrow(/"row"/);
  });
});
