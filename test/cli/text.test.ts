import { mkdirSync, readFileSync } from 'node:fs';
import ort from 'onnxruntime-node';
import { expect, test, vi } from 'vitest';
import { encodeNpz } from '../../src/data/formats/npz.js';
import { Executor, GraphBuilder, layers, loadModel, tensor, withoutCache } from '../../src/node.js';
import { CONFIG, decoder, idsOf, TEMPLATE, tokenizerJson, WORDS } from '../data/fixtures.js';
import { onnxgrad, REFERENCE, reported, scratch } from './harness.js';

const { at, put, putModel } = scratch();
const lines = (rows: object[]) => rows.map((row) => JSON.stringify(row)).join('\n');

function publish(name: string, model, isEncoder: boolean, config: object) {
  mkdirSync(at(name));
  put(`${name}/tokenizer.json`, JSON.stringify(tokenizerJson(isEncoder)));
  put(`${name}/tokenizer_config.json`, JSON.stringify(config));
  return putModel(`${name}/model.onnx`, model);
}

function bert() {
  const b = new GraphBuilder({ seed: 1 });
  const [ids, mask, types] = ['input_ids', 'attention_mask', 'token_type_ids'].map((name) =>
    b.input(name, 'int64', ['batch', 'length']),
  );
  const embed = (name: string, x) => layers.embedding(b, name, x, { count: WORDS.length, size: 8 });
  return b.build({
    last_hidden_state: b.tanh(b.add(b.add(embed('words', ids), embed('types', types)), embed('mask', mask))),
  });
}

const encoder = publish('encoder', bert(), true, CONFIG);
const REVIEWS = Array.from({ length: 40 }, (_, i) => ({
  review: `${'very '.repeat(i % 3)}${i % 2 ? 'Good' : 'bad'} film`,
  stars: i % 2 ? 5 : 1,
}));
const reviews = put(
  'reviews.csv',
  ['review,stars', ...REVIEWS.map(({ review, stars }) => `${review},${stars}`)].join('\n'),
);
const out = at('out.onnx');
const QUICK = [
  '--new-head',
  '--head-learning-rate',
  '0.2',
  '--lr',
  '0.02',
  '-e',
  '6',
  '-b',
  '8',
  '-o',
  out,
  ...REFERENCE,
];

test('a new head learns a column of text, and the saved file has its tokenizer', async () => {
  const result = await reported('train', encoder, '-d', reviews, '--text', 'Review', ...QUICK);
  expect(result).toMatchObject({ classes: ['1', '5'], heldOut: { rows: 8, accuracy: 1 } });
  expect((await reported('predict', out, reviews, ...REFERENCE)).map(({ label }) => Number(label))).toEqual(
    REVIEWS.map(({ stars }) => stars),
  );

  // The first is padded beside the second, which is past the model's length.
  const texts = await onnxgrad('predict', out, '--json', ...REFERENCE, '--text', 'bad sky', 'good '.repeat(20));
  expect(texts.err).toBe('Cut 1 text to 8 tokens. The first is text 2.\n');
  const row = (values: number[]) => new ort.Tensor('int64', values.map(BigInt), [1, 4]);
  const { probabilities } = await (await ort.InferenceSession.create(out)).run({
    input_ids: row(idsOf('[CLS] bad sky [SEP]')),
    attention_mask: row([1, 1, 1, 1]),
    token_type_ids: row([0, 0, 0, 0]),
  });
  expect(Object.values(JSON.parse(texts.out)[0].probabilities)).toEqual(
    Array.from(probabilities.data, (p) => expect.closeTo(p, 5)),
  );
});

test('with --loss mse the head gives a number', async () => {
  await reported(
    'train',
    encoder,
    '-d',
    put('r.jsonl', lines(REVIEWS)),
    '--text',
    'review',
    '--loss',
    'mse',
    ...QUICK,
    '-e',
    '25',
  );
  const values = await reported('predict', out, ...REFERENCE, '--text', 'very good film', 'very bad film');
  expect(values).toEqual([{ value: expect.closeTo(5, 0) }, { value: expect.closeTo(1, 0) }]);
});

test.each([
  [[encoder, '-d', reviews, '--new-head'], /Name the column of text .* with --text/],
  [[encoder, '-d', reviews, '--text', 'review'], /no list of classes.*--new-head/],
  [[encoder, '-d', reviews, '--text', 'review', '--max-length', '9'], /past the 8 tokens/],
  [[putModel('lonely.onnx', bert()), '-d', reviews, '--text', 'review'], /no tokenizer.json beside.*--tokenizer/],
  [[encoder, '-d', put('broken.jsonl', `${lines(REVIEWS)}\n{"review": `), '--text', 'review'], /line 41 is no JSON/],
])('what is missing is named (%#)', async (args, message) => {
  expect((await onnxgrad('train', ...args, '-o', out)).err).toMatch(message);
});

const language = publish('language', decoder(), false, { ...CONFIG, model_max_length: 16 });
put('language/chat_template.jinja', TEMPLATE);
put('language/genai_config.json', '{"model":{"decoder":{"filename":"model.onnx"}}}');
const chat = (question: string, reply: string) => ({
  messages: [
    { role: 'user', content: question },
    { role: 'assistant', content: reply },
  ],
});
const chats = put('chats.jsonl', lines([chat('sky is', 'very blue'), chat('grass', 'green')]));
const tuned = at('tuned/chat.onnx');

test('a language model learns the replies of chats, and is saved as it was published', async () => {
  const args = [
    '-d',
    chats,
    '--lora',
    '8',
    '--trainable',
    'lm_head',
    '--lr',
    '0.03',
    '-e',
    '100',
    '-o',
    tuned,
    '--json',
    ...REFERENCE,
  ];
  const result = await onnxgrad('train', language, ...args);
  expect(result.err).toContain('14 tokens, of which 5 are learnt');
  const { epochs, trainable } = JSON.parse(result.out);
  expect(epochs.at(-1).loss).toBeLessThan(0.05);
  expect(trainable.filter((name) => name.endsWith('lora_a')).sort()).toEqual(
    ['key', 'query', 'value'].map((name) => `${name}/weight.lora_a`),
  );
  const saved = await loadModel(tuned);
  expect([saved.inputs, saved.outputs]).toEqual([decoder().inputs, decoder().outputs]);
  expect(readFileSync(at('tuned/chat_template.jinja'), 'utf8')).toBe(TEMPLATE);
  expect(JSON.parse(readFileSync(at('tuned/genai_config.json'), 'utf8')).model.decoder.filename).toBe('chat.onnx');
});

const said = async (model: string, ...args: string[]) =>
  (await reported('predict', model, ...args, ...REFERENCE)).map(({ text }) => text.trim());

test('predict gives the replies that were learnt, through a stream', async () => {
  const stream = vi.spyOn(Executor.prototype, 'stream');
  expect(await said(tuned, '--text', 'sky is', 'grass')).toEqual(['very blue', 'green']);
  expect(stream).toHaveBeenCalledTimes(2);
  stream.mockRestore();
  expect(await onnxgrad('predict', tuned, put('prompts.csv', 'id,prompt\n1,sky is\n2,grass'), ...REFERENCE)).toEqual({
    code: 0,
    out: 'very blue\n\ngreen\n',
    err: '',
  });
  expect(await said(tuned, '--no-chat', '--text', '<user> sky is <end> <assistant> very')).toEqual(['blue']);
});

test('predict goes on alike with a cache and without one', async () => {
  const bare = putModel(
    'tuned/bare.onnx',
    withoutCache(await loadModel(tuned)).withMetadata(Object.fromEntries((await loadModel(tuned)).metadata)),
  );
  expect(await said(bare, '--text', 'sky is')).toEqual(['very blue']);
});

test('predict says where a text is stopped, and which prompt is too long', async () => {
  const predict = (...args: string[]) => onnxgrad('predict', tuned, ...args, ...REFERENCE);
  expect(await predict('--text', 'sky is', '--max-tokens', '1')).toMatchObject({
    out: 'very\n',
    err: expect.stringContaining('Stopped text 1 after 1 token'),
  });
  expect((await predict('--text', 'grass', 'very '.repeat(20))).err).toMatch(/text 2 has 23 tokens.*16/);
  expect((await predict('--no-chat', '--text', '')).err).toContain('text 1 is empty');
  expect((await onnxgrad('predict', encoder, '--text', 'sky', '--chat')).err).toContain('for language models');
});

test.each([
  ['a.txt', 'sky is blue\n'.repeat(6), '19 tokens, of which 17'],
  ['a.csv', 'text\nsky is blue\ngrass', '6 tokens, of which 4'],
  ['a.jsonl', lines([{ prompt: 'sky is', completion: ' blue' }]), '4 tokens, of which 2'],
])('a language model reads %s', async (name, content, counts) => {
  const result = await onnxgrad(
    'train',
    language,
    '-d',
    put(name, content),
    '-e',
    '1',
    '-o',
    at('tuned/other.onnx'),
    ...REFERENCE,
  );
  expect(result).toMatchObject({ code: 0, err: expect.stringContaining(counts) });
});

test.each([
  [{ messages: 'hello' }, /line 2: A chat is a list of messages/],
  [{ messages: [{ role: 'user', content: 'sky' }] }, /line 2 has no reply/],
  [chat('very '.repeat(20), 'blue'), /line 2 has its reply past the first 16 tokens/],
])('a bad chat is refused with its line (%#)', async (row, message) => {
  const file = put('bad.jsonl', lines([chat('sky', 'blue'), row]));
  expect(await onnxgrad('train', language, '-d', file, '-o', at('tuned/bad.onnx'))).toMatchObject({
    code: 3,
    err: expect.stringMatching(message),
  });
});

test('labels that are the ids are shifted for a model with a cache, and get a warning for another', async () => {
  const ids = tensor([idsOf('sky is blue')], 'int64');
  const file = async (name: string, labels?) =>
    put(name, await encodeNpz(new Map([['input_ids', ids], ...(labels ? [['labels', labels]] : [])])));
  const train = async (model: string, data: string, ...flags: string[]) =>
    onnxgrad('train', model, '-d', data, 'attention_mask=1', '-o', out, '--json', ...REFERENCE, ...flags);
  const lossOf = async (...args: [string, string, ...string[]]) =>
    JSON.parse((await train(...args)).out).epochs[0].loss;
  const same = await file('same.npz', ids);
  const bare = putModel('bare.onnx', withoutCache(decoder()));
  const wanted = await lossOf(
    bare,
    await file('shifted.npz', tensor([[...idsOf('is blue'), -100]])),
    '--ignore-label',
    '-100',
  );
  expect(await lossOf(language, same)).toBeCloseTo(wanted, 5);
  expect(await lossOf(language, await file('ids.npz'))).toBeCloseTo(wanted, 5);
  expect(await lossOf(bare, same, '--loss', 'next-token')).toBeCloseTo(wanted, 5);
  expect((await train(bare, same)).err).toMatch(/learns to copy.*--loss next-token/);
});
