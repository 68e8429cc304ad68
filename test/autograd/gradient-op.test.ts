import onnxProto from 'onnx-proto';
import { expect, test } from 'vitest';
import { differentiate, encodeModel, loadModel, tensor } from '../../src/node.js';
import { run } from '../ops/harness.js';

const { ModelProto, AttributeProto } = onnxProto.onnx;
const { STRING, STRINGS } = AttributeProto.AttributeType;
const DOMAIN = 'ai.onnx.preview.training';
const scalar = (name) => ({ name, type: { tensorType: { elemType: 1, shape: { dim: [] } } } });

/** y = x² · z · w, and its slope by x at the Gradient node's own inputs. */
function load({ input = ['x', 'z'], y = 'y', zs = ['z'] } = {}) {
  const attribute = [
    { name: 'xs', type: STRINGS, strings: [Buffer.from('x')] },
    { name: 'zs', type: STRINGS, strings: zs.map((name) => Buffer.from(name)) },
    { name: 'y', type: STRING, s: Buffer.from(y) },
  ];
  const node = [
    { opType: 'Gradient', domain: DOMAIN, input, output: ['slope'], attribute },
    { opType: 'Mul', input: ['x', 'x'], output: ['square'] },
    { opType: 'Mul', input: ['square', 'z'], output: ['scaled'] },
    { opType: 'PRelu', input: ['scaled', 'w'], output: ['y'] },
  ];
  const initializer = [{ name: 'w', dataType: 1, floatData: [0.5] }];
  const graph = { name: 'g', node, initializer, input: ['x', 'z', 'other'].map(scalar), output: [scalar('slope')] };
  const opsetImport = [{ version: 18 }, { domain: DOMAIN, version: 1 }];
  return loadModel(ModelProto.encode({ irVersion: 8, opsetImport, graph }).finish());
}

const feeds = { x: tensor(3), z: tensor(-5), other: tensor(7) };
const valueAt = async (model, name = 'slope') => (await run(model, feeds))[name].toArray();

test("Gradient differentiates the part that it names, at its own inputs and with the model's weights", async () => {
  const model = await load();
  expect(await valueAt(model)).toBe(-15);
  expect(await valueAt(await load({ input: ['other', 'z'] }))).toBe(-35);
  expect(await valueAt(model.withParameters({ w: tensor(2) }))).toBe(-60);
});

test('its result can be differentiated and saved', async () => {
  const second = differentiate(await load(), { wrt: ['x'] });
  expect(await valueAt(await loadModel(encodeModel(second)), 'x.grad')).toBe(-5);
});

test('it refuses unknown names, and a part that needs more inputs', async () => {
  await expect(load({ y: 'why' })).rejects.toMatchObject({ code: 'UNKNOWN_NAME' });
  await expect(load({ input: ['x'], zs: [] })).rejects.toThrow(/also need .*"z"/);
});
