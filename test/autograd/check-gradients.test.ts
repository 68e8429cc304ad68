import { expect, test } from 'vitest';
import { define, ElementWiseOp, FLOAT } from '../../src/extend.js';
import { checkGradients, GraphBuilder, tensor } from '../../src/node.js';

/** x², with a slope that is wrong by a factor. */
function squareOp(factor) {
  const ports = { inputs: ['x: T'], outputs: ['y: T'], types: { T: FLOAT } };
  return new (class extends ElementWiseOp {
    static definition = define({ domain: 'test', type: 'Square', since: [1], ...ports });
    scalar = ([x]) => x.square();
    derivatives = ([x], _, dy) => [dy.mul(x).mul(2 * factor)];
  })();
}

function check(factor, options = {}, type = 'float32') {
  const b = new GraphBuilder();
  const [square] = b.append(squareOp(factor), [b.input('x', type, ['n'])]);
  const y = b.mul(b.named('square', square), b.parameter('w', tensor([1, 2, 3], type)));
  return checkGradients(b.build({ y }), { x: tensor([0.5, -1, 2], type) }, options);
}

const verdicts = ({ slopes }) => Object.fromEntries(slopes.map(({ wrt, passed }) => [wrt, passed]));

test.each(FLOAT)('passes right gradients of a %s model', async (type) => {
  expect(verdicts(await check(1, { tolerance: 1e-7 }, type))).toEqual({ x: true, w: true });
});

test.each([1.001, 0, Number.NaN, Infinity])(
  'finds the value whose gradient is off by a factor of %d',
  async (factor) => {
    const result = await check(factor, { wrt: ['x', 'square', 'w'] });
    expect([result.passed, verdicts(result)]).toEqual([false, { x: false, square: true, w: true }]);
  },
);

test('moves all values at once, if asked to', async () => {
  expect(verdicts(await check(1, { together: true }))).toEqual({ 'x,w': true });
  expect(verdicts(await check(1.1, { together: true }))).toEqual({ 'x,w': false });
});

test('draws the same random numbers on both sides of a difference', async () => {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [3]);
  const model = b.build({ y: b.mul(x, b.randomUniformLike(x)) });
  expect((await checkGradients(model, { x: tensor([1, 2, 3]) })).passed).toBe(true);
});

test('refuses a step of zero', () => expect(check(1, { step: 0 })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' }));
