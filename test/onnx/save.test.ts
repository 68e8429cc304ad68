import { readFileSync } from 'node:fs';
import { onnx } from 'onnx-proto';
import ort from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { define, INTERNAL_DOMAIN } from '../../src/ir/definition.js';
import { Op } from '../../src/ir/graph.js';
import { differentiate, Executor, encodeModel, GraphBuilder, loadModel, saveModel, tensor } from '../../src/node.js';
import { decode, numberOf } from '../../src/onnx/codec.js';
import { run } from '../ops/harness.js';
import { file, localFunction, node, opsetsOf, opsOf, port, SAMPLES, saved, stored, withFunctions } from './files.js';

const x = tensor([1, -2]);
const fixture = (name) => new Uint8Array(readFileSync(new URL(`round-trip/${name}.onnx`, import.meta.url)));
const edited = async (bytes) => (await loadModel(bytes)).extract({});

async function runOnOnnxRuntime(model, feeds) {
  const session = await ort.InferenceSession.create(encodeModel(model), { intraOpNumThreads: 1, logSeverityLevel: 3 });
  const entries = Object.entries(feeds).map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]);
  return session.run(Object.fromEntries(entries)).finally(() => session.release());
}

describe('a model that keeps its nodes', () => {
  const files = { ...SAMPLES };
  for (const name of ['every-field', 'function-default', 'unknown-fields']) files[name] = fixture(name);

  test.each(Object.keys(files))('%s comes back byte for byte', async (name) => {
    expect(encodeModel(await loadModel(files[name]))).toEqual(files[name]);
  });

  test('a file of an unknown IR version that cannot be read says why it does not run', async () => {
    await expect(Executor.create(await loadModel(files['every-field']))).rejects.toThrow(/IR version.*element type/);
  });

  test.each(['branches', 'constants', 'old'])('%s takes new weights where they sit', async (name) => {
    const model = await loadModel(files[name]);
    const weights = new Map(
      Array.from(model.parameters, ([key, w], i) => [key, { ...w, data: w.data.map((v) => 2 * v + i) }]),
    );
    const trained = model.withParameters(weights);
    const [before, after] = [decode('ModelProto', files[name]), saved(trained)];
    expect(weights.size).toBeGreaterThan(0);
    expect([opsOf(after.graph), opsetsOf(after)]).toEqual([opsOf(before.graph), opsetsOf(before)]);
    expect((await loadModel(encodeModel(trained))).parameters).toEqual(trained.parameters);
    expect(encodeModel(model)).toEqual(files[name]);
  });

  test("a function's constant that changes in one call stays as it was in the other", async () => {
    const shift = localFunction('F', [node('Constant', '', 'c', { value: tensor([1, 2]) }), node('Add', 'a c', 'b')]);
    const calls = [node('local.F', 'x', 'm', {}, { name: 'first' }), node('local.F', 'm', 'y')];
    const trained = (await loadModel(file(calls, withFunctions(shift)))).withParameters({
      'first/c': tensor([10, 20]),
    });
    expect((await run(await loadModel(encodeModel(trained)), { x })).y.toArray()).toEqual([12, 20]);
  });

  test('does not depend on the bytes that it was loaded from', async () => {
    const bytes = fixture('unknown-fields');
    const loading = loadModel(bytes);
    bytes.fill(0);
    expect(encodeModel(await loading)).toEqual(fixture('unknown-fields'));
  });
});

describe('a model that is written anew', () => {
  test.each(['branches', 'constants', 'functions', 'old'])('the gradient of %s runs on onnxruntime', async (name) => {
    const model = await loadModel(SAMPLES[name]);
    const backward = differentiate(model, { of: ['y'], wrt: ['x', ...model.parameters.keys()] });
    const feeds = { x, 'y.grad': tensor([3, 4]) };
    const [ours, theirs] = [await run(backward, feeds), await runOnOnnxRuntime(backward, feeds)];
    for (const [key, { data }] of Object.entries(ours)) {
      expect(Array.from(theirs[key].data), key).toEqual(Array.from(data, (v) => expect.closeTo(v, 5)));
    }
    expect(opsetsOf(saved(backward))).toEqual({ '': 18 });
  });

  test('keeps unknown ops with their attributes, subgraphs and opset', async () => {
    const model = (await edited(SAMPLES.unknown)).withParameters({ 'Warp_0/body/w': tensor([8, 9]) });
    const proto = saved(model);
    const { input, output, attribute } = proto.graph.node[1];
    expect(opsetsOf(proto)).toEqual({ '': 18, acme: 4 });
    expect([input, output, numberOf(attribute[0].i)]).toEqual([['rectified', '', 'x'], ['', 'warped'], 3]);
    expect(attribute[1].g.node[0].input).toEqual(['x', 'Warp_0/body/w']);
    expect((await loadModel(encodeModel(model))).parameters).toEqual(model.parameters);
  });

  test('keeps doc strings, metadata and unknown fields', async () => {
    const about = (docString) => ({
      docString,
      metadataProps: [{ key: 'k', value: docString }],
      $unknowns: [Uint8Array.of(248, 7, 1)],
    });
    const bytes = file([node('Add', 'x w', 'm', {}, about('node')), node('Relu', 'm', 'y')], {
      ...about('graph'),
      model: about('model'),
      input: [{ ...port('x'), ...about('input') }],
      output: [{ ...port('y'), ...about('output') }],
      valueInfo: [{ ...port('m'), ...about('inner') }],
      initializer: [{ ...stored('w', [1, 2]), ...about('tensor') }],
    });
    const notes = (proto) => {
      const { graph } = proto;
      const parts = [
        proto,
        graph,
        graph.node[0],
        graph.input[0],
        graph.output[0],
        graph.valueInfo[0],
        graph.initializer[0],
      ];
      return parts.map((part) => [part.docString, part.metadataProps[0], part.$unknowns]);
    };
    expect(notes(saved(await edited(bytes)))).toEqual(notes(decode('ModelProto', bytes)));
  });

  test('keeps which constants are parameters, whatever reads them', async () => {
    const b = new GraphBuilder();
    const powered = b.pow(b.input('x', 'float32', [2]), b.parameter('exponent', tensor(2)));
    const model = b.build({ y: b.matMul(powered, b.constant([[1], [2]])) });
    expect([...(await loadModel(encodeModel(model))).parameters.keys()]).toEqual(['exponent']);
  });

  test('gives an input, a constant and one value twice as outputs', async () => {
    const b = new GraphBuilder();
    const input = b.input('x', 'float32', [2]);
    const y = b.neg(input);
    const results = await runOnOnnxRuntime(b.build({ same: input, fixed: b.constant([5]), y, again: y }), { x });
    expect(['same', 'fixed', 'y', 'again'].map((name) => [...results[name].data])).toEqual([
      [1, -2],
      [5],
      [-1, 2],
      [-1, 2],
    ]);
  });

  test('gives an output of unknown rank a shape, and reads it back as unknown', async () => {
    const b = new GraphBuilder();
    const y = b.reshape(b.input('x', 'float32', [2]), b.input('shape', 'int64', ['rank']));
    const model = b.build({ y, size: b.shape(y) });
    expect(saved(model).graph.output[0].type.tensorType.shape).toBeTruthy();
    expect((await loadModel(encodeModel(model))).outputs[0].shape).toBeNull();
    const results = await runOnOnnxRuntime(model, { x, shape: tensor([1n, 2n, 1n]) });
    expect([results.y.dims, [...results.size.data]]).toEqual([
      [1, 2, 1],
      [1n, 2n, 1n],
    ]);
  });

  test.each([
    [18, 8, 'float32', (b, input) => b.sin(input)],
    [18, 8, 'bfloat16', (b, input) => b.abs(input)],
    [19, 9, 'float32', (b, input) => b.cast(input, { to: 'float8e5m2' })],
    [20, 9, 'float32', (b, input) => b.gelu(input)],
    [21, 10, 'int4', (b, input) => b.identity(input)],
    [22, 10, 'bfloat16', (b, input) => b.sin(input)],
  ])('takes opset %d and IR %d for an op on %s', (opset, irVersion, type, build) => {
    const b = new GraphBuilder();
    const proto = onnx.ModelProto.decode(encodeModel(b.build({ y: build(b, b.input('x', type, [2])) })));
    expect([opsetsOf(proto), Number(proto.irVersion)]).toEqual([{ '': opset }, irVersion]);
  });

  test.each([
    [18, 3, [2]],
    [22, 2, [1]],
    [18, 'n', [2]],
    [22, 'n', [1]],
  ])('takes opset %d for a pool that rounds up a length of %s under a kernel of %j', (opset, length, kernelShape) => {
    const b = new GraphBuilder();
    const y = b.maxPool(b.input('x', 'float32', [1, 1, length]), { kernelShape, strides: [2], ceilMode: true });
    expect(opsetsOf(saved(b.build({ y })))).toEqual({ '': opset });
  });

  test('writes only the attributes that differ from their defaults', () => {
    const b = new GraphBuilder();
    const input = b.input('x', 'float32', [2, 2]);
    const { graph } = saved(b.build({ y: b.softmax(b.softmax(input, { axis: -1 }), { axis: 0 }) }));
    expect(graph.node.map(({ attribute }) => attribute.length)).toEqual([0, 1]);
  });

  const ports = { since: [1], inputs: ['x: float32'], outputs: ['y: float32'] };
  const savedWith = (op) => {
    const b = new GraphBuilder();
    return saved(b.build({ y: b.append(op, [b.input('x', 'float32', [2])])[0] }));
  };

  test('expands a custom op', () => {
    class DoubleOp extends Op {
      static definition = define({ domain: 'acme', type: 'Double', ...ports });
      expand(b, { x }) {
        return [b.add(b.stopGradient(x), x)];
      }
    }
    const proto = savedWith(new DoubleOp());
    expect([opsOf(proto.graph), opsetsOf(proto)]).toEqual([['Identity', 'Add'], { '': 18 }]);
  });

  test('refuses an internal op that has no expansion', () => {
    class SecretOp extends Op {
      static definition = define({ domain: INTERNAL_DOMAIN, type: 'Secret', ...ports });
      setup({ x }) {
        return [x.type];
      }
    }
    expect(() => savedWith(new SecretOp())).toThrow(expect.objectContaining({ code: 'UNSUPPORTED_OP' }));
  });
});

test.each([{ external: true }, { externalData: 1 }, 'weights.bin'])(
  'saveModel refuses the options %j',
  async (options) => {
    const model = await loadModel(SAMPLES.old);
    await expect(saveModel(model, 'missing/never.onnx', options)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  },
);
