/** Weights to and from PyTorch. `pytorch/write.py` wrote the files, and what PyTorch computes from them. */
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { encodeModel, encodeStateDict, GraphBuilder, layers, loadModel, loadStateDict } from '../../src/node.js';
import { decodeSafetensors, encodeSafetensors } from '../../src/train/formats/safetensors.js';
import { classifier, coded, expectClose, noise, run } from './models.js';
import { fixture, ids, llama, logitsOf, results } from './pytorch/files.js';

const tensorsIn = (bytes) => Object.fromEntries(decodeSafetensors(bytes).tensors);
const stored = (name) => tensorsIn(readFileSync(fixture(`${name}.safetensors`)));
const fileOf = (tensors) => encodeSafetensors({ tensors: new Map(Object.entries(tensors)), metadata: {} });

function built() {
  const b = new GraphBuilder();
  const embedded = layers.embedding(b, 'embed', b.input('ids', 'int64', ['batch', 3]), { count: 7, size: 4 });
  const normalized = layers.batchNorm(b, 'norm', layers.conv(b, 'conv', embedded, { channels: 3, kernel: 1 }));
  const { sequence } = layers.lstm(b, 'lstm', normalized, { units: 2, bidirectional: true });
  const y = b.scope('block', () => layers.dense(b, 'fc', layers.layerNorm(b, 'norm', sequence), { units: 4 }));
  return b.build({ y });
}

describe.each([
  ['older', () => loadModel(fixture('older.onnx'))],
  ['newer', () => loadModel(fixture('newer.onnx'))],
  ['layers', async () => built()],
])('%s', (name, make) => {
  test('it computes what PyTorch does, and gives the same state dict back, also once saved', async () => {
    const { model, missing, unexpected } = await loadStateDict(await make(), fixture(`${name}.safetensors`));
    expect({ missing, unexpected }).toEqual({ missing: [], unexpected: [] });
    expectClose((await run(model, { ids })).y, results[name]);
    const { 'norm.num_batches_tracked': _, ...floats } = stored(name);
    expect(tensorsIn(encodeStateDict(model))).toEqual(floats);
    expect(tensorsIn(encodeStateDict(await loadModel(encodeModel(model))))).toEqual(floats);
  });

  test('it loads into a call of the model, under its scope', async () => {
    const b = new GraphBuilder();
    const outer = b.build(b.call(await make(), { ids: b.input('ids', 'int64', [2, 3]) }, { scope: 'part' }));
    const rename = (key) => key.replace(/^part\./, '');
    const { model } = await loadStateDict(outer, fixture(`${name}.safetensors`), { rename });
    expectClose((await run(model, { ids })).y, results[name]);
  });
});

test("onnxruntime-genai's packed and tied weights go both ways", async () => {
  const exported = await llama('fp32');
  const weights = stored('llama');
  expect(tensorsIn(encodeStateDict(exported))).toEqual({
    ...weights,
    'lm_head.weight': weights['model.embed_tokens.weight'],
  });
  const blank = exported.withParameters(new Map(Array.from(exported.parameters, ([name, x]) => [name, noise(x.dims)])));
  expectClose(await logitsOf((await loadStateDict(blank, fixture('llama.safetensors'))).model), results.llama);
});

test('a weight that was dequantized has the key that it had as floats', () => {
  const b = new GraphBuilder();
  const y = b.gather(b.parameter('embed.weight_quantized', noise([3, 2])), b.input('ids', 'int64', [1]));
  expect(Object.keys(tensorsIn(encodeStateDict(b.build({ y }))))).toEqual(['embed.weight']);
});

test('bfloat16 is converted', async () => {
  const ones = { type: 'bfloat16', dims: [3], size: 3, data: Uint16Array.of(0x3f80, 0xc000, 0x3f00) };
  const { model } = await loadStateDict(classifier(), fileOf({ 'head.bias': ones }), { strict: false });
  expect([...model.parameters.get('head/bias').data]).toEqual([1, -2, 0.5]);
});

test('what does not match is an error, or with strict: false a list', async () => {
  const { 'head.bias': bias, ...others } = tensorsIn(encodeStateDict(classifier({ seed: 1 })));
  const file = fileOf({ ...others, 'pooler.bias': bias });
  await expect(loadStateDict(classifier(), file)).rejects.toMatchObject(
    coded('CHECKPOINT_MISMATCH', /Missing from the file:\s+"head.bias"\s+Not in the model:\s+"pooler.bias"/),
  );
  const { model, ...lists } = await loadStateDict(classifier(), file, { strict: false });
  expect(lists).toEqual({ missing: ['head.bias'], unexpected: ['pooler.bias'] });
  expect(model.parameters.get('head/bias')).toEqual(classifier().parameters.get('head/bias'));
  expect(model.parameters.get('head/weight')).toEqual(classifier({ seed: 1 }).parameters.get('head/weight'));
});

test("another model's shapes, or no key at all that fits, are an error even so", async () => {
  await expect(
    loadStateDict(classifier(), encodeStateDict(classifier({ units: 5 })), { strict: false }),
  ).rejects.toMatchObject(
    coded(
      'CHECKPOINT_MISMATCH',
      /"hidden.weight" is float32\[5, 4\] there, and \[8, 4\] here.*hidden.bias.*head.weight/s,
    ),
  );
  await expect(loadStateDict(classifier(), fixture('llama.safetensors'), { strict: false })).rejects.toMatchObject(
    coded('CHECKPOINT_MISMATCH', /embed_tokens/),
  );
});

test('a convolution with a BatchNorm folded in does not take the plain weight', async () => {
  const b = new GraphBuilder();
  const weights = [b.parameter('conv.weight', noise([1, 1, 1])), b.parameter('conv.weight_bias', noise([1]))];
  const model = b.build({ y: b.conv(b.input('x', 'float32', [1, 1, 1]), ...weights) });
  await expect(
    loadStateDict(model, fileOf({ 'conv.weight': noise([1, 1, 1]) }), { strict: false }),
  ).rejects.toMatchObject(coded('CHECKPOINT_MISMATCH', /folded BatchNorms/));
});
