import ort from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { define, ElementWiseOp, Op, tensorType } from '../../src/extend.js';
import { verify } from '../../src/ir/verify.js';
import { differentiate, encodeModel, GraphBuilder, loadModel, tensor } from '../../src/node.js';
import { run } from '../ops/harness.js';

const failure = (code, message = /./) => expect.objectContaining({ code, message: expect.stringMatching(message) });

/** A model of a scalar `x`. */
function scalarModel(build) {
  const b = new GraphBuilder();
  return b.build({ y: build(b, b.input('x', 'float32', [])) });
}

async function numbersAt(model, feeds) {
  verify(model.graph);
  const results = await run(model, Object.fromEntries(Object.entries(feeds).map(([name, x]) => [name, tensor(x)])));
  return Object.fromEntries(Object.entries(results).map(([name, result]) => [name, result.toArray()]));
}

describe('differentiate', () => {
  const cube = scalarModel((b, x) => b.mul(b.named('square', b.mul(x, x)), x));

  test('seeds a scalar with 1, unless its gradient is fed', async () => {
    const model = differentiate(cube, { of: ['y'], wrt: ['x'] });
    expect(model.inputs.map(({ name }) => name)).toEqual(['x']);
    expect(await numbersAt(model, { x: 2 })).toEqual({ y: 8, 'x.grad': 12 });
    expect(await numbersAt(model, { x: 2, 'y.grad': -2 })).toEqual({ y: 8, 'x.grad': -24 });
  });

  test('a saved seed keeps its default here, and can be fed in onnxruntime', async () => {
    const bytes = encodeModel(differentiate(cube, { wrt: ['x'] }));
    const loaded = await loadModel(bytes);
    for (const model of [loaded, await loadModel(encodeModel(loaded.extract({})))]) {
      expect((await numbersAt(model, { x: 2 }))['x.grad']).toBe(12);
      expect((await numbersAt(model, { x: 2, 'y.grad': 3 }))['x.grad']).toBe(36);
    }
    const scalar = (x) => new ort.Tensor('float32', [x], []);
    const results = await (await ort.InferenceSession.create(bytes)).run({ x: scalar(2), 'y.grad': scalar(3) });
    expect(results['x.grad'].data[0]).toBe(36);
  });

  test('takes inner values on both sides, and leaves the model as it was', async () => {
    const before = String(cube);
    const to = await numbersAt(differentiate(cube, { wrt: ['square', 'x'] }), { x: 2 });
    expect(to).toMatchObject({ 'square.grad': 2, 'x.grad': 12 });
    const from = await numbersAt(differentiate(cube, { of: ['square', 'y'], wrt: ['x'] }), { x: 2 });
    expect(from['x.grad']).toBe(16);
    expect(String(cube)).toBe(before);
  });

  test('goes to any order', async () => {
    let [model, name] = [cube, 'y'];
    for (const [order, derivative] of [12, 12, 6, 0].entries()) {
      model = differentiate(model, { of: [name], wrt: ['x'], suffix: `.${order}` });
      name = `x.${order}`;
      expect((await numbersAt(model, { x: 2 }))[name]).toBe(derivative);
    }
  });

  test('gives zeros of the run-time shape where nothing depends on a value', async () => {
    const b = new GraphBuilder();
    const [x] = [b.input('x', 'float32', []), b.input('unused', 'float32', ['n'])];
    const model = differentiate(b.build({ y: b.floor(x) }), { wrt: ['x', 'unused'] });
    expect(await numbersAt(model, { x: 2.5, unused: [1, 2] })).toEqual({ y: 2, 'x.grad': 0, 'unused.grad': [0, 0] });
  });

  test('sums over a named dimension only when that turns out to be 1', async () => {
    const b = new GraphBuilder();
    const y = b.mul(b.input('p', 'float32', ['m']), b.input('q', 'float32', ['n']));
    const model = differentiate(b.build({ y }), { wrt: ['p', 'q'] });
    expect(model.outputs.slice(1).map(({ shape }) => shape)).toEqual([['m'], ['n']]);
    const at = (p) => numbersAt(model, { p, q: [3, 4], 'y.grad': [1, 1] });
    expect(await at([2])).toMatchObject({ 'p.grad': [7], 'q.grad': [2, 2] });
    expect(await at([2, 5])).toMatchObject({ 'p.grad': [3, 4], 'q.grad': [2, 5] });
  });

  // biome-ignore format: a case reads best on one line
  test.each([
    [[[1, 2]], [[3], [4]], [[5]], { 'p.grad': [[15, 20]], 'q.grad': [[5], [10]] }],
    [[1, 2], [3, 4], 5, { 'p.grad': [15, 20], 'q.grad': [5, 10] }],
    [[[[1, 2]], [[0, 1]]], [3, 4], [[5], [1]], { 'p.grad': [[[15, 20]], [[3, 4]]], 'q.grad': [5, 11] }],
    [[1, 2], [[[3], [4]], [[1], [0]]], [[5], [1]], { 'p.grad': [16, 20], 'q.grad': [[[5], [10]], [[1], [2]]] }],
  ])('saves the gradient of a product of unknown ranks: %j by %j', async (p, q, seed, expected) => {
    const b = new GraphBuilder();
    const y = b.matMul(...['p', 'q'].map((name) => b.graph.addInput(name, tensorType('float32'))));
    const saved = await loadModel(encodeModel(differentiate(b.build({ y }), { wrt: ['p', 'q'] })));
    expect(await numbersAt(saved, { p, q, 'y.grad': seed })).toMatchObject(expected);
  });

  test('keeps a result apart from the input that its expansion gives back', async () => {
    const model = scalarModel((b, x) => b.add(b.named('same', b.reduceMean(x, [], { noopWithEmptyAxes: true })), x));
    const results = await numbersAt(differentiate(model, { wrt: ['same', 'x'] }), { x: 1 });
    expect(results).toMatchObject({ 'same.grad': 1, 'x.grad': 2 });
  });

  test('stops at stopGradient, also in a model that was saved', async () => {
    const built = scalarModel((b, x) => b.mul(b.stopGradient(x), x));
    for (const model of [built, await loadModel(encodeModel(built))]) {
      expect(await numbersAt(differentiate(model, { wrt: ['x'] }), { x: 3 })).toEqual({ y: 9, 'x.grad': 3 });
    }
  });

  test('handles a chain far deeper than the call stack', () => {
    const depth = 20_000;
    const chain = scalarModel((b, x) => Array.from({ length: depth }).reduce((y) => b.sin(y), x));
    const { graph } = differentiate(chain, { wrt: ['x'] });
    expect(graph.ops.filter(({ definition }) => definition.type === 'SinGrad')).toHaveLength(depth);
  });

  test('lists every node without a gradient that is on the path, and no other', () => {
    const ports = { domain: 'test', since: [1], inputs: ['x: float32'], outputs: ['y: float32'] };
    class OpaqueOp extends Op {
      static definition = define({ type: 'Opaque', ...ports });
      setup = ({ x }) => [x.type];
    }
    class BareOp extends ElementWiseOp {
      static definition = define({ type: 'Bare', ...ports });
      scalar = ([x]) => x.exp();
    }
    const model = scalarModel((b, x) => {
      const through = (op, name, input) => b.append(Object.assign(op, { name }), [input])[0];
      const aside = through(new OpaqueOp(), 'aside', b.floor(x));
      return b.add(aside, through(new BareOp(), 'second', b.sin(through(new OpaqueOp(), 'first', x))));
    });
    const listing = /them\.\n {2}test.Opaque "first": .*\n {2}test.Bare "second": .*$/;
    expect(() => differentiate(model, { wrt: ['x'] })).toThrow(failure('NO_GRADIENT', listing));
  });

  test.each([
    ['UNKNOWN_NAME', /"squar".*"square"/, { wrt: ['squar'] }],
    ['INVALID_ARGUMENT', /"wrt" must list/, {}],
    ['INVALID_ARGUMENT', /"of" must list/, { of: 'y', wrt: ['x'] }],
    ['INVALID_ARGUMENT', /"recompute"/, { wrt: ['x'], recompute: true }],
    ['NAME_CLASH', /"y.grad"/, { wrt: ['y'] }],
  ])('throws %s for %s', (code, message, options) => {
    expect(() => differentiate(cube, options)).toThrow(failure(code, message));
  });

  test('suggests another suffix for a second order, and refuses integers', () => {
    const first = differentiate(cube, { wrt: ['x'] });
    expect(() => differentiate(first, { of: ['x.grad'], wrt: ['x'] })).toThrow(failure('NAME_CLASH', /".grad2"/));
    const rounded = scalarModel((b, x) => b.cast(x, { to: 'int32' }));
    expect(() => differentiate(rounded, { of: ['y'], wrt: ['x'] })).toThrow(failure('TYPE_MISMATCH', /int32/));
  });
});

test.each([
  ['abs', (b, x) => b.abs(x), 0, 0],
  ['relu', (b, x) => b.relu(x), 0, 0],
  ['leakyRelu', (b, x) => b.leakyRelu(x, { alpha: 0.25 }), 0, 0.25],
  ['clip', (b, x) => b.clip(x, 0, 1), 1, 1],
  ['max', (b, x) => b.max([x, 1]), 1, 0.5],
  ['reduceMax', (b, x) => b.reduceMax(b.mul(x, [1, 0, 0]), { keepdims: false }), 0, Math.fround(1 / 3)],
  ['reduceL2', (b, x) => b.reduceL2(x), 0, 0],
  ['pow', (b, x) => b.pow(x, 0), 0, 0],
  ['sqrt', (b, x) => b.sqrt(x), 0, Infinity],
])('%s has the documented slope at its kink', async (_, build, x, slope) => {
  expect((await numbersAt(differentiate(scalarModel(build), { wrt: ['x'] }), { x }))['x.grad']).toBe(slope);
});
