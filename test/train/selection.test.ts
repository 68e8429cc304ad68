import { describe, expect, test } from 'vitest';
import { addLora, loadModel, meanSquaredError } from '../../src/node.js';
import { file, node, port, stored } from '../onnx/files.js';
import { noise, trainerOf } from './models.js';

const MODULES = ['encoder.layer.1.dense', 'encoder.layer.10.dense', 'head'];

/** How exporters name the node of an op in a module. */
const STYLES = {
  TorchScript: (module, op) => ({ name: `/${module.replace(/\.(?!\d)/g, '/')}/${op}` }),
  dynamo: (module, op, number) => ({
    name: `node_${op}_${number}`,
    metadataProps: [{ key: 'pkg.torch.onnx.name_scopes', value: `['', '${module}', 'linear']` }],
  }),
  'numbers only': (_, op, number) => ({ name: `${op}_${number}` }),
};

function exported(style) {
  const nodes = MODULES.flatMap((module, i) => [
    node('MatMul', `${i ? `h${i - 1}` : 'x'} onnx::MatMul_${i}`, `m${i}`, {}, STYLES[style](module, 'MatMul', i)),
    node('Add', `${module}.bias m${i}`, i === 2 ? 'y' : `h${i}`, {}, STYLES[style](module, 'Add', i)),
  ]);
  const initializer = MODULES.flatMap((module, i) => [
    stored(`onnx::MatMul_${i}`, noise([2, 2], i)),
    stored(`${module}.bias`, [0, 0]),
  ]);
  return loadModel(file(nodes, { initializer, input: [port('x', ['n', 2])], output: [port('y', ['n', 2])] }));
}

const weightsOfLayers = (...layers) => layers.flatMap((i) => [`onnx::MatMul_${i}`, `${MODULES[i]}.bias`]);

describe.each(Object.keys(STYLES))('with nodes named by %s', (style) => {
  const trained = async (options) =>
    (await trainerOf(await exported(style), { loss: meanSquaredError(), ...options })).trainable;

  test.each([
    [/layer\.1\b/, [0]],
    [/^encoder\.layer\.1\./, [0]],
    [/\/layer\.10\//, [1]],
    [/encoder\/layer\/1\/dense$/, [0]],
    [/^(?!head)/, [0, 1]],
    [/layer\.1(?!\d)/, [0]],
  ])('%s chooses the layers %j', async (pattern, layers) => {
    expect(await trained({ trainable: pattern })).toEqual(weightsOfLayers(...layers));
    expect(await trained({ frozen: pattern })).toEqual(
      weightsOfLayers(...[0, 1, 2].filter((i) => !layers.includes(i))),
    );
  });

  test('a pattern can rule out by the name what it takes by the path', async () => {
    expect(await trained({ trainable: /^(?!.*bias).*head/ })).toEqual(['onnx::MatMul_2']);
  });

  test('a test gets the name, and then the paths', async () => {
    expect(await trained({ trainable: (name) => !name.startsWith('onnx::') })).toHaveLength(3);
    expect(await trained({ trainable: (_, paths) => paths.includes('head') })).toEqual(weightsOfLayers(2));
  });

  test('adapters are placed by the path', async () => {
    const { parameters } = addLora(await exported(style), { weights: /encoder\.layer\.10\./ });
    expect([...parameters.keys()].filter((name) => name.endsWith('lora_a'))).toEqual(['onnx::MatMul_1.lora_a']);
  });
});
