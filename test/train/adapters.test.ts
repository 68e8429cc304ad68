/** Adapters in PEFT's layout, on packed and quantized weights, and as feeds. */
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  adam,
  adapterFeeds,
  addLora,
  applyAdapter,
  Executor,
  encodeAdapter,
  encodeModel,
  encodePeftAdapter,
  loadModel,
  loadStateDict,
  mergeLora,
  nextTokenLoss,
  savePeftAdapter,
} from '../../src/node.js';
import { decodeSafetensors, encodeSafetensors } from '../../src/train/formats/safetensors.js';
import { scratch } from '../cli/harness.js';
import { BACKENDS, classifier, coded, expectClose, noise, onOnnxRuntime, run, trainerOf } from './models.js';
import { fixture, ids, llama, logitsOf, results, tokens } from './pytorch/files.js';

const [CONFIG, WEIGHTS] = ['adapter_config.json', 'adapter_model.safetensors'];
const { at } = scratch();
const reload = (model) => loadModel(encodeModel(model));
const filesOf = (name) =>
  Object.fromEntries([CONFIG, WEIGHTS].map((file) => [file, readFileSync(fixture(`${name}/${file}`))]));
const configIn = (files) => JSON.parse(new TextDecoder().decode(files[CONFIG]));
const tensorsIn = (files) => Object.fromEntries(decodeSafetensors(files[WEIGHTS]).tensors);
const adaptersOf = (model) => [...model.parameters.keys()].filter((name) => name.endsWith('.lora_b'));
const newer = async () =>
  (await loadStateDict(await loadModel(fixture('newer.onnx')), fixture('newer.safetensors'))).model;
const TRAINING = {
  loss: nextTokenLoss({ target: 'input_ids' }),
  trainable: /lora/,
  optimizer: adam({ learningRate: 0.05 }),
};

/** As if it had been trained. */
const moved = (model) =>
  model.withParameters(new Map(adaptersOf(model).map((name, i) => [name, noise(model.parameters.get(name).dims, i)])));

describe("PEFT's layout", () => {
  test.each(['fp32', 'int4'])(
    'an adapter of PEFT gives its results on the %s export, also merged',
    async (precision) => {
      const adapted = await applyAdapter(await llama(precision), fixture('llama-lora'));
      expectClose(await logitsOf(adapted), results['llama-lora']);
      const merged = await mergeLora(await reload(adapted));
      expect(String(merged)).not.toMatch(/lora_[ab]/);
      expectClose(await logitsOf(merged), results['llama-lora']);
    },
  );

  test.each(['fp32', 'int4'])('it is written back as it came, from the %s export', async (precision) => {
    const adapted = await applyAdapter(await llama(precision), fixture(`llama-lora/${WEIGHTS}`));
    const written = encodePeftAdapter(await reload(adapted));
    expect(tensorsIn(written)).toEqual(tensorsIn(filesOf('llama-lora')));
    expect(configIn(written)).toMatchObject({
      ...{ peft_type: 'LORA', r: 2, lora_alpha: 8, lora_dropout: 0.25 },
      target_modules: ['self_attn.q_proj', 'self_attn.v_proj', 'mlp.down_proj'].map((name) => `model.layers.0.${name}`),
    });
  });

  test('convolutions, patterns of ranks and alphas, rsLoRA, a tied head and a saved module go both ways', async () => {
    const adapted = await applyAdapter(await newer(), filesOf('newer-lora'));
    expectClose((await run(adapted, { ids })).y, results['newer-lora']);
    await savePeftAdapter(adapted, at('new/folder'), { include: /^fc\./ });
    expectClose((await run(await applyAdapter(await newer(), at('new/folder')), { ids })).y, results['newer-lora']);
    expect(JSON.parse(readFileSync(at(`new/folder/${CONFIG}`), 'utf8')).modules_to_save).toEqual(['fc']);
  });

  test('an adapter on all of a packed weight is written as three', async () => {
    const adapted = moved(addLora(await llama('fp32'), { weights: /qkv_proj/, rank: 1 }));
    const files = encodePeftAdapter(adapted);
    expect(configIn(files).target_modules).toHaveLength(3);
    expectClose(await logitsOf(await applyAdapter(await llama('int4'), files)), await logitsOf(adapted));
  });

  test.each([
    [
      { use_dora: true, layer_replication: [[0, 1]] },
      /use_dora: true\s+layer_replication|layer_replication.*use_dora/s,
    ],
    [{ init_lora_weights: 'pissa' }, /init_lora_weights: "pissa"/],
    [{ peft_type: 'IA3' }, /peft_type: "IA3"/],
    [{ of_a_later_version: 2 }, /of_a_later_version/],
  ])('the variant %j is refused', async (changes, message) => {
    const files = filesOf('llama-lora');
    files[CONFIG] = new TextEncoder().encode(JSON.stringify({ ...configIn(files), ...changes }));
    await expect(applyAdapter(await llama('fp32'), files)).rejects.toMatchObject(coded('UNSUPPORTED_OP', message));
  });

  test("another model's adapter is refused with each difference", async () => {
    const files = filesOf('llama-lora');
    await expect(applyAdapter(classifier(), files)).rejects.toMatchObject(
      coded('CHECKPOINT_MISMATCH', /like "hidden".*no module .*down_proj.*no module .*q_proj.*no module .*v_proj/s),
    );
    const tensors = new Map(Object.entries(tensorsIn(files)));
    tensors.set('base_model.model.model.layers.0.self_attn.v_proj.lora_B.weight', noise([32, 2]));
    tensors.set('base_model.model.score.weight', noise([2, 32]));
    files[WEIGHTS] = encodeSafetensors({ tensors, metadata: {} });
    await expect(applyAdapter(await llama('fp32'), files)).rejects.toMatchObject(
      coded(
        'CHECKPOINT_MISMATCH',
        /v_proj" has a weight of \[32, 2\] there, and needs \[16, 2\].*no weight "score.weight"/s,
      ),
    );
  });

  test('a bias that PEFT trained beside an adapter goes to its layer', async () => {
    const files = encodePeftAdapter(addLora(classifier()));
    const tensors = new Map([
      ...Object.entries(tensorsIn(files)),
      ['base_model.model.head.base_layer.bias', noise([3])],
    ]);
    const adapted = await applyAdapter(classifier(), {
      ...files,
      [WEIGHTS]: encodeSafetensors({ tensors, metadata: {} }),
    });
    expect(adapted.parameters.get('head/bias')).toEqual(noise([3]));
  });

  test('rename bridges a prefix, both ways', async () => {
    const rename = (key) => `bert.${key}`;
    const adapted = moved(addLora(classifier()));
    const files = encodePeftAdapter(adapted, { rename });
    expect(configIn(files).target_modules).toEqual(['bert.hidden', 'bert.head']);
    expect((await applyAdapter(classifier(), files, { rename })).parameters).toEqual(adapted.parameters);
  });
});

describe('a packed qkv_proj', () => {
  test.each([
    [/q_proj|v_proj/, ['q_proj', 'v_proj']],
    [/attn\/[qkv]_proj/, ['q_proj', 'k_proj', 'v_proj']],
    [/qkv_proj/, ['qkv_proj']],
    [/attn/, ['qkv_proj', 'o_proj']],
    [['model.layers.0.attn.k_proj.MatMul.weight'], ['k_proj']],
  ])('%s adapts %j', async (weights, wanted) => {
    expect(adaptersOf(addLora(await llama('fp32'), { weights })).map((name) => name.split('.')[4])).toEqual(wanted);
  });

  test('training on the 4-bit export leaves the keys alone, and the adapter fits the float one', async () => {
    const trainer = await trainerOf(addLora(await llama('int4'), { weights: /q_proj|v_proj/ }), TRAINING);
    const { epochs } = await trainer.fit([tokens], { epochs: 3 });
    expect(epochs[2].loss).toBeLessThan(epochs[0].loss);
    const floats = await llama('fp32');
    const adapted = await applyAdapter(floats, encodeAdapter(await trainer.snapshot()));
    expectClose(await logitsOf(adapted), (await trainer.predict(tokens)).logits);
    const [before, after] = [floats, await mergeLora(adapted)].map(
      ({ parameters }) => parameters.get('model.layers.0.attn.qkv_proj.MatMul.weight').data,
    );
    const changed = new Set([...before.keys()].filter((i) => before[i] !== after[i]).map((i) => (i % 64) >> 4));
    expect([...changed].sort()).toEqual([0, 1, 3]);
  });
});

test("dropout acts on the adapter's input alone, and only in training, also once saved", async () => {
  const batch = { input: noise([64, 4]), label: { type: 'int32', data: new Int32Array(64), dims: [64] } };
  const plain = (await run(classifier(), { input: batch.input })).logits;
  const inTraining = async (model) =>
    (await (await trainerOf(await reload(model), { trainable: /lora/ })).step(batch, { outputs: ['logits'] })).outputs
      .logits;
  const fresh = addLora(classifier(), { weights: /head/, dropout: 0.5 });
  expectClose(await inTraining(fresh), plain);
  const without = moved(addLora(classifier(), { weights: /head/ }));
  expect((await run(moved(fresh), { input: batch.input })).logits).toEqual(await inTraining(without));
  expect(await inTraining(moved(fresh))).not.toEqual(await inTraining(without));
});

describe('swapping', () => {
  const roomy = async () => addLora(await llama('int4'), { weights: /[qkv]_proj|down_proj/, rank: 4, swappable: true });

  test.each(BACKENDS)('each run has the adapter that it is fed, on %s', async (backend) => {
    const model = await roomy();
    // PEFT's results are from float activations, and the 4-bit file allows rounded ones.
    const executor = await Executor.create(model, { backend, threads: 1, disable: ['rounded-activations'] });
    const other = moved(addLora(await llama('fp32'), { weights: /k_proj/, rank: 4, alpha: 1 }));
    for (const [source, wanted] of [
      [fixture('llama-lora'), results['llama-lora']],
      [encodeAdapter(other), await logitsOf(other)],
      [undefined, results.llama],
    ]) {
      const feeds = source && (await adapterFeeds(model, source));
      expectClose((await executor.run({ ...tokens, ...feeds })).logits, wanted);
    }
  });

  test('the weights that came with an adapter are swapped too, and the saved model runs with its own', async () => {
    const first = encodeAdapter(moved(addLora(await newer(), { rank: 3 })), { include: /^fc\./ });
    const model = await applyAdapter(await newer(), first, { swappable: true });
    const feeds = { ids, ...(await adapterFeeds(model, fixture('newer-lora'))) };
    expectClose((await run(model, feeds)).y, results['newer-lora']);
    expectClose((await run(await reload(model), feeds)).y, results['newer-lora']);
    expectClose((await (await onOnnxRuntime(model))({ ids })).y, (await run(model, { ids })).y);
  });

  test('an adapter that the model has no room for is refused', async () => {
    const narrow = addLora(await newer(), { weights: /conv|blocks/, rank: 2, swappable: true });
    await expect(adapterFeeds(narrow, fixture('newer-lora'))).rejects.toMatchObject(
      coded('CHECKPOINT_MISMATCH', /conv.weight" has rank 3 there, and 2 here.*no adapter here.*"fc.\w+" is fixed/s),
    );
    await expect(adapterFeeds(addLora(await newer()), fixture('newer-lora'))).rejects.toThrow(/swappable: true/);
  });
});
