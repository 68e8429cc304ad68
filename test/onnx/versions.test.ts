/** Files that are newer or older than the definitions here, and runtimes that are. */
import { describe, expect, test } from 'vitest';
import { differentiate, Executor, GraphBuilder, loadModel, Tensor, tensor } from '../../src/node.js';
import { numberOf } from '../../src/onnx/codec.js';
import { readTensor } from '../../src/onnx/tensors.js';
import { run } from '../ops/harness.js';
import { file, graph, node, opsetsOf, opsOf, port, saved, stored } from './files.js';

const x = tensor([1, -2]);
const rewritten = (model) => saved(model.extract({ outputs: ['y'] }));
const namesIn = ({ attribute }) => attribute.map(({ name }) => name);

test('a file of IR 14 and opset 29 runs, and is rewritten in the oldest that will do', async () => {
  const model = await loadModel(file([node('Relu', 'x', 'y')], { opsets: { '': 29 }, model: { irVersion: 14 } }));
  expect((await run(model, { x })).y.toArray()).toEqual([1, 0]);
  expect(opsetsOf(rewritten(model))).toEqual({ '': 18 });
});

test.each([
  [29, 'float32', (b, x) => b.log1p(x)],
  [28, 'int32', (b, x) => b.bitShift(x, x, { direction: 'LEFT' })],
  [28, 'float32', (b, x) => b.mod(x, x)],
  [28, 'float16', (b, x) => b.celu(x)],
  [28, 'bfloat16', (b, x) => b.einsum([x], { equation: 'i->i' })],
  [28, 'float32', (b, x) => b.cast(x, { to: 'float6e2m3' })],
])('opset %i and IR 14 are written for %s in %s', (opset, type, build) => {
  const b = new GraphBuilder();
  const proto = saved(b.build({ y: build(b, b.input('x', type, [2])) }));
  expect([opsetsOf(proto)[''], numberOf(proto.irVersion)]).toEqual([opset, 14]);
});

test('the gradient of a weighted cross-entropy needs no new opset', () => {
  const b = new GraphBuilder();
  const y = b.softmaxCrossEntropyLoss(b.input('x', 'float32', [1, 2]), [0], b.input('w', 'float32', [2]));
  expect(opsetsOf(saved(differentiate(b.build({ y }), { of: ['y'], wrt: ['x', 'w'] })))).toEqual({ '': 18 });
});

test('a Gemm of opset 29 takes any rank, even one that is known only at run time', async () => {
  const fields = {
    opsets: { '': 29 },
    output: [port('y', null)],
    initializer: [stored('w', [[1], [10]]), stored('c', [5])],
  };
  const nodes = [node('Gemm', 'x w c', 'y', { beta: { type: 1, f: 2 } })];
  const open = await loadModel(file(nodes, { ...fields, input: [port('x', null)] }));
  expect((await run(open, { x: tensor([[[1, 2]]]) })).y.toArray()).toEqual([[[31]]]);
  expect(opsOf(rewritten(await loadModel(file(nodes, fields))).graph)).toEqual(['MatMul', 'Mul', 'Add']);
});

test('6-bit floats have an entry each in a typed field, and are packed in a tensor', () => {
  const read = readTensor({ dataType: 27, dims: [4], int32Data: [0x08, 0x10, 0x18, 0x28] });
  expect([[...read.data], read.toArray()]).toEqual([
    [0x08, 0x84, 0xa1],
    [1, 2, 4, -1],
  ]);
});

test.each(['reference', 'wasm', 'native'])('a confident prediction keeps its small loss on %s', async (backend) => {
  const b = new GraphBuilder();
  const scores = b.input('x', 'float32', [1, 2]);
  const model = b.build({ loss: b.softmaxCrossEntropyLoss(scores, [0]), logs: b.logSoftmax(scores) });
  const { loss, logs } = await run(model, { x: tensor([[20, 0]]) }, { backend });
  expect(loss.data[0] / Math.exp(-20)).toBeCloseTo(1, 5);
  expect(logs.data[0] / Math.exp(-20)).toBeCloseTo(-1, 5);
});

describe('an unknown attribute', () => {
  const branch = graph([node('Neg', 'x', 'out')], { input: [], output: [port('out')] });

  test.each([
    node('Softmax', 'x', 'y', { temperature: 2 }),
    node('If', 'flag', 'y', { then_branch: branch, else_branch: branch, temperature: 2 }),
  ])('of $opType stops only the runs that need its node, and is saved', async (odd) => {
    const fields = { output: [port('y'), port('z')], initializer: [stored('flag', true)] };
    const model = await loadModel(file([odd, node('Relu', 'x', 'z')], fields));
    const executor = await Executor.create(model, { backend: 'reference' });
    expect((await executor.run({ x }, { outputs: ['z'] })).z.toArray()).toEqual([1, 0]);
    await expect(executor.run({ x })).rejects.toMatchObject({
      code: 'UNSUPPORTED_OP',
      message: expect.stringContaining(`${odd.opType} with the attribute "temperature"`),
    });
    expect(namesIn(rewritten(model).graph.node[0])).toContain('temperature');
  });

  test("is passed over if it is a tool's note, as is an empty auto_pad", async () => {
    const nodes = [node('MaxPool', 'x', 'y', { __layer: 'pool', auto_pad: '', kernel_shape: [2] })];
    const model = await loadModel(file(nodes, { input: [port('x', [1, 1, 2])], output: [port('y', [1, 1, 1])] }));
    expect((await run(model, { x: tensor([[[1, 3]]]) })).y.toArray()).toEqual([[[3]]]);
  });
});

test("a rewritten model keeps the defaults that onnxruntime's older versions require", async () => {
  const initializer = [stored('w', new Tensor('uint8', new Uint8Array(8), [1, 1, 8])), stored('s', [1])];
  const nodes = [
    node('com.microsoft.MatMulNBits', 'x w s', 'product', { K: 16, N: 1, block_size: 16 }),
    node('com.microsoft.QuickGelu', 'product', 'soft'),
    node('com.microsoft.FusedMatMul', 'soft soft', 'y', { transA: 0 }),
  ];
  const fields = {
    opsets: { '': 18, 'com.microsoft': 1 },
    input: [port('x', [1, 16])],
    output: [port('y', [1, 1])],
    initializer,
  };
  const proto = rewritten(await loadModel(file(nodes, fields)));
  expect(proto.graph.node.map(namesIn)).toEqual([['K', 'N', 'block_size', 'bits'], [], ['transA']]);
});
