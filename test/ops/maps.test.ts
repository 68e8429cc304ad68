import { describe, expect, test } from 'vitest';
import { encodeModel, loadModel, tensor } from '../../src/node.js';
import { bytesOfText } from '../../src/onnx/codec.js';
import { writeType } from '../../src/onnx/types.js';
import { file, node, port, saved } from '../onnx/files.js';
import { run } from './harness.js';

const opsets = { '': 18, 'ai.onnx.ml': 1 };
const strings = (...list) => ({ type: 8, strings: list.map(bytesOfText) });
const map = (key, value) => ({ kind: 'map', key, value });
const fromMap = (op, key, value, attributes) =>
  loadModel(
    file([node(`ai.onnx.ml.${op}`, 'x', 'y', attributes)], {
      opsets,
      input: [{ name: 'x', type: writeType(map(key, value)) }],
      output: [{ name: 'y' }],
    }),
  );

const zipped = (key, attributes) =>
  loadModel(
    file([node('Neg', 'x', 'scores'), node('ai.onnx.ml.ZipMap', 'scores', 'y', attributes)], {
      opsets,
      input: [port('x', ['rows', 2])],
      output: [{ name: 'y', type: writeType({ kind: 'sequence', element: map(key, 'float32') }) }],
    }),
  );

describe.each(['reference', 'wasm', 'native'])('on %s', (backend) => {
  test('ZipMap gives a map for each row, also once the model is rewritten', async () => {
    const model = await zipped('string', { classlabels_strings: strings('no', '__proto__') });
    const rewritten = await loadModel(encodeModel(model.extract({ outputs: ['y'] })));
    const x = tensor([
      [1, 2],
      [3, 4],
    ]);
    const y = [
      [-1, -2],
      [-3, -4],
    ].map(
      ([first, second]) =>
        new Map([
          ['no', first],
          ['__proto__', second],
        ]),
    );
    for (const one of [model, rewritten]) expect(await run(one, { x }, { backend })).toEqual({ y });
    expect(saved(rewritten).graph.output[0].type.sequenceType.elemType.mapType.keyType).toBe(8);
  });

  test('integer labels are bigints', async () => {
    const { y } = await run(
      await zipped('int64', { classlabels_int64s: [7, 3] }),
      { x: tensor([[1, 2]]) },
      { backend },
    );
    expect(y).toEqual([
      new Map([
        [7n, -1],
        [3n, -2],
      ]),
    ]);
  });

  test('DictVectorizer looks up its vocabulary', async () => {
    const model = await fromMap('DictVectorizer', 'string', 'float64', { string_vocabulary: strings('a', 'b', 'c') });
    const x = new Map([
      ['c', 0.1],
      ['other', 9],
      ['a', 2],
    ]);
    expect((await run(model, { x }, { backend })).y).toEqual(tensor([[2, 0, 0.1]], 'float64'));
    expect((await run(model, { x: new Map() }, { backend })).y).toEqual(tensor([[0, 0, 0]], 'float64'));
  });

  test('CastMap orders by key, or places by key', async () => {
    const x = new Map([
      [10n, '1.5'],
      [2n, '-3'],
    ]);
    const dense = await fromMap('CastMap', 'int64', 'string', {});
    expect((await run(dense, { x }, { backend })).y).toEqual(tensor([[-3, 1.5]]));
    const sparse = await fromMap('CastMap', 'int64', 'string', { cast_to: 'TO_INT64', map_form: 'SPARSE', max_map: 4 });
    expect((await run(sparse, { x }, { backend })).y).toEqual(tensor([[0n, 0n, -3n, 0n]]));
  });
});

test('a map with other keys is refused', async () => {
  const model = await fromMap('CastMap', 'int64', 'float32', {});
  expect(model.inputs).toEqual([{ name: 'x', type: 'map', shape: null }]);
  await expect(run(model, { x: new Map([[1, 2]]) })).rejects.toMatchObject({
    code: 'INVALID_FEED',
    message: expect.stringMatching(/map<int64, float32>/),
  });
});
