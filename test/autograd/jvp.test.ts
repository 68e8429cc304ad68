/** `test/ops/records.test.ts` checks each op's tangent. */
import { expect, test } from 'vitest';
import { differentiate, GraphBuilder, jvp, tensor } from '../../src/node.js';
import { classifier, expectClose, noise, onOnnxRuntime, run } from '../train/models.js';

function cubes() {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', ['n']);
  const y = b.mul(b.pow(x, 3), b.parameter('w', tensor(2)));
  return b.build({ y, loss: b.reduceSum(y, { keepdims: false }), still: b.stopGradient(x) });
}
const x = tensor([1, 2, -1]);

test('it goes along the inputs by default, and along weights if asked', async () => {
  const results = await run(jvp(cubes()), { x, 'x.tangent': tensor([1, 0.5, 0]) });
  expectClose(results['y.tangent'], [6, 12, 0]);
  expectClose(results['loss.tangent'], [18]);
  expectClose(results['still.tangent'], [0, 0, 0]);
  const alongWeight = await run(jvp(cubes(), { of: ['y'], wrt: ['w'] }), { x, 'w.tangent': tensor(3) });
  expectClose(alongWeight['y.tangent'], [3, 24, -3]);
});

test('over a gradient it gives a Hessian-vector product, and it can be differentiated', async () => {
  const feeds = { x, 'x.tangent': tensor([1, 0.5, 2]) };
  const hessian = jvp(differentiate(cubes(), { of: ['loss'], wrt: ['x'] }), { of: ['x.grad'] });
  expectClose((await run(hessian, feeds))['x.grad.tangent'], [12, 12, -24]);
  const reverse = differentiate(jvp(cubes()), { of: ['loss.tangent'], wrt: ['x'] });
  expectClose((await run(reverse, feeds))['x.grad'], [12, 12, -24]);
});

test('onnxruntime runs the saved model', async () => {
  const model = jvp(classifier({ activation: 'tanh' }));
  const feeds = { input: noise([5, 4]), 'input.tangent': noise([5, 4], 1) };
  expectClose(
    (await (await onOnnxRuntime(model))(feeds))['logits.tangent'],
    (await run(model, feeds))['logits.tangent'],
  );
});

test('a name that is taken, or an option that does not exist, is an error', () => {
  expect(() => jvp(jvp(cubes()), { wrt: ['x'] })).toThrow(/"x.tangent" would name two values/);
  expect(() => jvp(cubes(), { inputs: ['x'] })).toThrow(/no option "inputs"/);
});
