/** What plans keep and share, and graphs that are unusually deep or wide. */
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { ConstantPool } from '../../src/backends/compiled/constant-pool.js';
import { Buffer } from '../../src/backends/compiled/steps.js';
import { define } from '../../src/ir/definition.js';
import { Op } from '../../src/ir/graph.js';
import { range } from '../../src/ir/shape.js';
import { differentiate, Executor, GraphBuilder, tensor } from '../../src/node.js';
import { expectClose, run } from '../ops/harness.js';

const customDefinition = (type, more = {}) =>
  define({ domain: 'test', type, since: [1], inputs: ['x: float32'], outputs: ['y: float32'], ...more });

test.each(['reference', 'wasm'])('a custom random op on a constant draws on each run on %s', async (backend) => {
  let draws = 0;
  class DrawOp extends Op {
    static definition = customDefinition('Draw', { random: true });
    setup = ({ x }) => [x.type];
    evaluate = () => [tensor([draws++])];
  }
  const b = new GraphBuilder();
  const [drawn] = b.append(new DrawOp(), [tensor([0])]);
  const executor = await Executor.create(b.build({ y: b.mul(drawn, 2) }), { backend });
  expect(range(0, 3).map(() => executor.runSync({}).y.data[0])).toEqual([0, 2, 4]);
  expect(executor.fallbacks.map(({ op }) => op)).toEqual(backend === 'reference' ? [] : ['test.Draw']);
});

test('a model of more parts than an engine usually keeps plans is planned once', async () => {
  let plans = 0;
  class CountOp extends Op {
    static definition = customDefinition('Count');
    setup = ({ x }) => [x.type];
    specialize(_b, { x }) {
      plans++;
      return [x];
    }
  }
  const b = new GraphBuilder();
  let [y] = b.append(new CountOp(), [b.input('x', 'float32', [1])]);
  for (const _ of range(0, 260)) y = b.nonZero(y);
  const executor = await Executor.create(b.build({ y }), { backend: 'reference' });
  expect(range(0, 2).map(() => executor.runSync({ x: tensor([2]) }).y.size)).toEqual([0, 0]);
  expect(plans).toBe(1);
});

test('the trips of an unrolled loop, and other plans, share what is computed from one weight', () => {
  const live = new Set();
  const pool = new ConstantPool({
    allocate(bytes) {
      const block = { bytes };
      live.add(block);
      return block;
    },
    free: (block) => expect(live.delete(block)).toBe(true),
    callKey: String,
  });
  const weight = tensor(range(0, 100));
  const borrow = () => {
    const panels = range(0, 3).map(() => new Buffer(512));
    const once = panels.map((buffer) => ({
      call: 'pack',
      touches: [
        { view: { buffer: Object.assign(new Buffer(400), { data: weight }), offset: 0 }, access: 'read' },
        { view: { buffer, offset: 0 }, access: 'write' },
      ],
    }));
    const { blocks, steps, commit, release } = pool.borrow({ once, constants: new Set(panels) });
    commit();
    return { blocks: panels.map((buffer) => blocks.get(buffer)), packed: steps.length, release };
  };
  const [first, second] = [borrow(), borrow()];
  expect([first.packed, second.packed, live.size]).toEqual([1, 0, 1]);
  expect([...first.blocks, ...second.blocks].every((block) => live.has(block))).toBe(true);
  first.release();
  expect(live.size).toBe(1);
  second.release();
  expect(live.size).toBe(0);
});

test('what is folded from a weight and a table of positions goes when its plan does', async () => {
  const folded = [];
  class NoteOp extends Op {
    static definition = customDefinition('Note');
    setup = ({ x }) => [x.type];
    evaluate({ x }) {
      const y = tensor(x.toArray());
      folded.push(new WeakRef(y));
      return [y];
    }
  }
  const b = new GraphBuilder();
  const positions = b.range(0, b.gather(b.shape(b.input('x', 'bool', ['n'])), 0), 1);
  const [y] = b.append(new NoteOp(), [b.gather(b.parameter('w', tensor(range(0, 400))), positions)]);
  const executor = await Executor.create(b.build({ y }), { backend: 'reference' });
  for (const length of range(100, 400)) executor.runSync({ x: tensor(new Array(length).fill(true), 'bool') });
  await setImmediate();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect([folded[0].deref(), folded.at(-1).deref()?.size]).toEqual([undefined, 399]);
  executor.dispose();
});

test('the gradient of a chain of 6,000 activations is planned and run', async () => {
  const b = new GraphBuilder();
  let y = b.input('x', 'float64', []);
  let [point, slope] = [1, 1];
  for (const _ of range(0, 6000)) [y, point, slope] = [b.sin(y), Math.sin(point), slope * Math.cos(point)];
  const model = differentiate(b.build({ y }), { wrt: ['x'] });
  const results = await run(model, { x: tensor(1, 'float64') });
  expect(results['x.grad'].toArray() / slope).toBeCloseTo(1, 9);
});

test.each([
  ['sum', 3000, [4_498_500, -4_498_500]],
  ['mean', 101, [50, -50]],
  ['min', 101, [0, -100]],
  ['max', 101, [100, 0]],
])('%s takes %i inputs', async (method, count, expected) => {
  const b = new GraphBuilder();
  const y = b[method](range(0, count).map((i) => b.input(`x${i}`, 'float32', [2])));
  const feeds = Object.fromEntries(range(0, count).map((i) => [`x${i}`, tensor([i, -i])]));
  expectClose((await run(b.build({ y }), feeds, { backend: 'wasm', fallback: false })).y, tensor(expected));
});
