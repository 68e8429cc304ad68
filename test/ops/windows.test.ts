/** What records cannot say of the convolution, pool, loss, norm and image ops: refusals, kinks and older forms. */
import { describe, expect, test } from 'vitest';
import { differentiate, tensor } from '../../src/node.js';
import { findOp } from '../../src/ops/core/registry.js';
import { appendFileNode } from '../../src/ops/core/upgrade.js';
import { expectClose, instantiate, run } from './harness.js';
import { floats } from './record.js';

async function compute(inputs, build) {
  const { model, feeds } = instantiate({ inputs, build });
  return (await run(model, feeds)).y0;
}

/** The result, and the gradient of its sum. */
async function withSlope(x, build) {
  const { model, feeds } = instantiate({
    inputs: [x],
    build(b, input) {
      const y = build(b, input);
      return [b.reduceSum(y, { keepdims: false }), y];
    },
  });
  const results = await run(differentiate(model, { of: ['y0'], wrt: ['x0'] }), feeds, { outputs: ['y1', 'x0.grad'] });
  return { y: results.y1, slope: results['x0.grad'] };
}

const row = (...values) => tensor([[values]]);
const [image, filter] = [floats([1, 2, 4, 4]), floats([2, 2, 3, 3])];
const HUGE = 2 ** 29;

test.each([
  ['a stride of zero', 'INVALID_ATTRIBUTE', (b, x, w) => b.conv(x, w, { strides: [0, 1] })],
  ['a negative dilation', 'INVALID_ATTRIBUTE', (b, x, w) => b.convTranspose(x, w, { dilations: [1, -1] })],
  ['too few pads', 'INVALID_ATTRIBUTE', (b, x, w) => b.conv(x, w, { pads: [1, 1] })],
  ['no groups', 'INVALID_ATTRIBUTE', (b, x, w) => b.conv(x, w, { group: 0 })],
  ['groups that do not fit', 'SHAPE_MISMATCH', (b, x, w) => b.conv(x, w, { group: 2 })],
  ['a kernel that does not fit', 'SHAPE_MISMATCH', (b, x, w) => b.conv(x, w, { dilations: [2, 2] })],
  ['huge pads', 'LIMIT_EXCEEDED', (b, x, w) => b.conv(x, w, { pads: [HUGE, HUGE, HUGE, HUGE] })],
  ['huge strides', 'LIMIT_EXCEEDED', (b, x, w) => b.convTranspose(x, w, { strides: [HUGE, HUGE] })],
  ['a huge window', 'LIMIT_EXCEEDED', (b, x) => b.maxPool(x, { kernelShape: [HUGE, 1], pads: [HUGE, 0, 0, 0] })],
  ['an empty window', 'INVALID_ATTRIBUTE', (b, x) => b.averagePool(x, { kernelShape: [0, 1] })],
  ['a huge reflection', 'LIMIT_EXCEEDED', (b, x) => b.pad(x, [HUGE, HUGE], undefined, [3], { mode: 'reflect' })],
  ['taking off more than there is', 'SHAPE_MISMATCH', (b, x) => b.pad(x, [-3, -2], undefined, [3])],
  ['a scale of zero', 'SHAPE_MISMATCH', (b, x) => b.resize(x, undefined, [1, 1, 0, 1])],
  ['huge scales', 'LIMIT_EXCEEDED', (b, x) => b.resize(x, undefined, [1, 1, 1e6, 1e6])],
  [
    'a huge grid',
    'LIMIT_EXCEEDED',
    (b) =>
      b.affineGrid(
        [
          [
            [1, 0, 0],
            [0, 1, 0],
          ],
        ],
        [1, 1, HUGE, HUGE],
      ),
  ],
  ['a huge region', 'LIMIT_EXCEEDED', (b, x) => b.roiAlign(x, [[0, 0, HUGE, HUGE]], [0])],
  ['a region of no image', 'INDEX_OUT_OF_RANGE', (b, x) => b.roiAlign(x, [[0, 0, 1, 1]], [1])],
  ['a ratio of 1', 'INVALID_ARGUMENT', (b, x) => b.dropout(x, 1, true)],
])('refuses %s', async (_, code, build) => {
  await expect(compute([image, filter], build)).rejects.toMatchObject({ code });
});

test.each([3, -1])('a label of %i is none of three classes', async (label) => {
  for (const loss of ['softmaxCrossEntropyLoss', 'negativeLogLikelihoodLoss']) {
    const result = compute([floats([1, 3]), tensor([label], 'int64')], (b, ...inputs) => b[loss](...inputs));
    await expect(result).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
  }
});

describe('gradients', () => {
  test.each([
    ['MaxPool', (b, x) => b.maxPool(x, { kernelShape: [3] })],
    ['GlobalMaxPool', (b, x) => b.globalMaxPool(x)],
  ])('of %s go to the first maximum', async (_, build) => {
    expectClose((await withSlope(row(1, 2, 2), build)).slope, row(0, 1, 0));
  });

  test('of a cross-entropy are finite at a masked class, and zero in an ignored row', async () => {
    const scores = tensor([
      [0, -Infinity, 0],
      [-Infinity, -Infinity, -Infinity],
    ]);
    const { y, slope } = await withSlope(scores, (b, x) => b.softmaxCrossEntropyLoss(x, [0, -1], { ignoreIndex: -1 }));
    expectClose(y, tensor(Math.LN2));
    expectClose(
      slope,
      tensor([
        [-0.5, 0, 0.5],
        [0, 0, 0],
      ]),
    );
  });

  test('of Dropout use the mask that was drawn', async () => {
    const { y, slope } = await withSlope(tensor(new Array(2000).fill(1)), (b, x) => b.dropout(x, 0.75, true));
    expect(new Set(y.data)).toEqual(new Set([0, 4]));
    expect(Math.abs(y.data.filter(Boolean).length - 500)).toBeLessThan(80);
    expectClose(slope, y);
  });
});

test('float16 statistics do not overflow', async () => {
  const x = tensor([[[-1000, 1000]]], 'float16');
  const want = tensor([[[-1, 1]]], 'float16');
  expectClose(await compute([x], (b, x) => b.instanceNormalization(x, [1], [0])), want);
  expectClose(await compute([x], (b, x) => b.batchNormalization(x, [1], [0], [0], [1], { trainingMode: true })), want);
});

const pair = tensor([
  [
    [1, 3],
    [10, 30],
  ],
]);

test.each([
  ['Pad', 1, [tensor([1, 2])], { paddings: [1, 0], value: 7 }, [7, 1, 2]],
  ['Upsample', 1, [tensor([[[[0, 2]]]])], { height_scale: 1, width_scale: 2, mode: 'bilinear' }, [[[[0, 1, 2, 2]]]]],
  ['Upsample', 7, [tensor([1, 2])], { scales: [1.5] }, [1, 1, 2]],
  [
    'Resize',
    10,
    [tensor([[1, 2, 3, 4]]), tensor([2, 0.6])],
    {},
    [
      [1, 3],
      [1, 3],
    ],
  ],
  ['GridSample', 16, [tensor([[[[0, 2]]]]), tensor([[[[0, 0]]]])], { mode: 'bilinear' }, [[[[1]]]]],
  ['Dropout', 6, [tensor([1, 2])], { is_test: 1, ratio: 0.5 }, [1, 2]],
  [
    'GroupNormalization',
    18,
    [tensor([[[1], [3]]]), tensor([2]), tensor([5])],
    { num_groups: 1, epsilon: 0 },
    [[[3], [7]]],
  ],
  [
    'BatchNormalization',
    7,
    [
      pair,
      ...[
        [
          [1, 2],
          [3, 4],
        ],
        [
          [0, 0],
          [0, 0],
        ],
        [
          [0, 1],
          [2, 3],
        ],
        [
          [1, 1],
          [1, 1],
        ],
      ].map((values) => tensor(values)),
    ],
    { spatial: 0, epsilon: 0 },
    [
      [
        [1, 4],
        [24, 108],
      ],
    ],
  ],
])('reads %s of opset %i', async (type, opset, data, attributes, expected) => {
  const y = await compute(data, (b, ...inputs) =>
    appendFileNode(b, findOp('', type, opset), { name: 'node', opset, inputs, attributes, outputCount: 1 }),
  );
  expectClose(y, tensor(expected));
});
