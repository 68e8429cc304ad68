import { describe, expect, test } from 'vitest';
import { verify } from '../../src/ir/verify.js';
import { GraphBuilder, tensor } from '../../src/node.js';

const failure = (code, message = /./) => expect.objectContaining({ code, message: expect.stringMatching(message) });

function start() {
  const b = new GraphBuilder();
  return { b, x: b.input('x', 'float32', ['batch', 4]) };
}

describe('GraphBuilder', () => {
  test('keeps names of dimensions, also through shape arithmetic', () => {
    const { b, x } = start();
    const target = b.concat([b.shape(x, { end: 1 }), tensor([2, -1], 'int64')], { axis: 0 });
    expect(b.reshape(x, target).shape).toEqual(['batch', 2, 2]);
    expect(b.add(x, b.input('z', 'float32', ['other', 1])).shape).toEqual([null, 4]);
  });

  test.each([
    ['SHAPE_MISMATCH', /MatMul "fc".*float32\[batch, 4\].*4 and 3/, (b, x) => b.matMul(x, [1, 2, 3], { name: 'fc' })],
    ['TYPE_MISMATCH', /must be float32.*not int32/, (b, x) => b.add(x, tensor(1, 'int32'))],
    ['INVALID_ATTRIBUTE', /no attribute "axes".*"axis"/, (b, x) => b.softmax(x, { axes: 1 })],
    ['INVALID_ATTRIBUTE', /"axis" is required/, (b, x) => b.concat([x, x])],
    ['INVALID_GRAPH', /"b" is required/, (b, x) => b.add(x)],
    ['INVALID_GRAPH', /another builder/, (b) => b.abs(start().x)],
    ['NAME_CLASH', /"x"/, (b) => b.parameter('x', tensor(1))],
    ['INVALID_ARGUMENT', /sizes, names or null/, (b) => b.input('y', 'float32', [-1])],
    ['INVALID_ARGUMENT', /at least one output/, (b) => b.build({})],
  ])('throws %s for %s', (code, message, mistake) => {
    const { b, x } = start();
    expect(() => mistake(b, x)).toThrow(failure(code, message));
  });

  test('scopes names, and copies the data of a parameter', () => {
    const { b, x } = start();
    const initial = tensor([1, 2, 3, 4]);
    const y = b.scope('outer', () => b.scope('inner', () => b.mul(x, b.parameter('w', initial))));
    initial.data.fill(0);
    expect(b.build({ y }).parameters.get('outer/inner/w').toArray()).toEqual([1, 2, 3, 4]);
  });

  test('a model prints a node to a line, without what no output needs', () => {
    const { b, x } = start();
    b.exp(x);
    const y = b.softmax(b.named('two words', b.mul(x, b.parameter('w', tensor(2)))), { axis: 0 });
    expect(String(b.build({ y })).split('\n')).toEqual([
      'graph(%x: float32[batch, 4]) {',
      '  parameter %w: float32[]',
      '  %"two words": float32[batch, 4] = Mul(%x, %w)',
      '  %y: float32[batch, 4] = Softmax(%"two words", axis=0)',
      '  return %y',
      '}',
    ]);
  });
});

describe('initializers', () => {
  function draw(init, { seed = 0, name = 'w', dims = [200, 50] } = {}) {
    const b = new GraphBuilder({ seed });
    return b.build({ y: b.abs(b.parameter(name, { dims, init })) }).parameters.get(name).data;
  }
  const meanSquare = (data) => data.reduce((sum, x) => sum + x * x, 0) / data.length;

  test.each([
    ['he', [200, 50], 2 / 200],
    ['he', [100, 8, 3, 3], 2 / 72],
    ['xavier', [200, 50], 2 / 250],
    ['normal', [200, 50], 1],
    ['uniform', [200, 50], 1 / 3],
  ])('%s on %j has its variance', (init, dims, variance) => {
    expect(meanSquare(draw(init, { dims })) / variance).toBeCloseTo(1, 1);
  });

  test('depend on the seed and the name, and on nothing else', () => {
    expect(draw('he')).toEqual(draw('he'));
    expect(draw('he', { seed: 1 })[0]).not.toBe(draw('he')[0]);
    expect(draw('he', { name: 'v' })[0]).not.toBe(draw('he')[0]);
  });
});

describe('verify', () => {
  function graphOfTwoOps() {
    const { b, x } = start();
    return b.build({ y: b.exp(b.abs(x)) }).graph;
  }

  test('passes what the builder made', () => expect(() => verify(graphOfTwoOps())).not.toThrow());

  test.each([
    [/before that is computed/, ({ ops }) => ops.reverse()],
    [/two values are named "x"/, ({ outputs }) => Object.assign(outputs[0], { name: 'x' })],
    [/uses of .* are out of date/, ({ inputs }) => inputs[0].uses.pop()],
    [/nothing computes the output/, (graph) => Object.assign(graph, { outputs: [start().x] })],
  ])('finds %s', (message, damage) => {
    const graph = graphOfTwoOps();
    damage(graph);
    expect(() => verify(graph)).toThrow(failure('INVALID_GRAPH', message));
  });
});
