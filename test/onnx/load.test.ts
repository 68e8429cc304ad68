import { describe, expect, test } from 'vitest';
import { ANY } from '../../src/ir/dtype.js';
import { tensorOf } from '../../src/ir/tensor-tools.js';
import { verify } from '../../src/ir/verify.js';
import { Executor, encodeModel, loadModel, tensor } from '../../src/node.js';
import { encode } from '../../src/onnx/codec.js';
import { decodeTensor, encodeTensor } from '../../src/onnx/tensors.js';
import { run } from '../ops/harness.js';
import { file, graph, imports, localFunction, node, port, SAMPLES, sparse, stored, withFunctions } from './files.js';

const apply = async (bytes, x = [1, -2], more = {}) =>
  (await run(await loadModel(bytes), { x: tensor(x), ...more })).y.toArray();

describe('reading a graph', () => {
  test.each(Object.keys(SAMPLES))('%s gives a graph that verifies', async (name) => {
    const { graph } = await loadModel(SAMPLES[name]);
    expect(() => verify(graph)).not.toThrow();
  });

  test('sorts nodes that are out of order', async () => {
    expect(await apply(file([node('Neg', 'a', 'y'), node('Relu', 'x', 'a')]))).toEqual([-1, -0]);
  });

  test('reads every form of constant', async () => {
    expect(await apply(SAMPLES.constants)).toEqual([1 + 0.5 + 3 + 10, -2 + 1.5 + 7 + 20]);
  });

  test("names a subgraph's weights by its path", async () => {
    const model = await loadModel(SAMPLES.branches);
    expect([...model.parameters.keys()]).toEqual(['choice/then_branch/w', 'choice/else_branch/w']);
    expect(await apply(SAMPLES.branches, [1, 2])).toEqual([2, 6]);
    expect(await apply(SAMPLES.branches, [1, -2])).toEqual([5, 3]);
  });

  test('takes an attribute from the call of a function, and else from its default', async () => {
    expect(await apply(SAMPLES.functions)).toEqual([4, -2 * 0.25 * 2 * 0.5 * 2]);
  });

  test('tells overloads apart, and reads each function in its own opset', async () => {
    const clip = localFunction('F', [node('Clip', 'a', 'b', { max: 0.5 })], {
      overload: 'old',
      opsetImport: imports({ '': 6 }),
    });
    const nodes = [node('local.F', 'x', 'm'), node('local.F', 'm', 'y', {}, { overload: 'old' })];
    expect(await apply(file(nodes, withFunctions(localFunction('F', [node('Neg', 'a', 'b')]), clip)))).toEqual([
      -1, 0.5,
    ]);
  });

  test('a function that gives back its input leaves both names', async () => {
    const model = await loadModel(
      file([node('local.F', 'x', 'y')], withFunctions(localFunction('F', [], { output: ['a'] }))),
    );
    expect([...model.values.keys()]).toEqual(['x', 'y']);
  });

  test('a feed overrides an initializer that is an input, even a shape', async () => {
    const fields = {
      input: [port('x'), port('shape', [2], 'int64')],
      initializer: [stored('shape', [1n, 2n])],
      output: [port('y', [null, null])],
    };
    const bytes = file([node('Reshape', 'x shape', 'y')], fields);
    expect((await loadModel(bytes)).inputs.map(({ name }) => name)).toEqual(['x']);
    expect(await apply(bytes)).toEqual([[1, -2]]);
    expect(await apply(bytes, [1, -2], { shape: tensor([2n, 1n]) })).toEqual([[1], [-2]]);
  });

  test('reads each way to leave a size open', async () => {
    const model = await loadModel(file([node('Relu', 'x', 'y')], { input: [port('x', ['n', '', '?', -1, null, 0])] }));
    expect(model.inputs[0].shape).toEqual(['n', null, null, null, null, 0]);
  });

  test('unknown ops load, and one error lists them all', async () => {
    const model = await loadModel(SAMPLES.unknown);
    expect(model.value('negated').shape).toEqual([2]);
    await expect(Executor.create(model)).rejects.toMatchObject({
      code: 'UNSUPPORTED_OP',
      message: expect.stringMatching(/acme\.Warp.*Unheard/s),
    });
    expect((await run(model.extract({ outputs: ['rectified'] }), { x: tensor([1, -2]) })).rectified.toArray()).toEqual([
      1, 0,
    ]);
  });

  test('an unknown op stops only the runs that need it', async () => {
    const nodes = [node('Neg', 'x', 'y'), node('Unheard', 'y', 'z')];
    const model = await loadModel(file(nodes, { output: [port('y'), port('z')] }));
    const executor = await Executor.create(model, { backend: 'reference' });
    const feeds = { x: tensor([1, -2]) };
    await expect(executor.run(feeds)).rejects.toMatchObject({
      code: 'UNSUPPORTED_OP',
      message: expect.stringMatching(/Unheard/),
    });
    expect((await executor.run(feeds, { outputs: ['y'] })).y.toArray()).toEqual([-1, 2]);
  });

  test('an opset from the future loads but does not run', async () => {
    const model = await loadModel(file([node('Relu', 'x', 'y')], { opsets: { '': 99 } }));
    await expect(Executor.create(model)).rejects.toThrow(/Relu of opset 99/);
  });

  test('100,000 nodes in reverse order load and save', async () => {
    const count = 100_000;
    const name = (i) => (i === 0 ? 'x' : i === count ? 'y' : `v${i}`);
    const model = await loadModel(
      file(Array.from({ length: count }, (_, i) => node('Neg', name(i), name(i + 1))).reverse()),
    );
    expect((await loadModel(encodeModel(model.extract({})))).graph.ops).toHaveLength(count);
  });
});

describe('tensors', () => {
  test.each(ANY)('%s comes back from a .pb file', (type) => {
    const x = tensorOf(type, type === 'string' ? ['é', '', '\ufeffa'] : [1, 0, 1], [3, 1]);
    expect(decodeTensor(encodeTensor(x, 'x'))).toEqual({ name: 'x', tensor: x });
  });

  test.each([
    [{ dataType: 7, int64Data: ['-9223372036854775808', '9007199254740993'] }, [-(2n ** 63n), 2n ** 53n + 1n]],
    [{ dataType: 13, uint64Data: ['18446744073709551615', 1] }, [2n ** 64n - 1n, 1n]],
    [{ dataType: 12, uint64Data: [4294967295, 1] }, [4294967295, 1]],
    [{ dataType: 10, int32Data: [0x3c00, 0xc000] }, [1, -2]],
    [{ dataType: 22, int32Data: [0xf2] }, [2, -1]],
    [{ dataType: 9, rawData: Uint8Array.of(255, 0) }, [true, false]],
    [{ dataType: 11, doubleData: [0.1, -0] }, [0.1, -0]],
  ])('reads the typed fields, case %#', (fields, values) => {
    expect(decodeTensor(encode('TensorProto', { dims: [2], ...fields })).tensor.toArray()).toEqual(values);
  });
});

describe('weights', () => {
  const matrix = [
    [1, 2],
    [3, 4],
  ];
  const mask = [
    [1, 0],
    [1, 1],
  ];
  const dense = [node('MatMul', 'm w', 'y')];
  test.each([
    [
      'a shared matrix behind Transpose',
      true,
      matrix,
      [node('Transpose', 'c', 't'), node('MatMul', 'x t', 'm'), node('MatMul', 'm c', 'y')],
    ],
    ['a bias', true, [0, 0], [node('MatMul', 'x w', 'm'), node('Add', 'm c', 'y')]],
    ['a table of positions', true, matrix, [node('Add', 'x c', 'm'), ...dense]],
    ['an embedding', true, matrix, [node('Cast', 'x', 'i', { to: 7 }), node('Gather', 'c i', 'y')]],
    ['one slope', true, 0.25, [node('PRelu', 'x c', 'y')]],
    ['an epsilon', false, [1e-5], [node('Add', 'x c', 'y')]],
    ['exponents', false, [2, 3], [node('Pow', 'x c', 'y')]],
    ['a bound', false, 6, [node('Clip', 'x _ c', 'y')]],
    ['a mask that is added', false, [0, -1e9], [node('Add', 'x c', 'm'), ...dense]],
    ['a mask that multiplies', false, mask, [node('Mul', 'x c', 'm'), ...dense]],
    ['anchors after the last layer', false, matrix, [node('MatMul', 'x w', 'm'), node('Mul', 'm c', 'y')]],
    ['a running mean', false, [1, 2], [node('MatMul', 'w w', 'm'), node('BatchNormalization', 'm x x c x', 'y')]],
  ])('%s: %s', async (_, isWeight, values, nodes) => {
    const model = await loadModel(file(nodes, { initializer: [stored('c', values), stored('w', matrix)] }));
    expect(model.parameters.has('c')).toBe(isWeight);
  });

  test('nothing is computed ahead from a weight', async () => {
    const model = await loadModel(
      file([node('Identity', 'c', 'same'), node('Add', 'x same', 'y')], { initializer: [stored('c', [1, 2])] }),
    );
    expect(model.value('same').known).toBeUndefined();
  });
});

describe('bad input', () => {
  const text = (content) => new TextEncoder().encode(content);
  const relu = [node('Relu', 'x', 'y')];
  const withTensor = (fields) => file(relu, { initializer: [{ name: 'w', dataType: 1, ...fields }] });
  const calls = (count, body) => {
    const chain = Array.from({ length: count }, (_, i) => localFunction(`F${i}`, body(`local.F${i + 1}`)));
    return file([node('local.F0', 'x', 'y')], withFunctions(...chain));
  };
  const twice = (next) => [node(next, 'a', 'm'), node(next, 'm', 'b')];
  /** Wraps bytes in one field after another, past what the encoder would write. */
  const wrapped = (fields) => {
    const bytes = [];
    for (const field of fields) bytes.unshift(field * 8 + 2, 128 + (bytes.length % 128), bytes.length >> 7);
    return Uint8Array.from(bytes);
  };

  test.each([
    ['INVALID_FILE', /empty/, new Uint8Array()],
    ['INVALID_FILE', /cut short/, SAMPLES.old.slice(0, 50)],
    ['INVALID_FILE', /Git LFS/, text('version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n')],
    ['INVALID_FILE', /web page/, text('\n<!DOCTYPE html><title>Sign in</title>')],
    ['INVALID_FILE', /zip/, text('PK\x03\x04data.pkl')],
    ['INVALID_FILE', /no graph/, Uint8Array.of(8, 10)],
    ['INVALID_ARGUMENT', /takes a path/, 42],
    ['INVALID_GRAPH', /cycle/, file([node('Add', 'x y', 'a'), node('Relu', 'a', 'y')])],
    ['INVALID_GRAPH', /cycle/, file([node('If', 'x', 'y', { then_branch: graph([], { input: [] }) })])],
    ['INVALID_GRAPH', /Add "sum".*"z" is missing/, file([node('Add', 'x z', 'y', {}, { name: 'sum' })])],
    ['INVALID_GRAPH', /"y" is missing/, file([])],
    ['INVALID_GRAPH', /two values are named "y"/, file([...relu, ...relu])],
    ['INVALID_GRAPH', /no opset of "acme"/, file([node('acme.Warp', 'x', 'y')])],
    ['INVALID_GRAPH', /calls itself/, calls(1, () => [node('local.F0', 'a', 'b')])],
    ['INVALID_TENSOR', /"w".*12 bytes, but it has 8/, withTensor({ dims: [3], rawData: new Uint8Array(8) })],
    ['INVALID_TENSOR', /"w".*but it has 0/, withTensor({ dims: [2 ** 29] })],
    ['INVALID_TENSOR', /"w".*\[-1\]/, withTensor({ dims: [-1] })],
    ['INVALID_TENSOR', /"w".*element type, 14/, withTensor({ dataType: 14 })],
    ['INVALID_TENSOR', /"w".*index 2 is outside/, file(relu, { sparseInitializer: [sparse('w', [1], [2], [2])] })],
    ['INVALID_ATTRIBUTE', /"soft".*"axis"/, file([node('Softmax', 'x', 'y', { axis: 'last' }, { name: 'soft' })])],
    [
      'INVALID_ATTRIBUTE',
      /"soft".*"axis" must be an integer/,
      file([node('Softmax', 'x', 'y', { axis: 'last' }, { name: 'soft' })]),
    ],
    [
      'INVALID_ATTRIBUTE',
      /"gelu".*one of none, tanh/,
      file([node('Gelu', 'x', 'y', { approximate: 'fast' }, { name: 'gelu' })], { opsets: { '': 20 } }),
    ],
    ['LIMIT_EXCEEDED', /"w".*size/, withTensor({ dims: [2 ** 20, 2 ** 20] })],
    ['LIMIT_EXCEEDED', /size/, file(relu, { sparseInitializer: [sparse('w', [1], [0], [2 ** 40])] })],
    [
      'LIMIT_EXCEEDED',
      /sparse tensors/,
      file(relu, { sparseInitializer: [sparse('v', [1], [0], [2]), sparse('w', [1], [0], [2 ** 30])] }),
    ],
    ['INVALID_ATTRIBUTE', /must be a graph/, file([node('Loop', '_ _ x', 'y', { body: [1] })])],
    ['INVALID_ATTRIBUTE', /must be a type/, file([node('Optional', '', 'y', { type: [1] })])],
    ['INVALID_GRAPH', /at most 1 outputs/, file([node('Flatten', 'x', 'y z')], { input: [{ name: 'x' }] })],
    ['LIMIT_EXCEEDED', /rank/, file(relu, { input: [port('x', Array(33).fill(1))] })],
    ['LIMIT_EXCEEDED', /nesting/, calls(5000, (next) => [node(next, 'a', 'b')])],
    ['LIMIT_EXCEEDED', /number of nodes/, calls(50, twice)],
    ['LIMIT_EXCEEDED', /nest past/, wrapped([...Array(200).fill([6, 5, 1]).flat(), 7])],
  ])('%s %s', async (code, pattern, source) => {
    await expect(loadModel(source)).rejects.toMatchObject({ code, message: expect.stringMatching(pattern) });
  });

  test('a file that is cut anywhere is refused', async () => {
    for (let length = 0; length < SAMPLES.old.length; length++) {
      await expect(loadModel(SAMPLES.old.slice(0, length))).rejects.toMatchObject({ code: 'INVALID_FILE' });
    }
  });
});
