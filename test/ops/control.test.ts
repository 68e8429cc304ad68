/** What the records of If, Loop and Scan cannot show: long and deep ones, and the errors. */
import { expect, test } from 'vitest';
import { checkGradients, differentiate, encodeModel, GraphBuilder, loadModel, tensor } from '../../src/node.js';
import { expectClose, run } from './harness.js';

const withInput = (shape = [2]) => {
  const b = new GraphBuilder();
  return [b, b.input('x', 'float32', shape)];
};
const code = (expected) => expect.objectContaining({ code: expected });

test.each([false, true])(
  'a scan too long to unroll gives its sums and their gradient, reverse: %s',
  async (reverse) => {
    const steps = 2100;
    const inOrder = (list) => (reverse ? list.toReversed() : list);
    const items = Array.from({ length: steps }, (_, i) => i);
    const [b, x] = withInput([steps]);
    const { carried, outputs } = b.scan({ inputs: [x], carried: [b.constant(0)], reverse }, (b, [sum], [item]) => ({
      carried: [b.add(sum, item)],
      outputs: [sum],
    }));
    const model = differentiate(b.build({ total: carried[0], before: outputs[0] }), { wrt: ['x'] });
    const ones = tensor(new Array(steps).fill(1));
    const results = await run(model, { x: tensor(inOrder(items)), 'before.grad': ones });
    expect(results.total.toArray()).toBe((steps * (steps - 1)) / 2);
    expect(results.before.toArray()).toEqual(inOrder(items.map((i) => (i * Math.abs(i - 1)) / 2)));
    expect(results['x.grad'].toArray()).toEqual(inOrder(items.map((i) => steps - i)));
  },
);

test('a scan over nothing keeps its states, and gives outputs and gradients of the right shapes', async () => {
  const [b, x] = withInput(['steps', 2]);
  const start = b.parameter('start', tensor([1, 2]));
  const { carried, outputs } = b.scan({ inputs: [x], carried: [start] }, (b, [h], [item]) => ({
    carried: [b.mul(h, item)],
    outputs: [h],
  }));
  const model = differentiate(b.build({ last: carried[0], all: outputs[0] }), { of: ['last'], wrt: ['x', 'start'] });
  const results = await run(model, { x: { type: 'float32', data: [], dims: [0, 2] }, 'last.grad': tensor([3, 4]) });
  expect([results.all.dims, results['x.grad'].dims]).toEqual([
    [0, 2],
    [0, 2],
  ]);
  expect(results['start.grad'].toArray()).toEqual([3, 4]);
});

test('branches that nest 25 deep differentiate, save and load', async () => {
  const [b, x] = withInput([1]);
  const nest = (b, y, depth) =>
    depth === 0
      ? y
      : b.if(
          b.less(y, 9),
          (b) => nest(b, b.sin(y), depth - 1),
          () => y,
        );
  const forward = b.build({ y: nest(b, x, 25) });
  const model = differentiate(forward, { wrt: ['x'] });
  const feeds = { x: tensor([0.5]), 'y.grad': tensor([1]) };
  expectClose(await run(await loadModel(encodeModel(model)), feeds), await run(model, feeds));
  expect((await checkGradients(forward, { x: feeds.x })).passed).toBe(true);
});

test('loops that nest 12 deep differentiate', async () => {
  const [b, x] = withInput([1]);
  const nest = (b, y, depth) =>
    depth === 0
      ? b.mul(y, 3)
      : b.loop({ trips: 1, carried: [y] }, (b, [z]) => ({ carried: [nest(b, z, depth - 1)] })).carried[0];
  const model = differentiate(b.build({ y: nest(b, x, 12) }), { wrt: ['x'] });
  expect((await run(model, { x: tensor([2]), 'y.grad': tensor([1]) }))['x.grad'].toArray()).toEqual([3]);
});

test('a weight declared in a body belongs to the model', async () => {
  const [b, x] = withInput();
  const { carried } = b.loop({ trips: 2, carried: [x] }, (b, [y]) => ({
    carried: [b.mul(y, b.parameter('w', tensor([3, 5])))],
  }));
  const results = await run(differentiate(b.build({ y: carried[0] })), { x: tensor([1, 1]), 'y.grad': tensor([1, 1]) });
  expect(results['w.grad'].toArray()).toEqual([6, 10]);
});

test('a loaded loop has the shapes that its trips keep', async () => {
  const [b, x] = withInput(['batch', 2]);
  const { carried } = b.loop({ trips: 2, carried: [x, x], shapes: [undefined, [null, 2]] }, (b, [same, grown]) => ({
    carried: [b.sin(same), b.concat([grown, same], { axis: 0 })],
  }));
  const model = await loadModel(encodeModel(b.build({ same: carried[0], grown: carried[1] })));
  expect(model.outputs.map(({ shape }) => shape)).toEqual([
    ['batch', 2],
    [null, 2],
  ]);
});

test('a gradient that would draw other random numbers than its loop did is refused', () => {
  const [b, x] = withInput();
  const { carried } = b.loop({ trips: 2, carried: [x] }, (b, [y]) => ({ carried: [b.mul(y, b.randomUniformLike(y))] }));
  expect(() => differentiate(b.build({ y: carried[0] }), { wrt: ['x'] })).toThrow(code('NO_GRADIENT'));
});

test('mistakes in a body throw where it is built', () => {
  const [b, x] = withInput();
  const loop = (options, body) => () => b.loop({ carried: [x], ...options }, body);
  const cond = b.input('cond', 'bool', []);
  expect(loop({}, (_, carried) => ({ carried }))).toThrow(/never end/);
  expect(loop({ trips: 2 }, () => ({}))).toThrow(/must give 1 carried/);
  expect(loop({ trips: 2 }, (b, [y]) => ({ carried: [b.concat([y, y], { axis: 0 })] }))).toThrow(
    code('SHAPE_MISMATCH'),
  );
  expect(loop({ trips: 2 }, (b, [y]) => ({ carried: [b.cast(y, { to: 'int32' })] }))).toThrow(code('TYPE_MISMATCH'));
  const [one, two] = [() => [x], () => [x, x]];
  expect(() => b.if(cond, one, two)).toThrow(code('INVALID_GRAPH'));
});

test('a position outside a sequence is an error', async () => {
  const [b, x] = withInput();
  const model = b.build({ y: b.sequenceAt(b.splitToSequence(x), b.input('at', 'int64', [])) });
  await expect(run(model, { x: tensor([1, 2]), at: tensor(2, 'int64') })).rejects.toEqual(code('INDEX_OUT_OF_RANGE'));
});
