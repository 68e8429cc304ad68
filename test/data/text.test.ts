import { expect, test } from 'vitest';
import { Tokenizer } from '../../src/data/node.js';
import { Executor, nextTokenLoss, Tensor, Trainer, tensor, withoutCache } from '../../src/node.js';
import { scratch } from '../cli/harness.js';
import { CONFIG, decoder, idsOf, TEMPLATE, tokenizerJson } from './fixtures.js';

const { folder, put } = scratch();
const chatty = await Tokenizer.load({
  tokenizer: tokenizerJson(false),
  config: { ...CONFIG, chat_template: TEMPLATE },
});
const turns = (...texts: string[]) => texts.map((content, i) => ({ role: i % 2 ? 'assistant' : 'user', content }));

test('a long text is cut, and keeps its special tokens', async () => {
  put('tokenizer.json', JSON.stringify(tokenizerJson(true)));
  const tokenizer = await Tokenizer.load(folder);
  expect(tokenizer.encode('Very good film').ids).toEqual(idsOf('[CLS] very good film [SEP]'));
  expect(tokenizer.encode('Very good film', { maxLength: 4 }).ids).toEqual(idsOf('[CLS] very good [SEP]'));
  expect(tokenizer.decode(idsOf('[CLS] very good [SEP]'))).toBe('very good');
  expect(() => tokenizer.encodeChat(turns('sky'))).toThrow(/no chat template/);
});

test("only the assistant's turns are labelled, and a prompt opens the reply", () => {
  const { ids, labels } = chatty.encodeChat(turns('sky', 'blue', 'grass', 'green'));
  expect(ids).toEqual(idsOf('<user> sky <end> <assistant> blue <end> <user> grass <end> <assistant> green <end>'));
  expect(labels).toEqual(idsOf('_ _ _ _ blue <end> _ _ _ _ green <end>').map((id) => (id < 0 ? -100 : id)));
  expect(chatty.encodeChat(turns('sky')).ids).toEqual(ids.slice(0, 4));
  expect(() => chatty.encodeChat([{ role: 'user' }])).toThrow(/list of messages/);
});

test('the loss is that of the model with an empty cache, over the next tokens that count', async () => {
  const model = decoder();
  const chats = [turns('sky is', 'very blue'), turns('grass', 'green')].map((chat) => chatty.encodeChat(chat));
  using executor = await Executor.create(model, { backend: 'reference' });
  const surprises = { labels: [], ids: [] };
  for (const chat of chats) {
    const empty = new Tensor('float32', [], [1, 1, 0, 16]);
    const { logits } = await executor.run({
      input_ids: tensor([chat.ids], 'int64'),
      attention_mask: tensor([chat.ids.map(() => 1)], 'int64'),
      position_ids: tensor([chat.ids.map((_, i) => i)], 'int64'),
      'past_key_values.0.key': empty,
      'past_key_values.0.value': empty,
    });
    for (const [i, row] of logits.toArray()[0].slice(0, -1).entries()) {
      const surprise = Math.log(row.reduce((sum, x) => sum + Math.exp(x), 0)) - row[chat.ids[i + 1]];
      surprises.ids.push(surprise);
      if (chat.labels[i + 1] >= 0) surprises.labels.push(surprise);
    }
  }
  const mean = (list: number[]) => list.reduce((a, b) => a + b) / list.length;
  const bare = withoutCache(model);
  expect([...bare.inputs, ...bare.outputs].map(({ name }) => name)).toEqual(['input_ids', 'attention_mask', 'logits']);

  using trainer = await Trainer.create(bare, { loss: nextTokenLoss(), backend: 'reference' });
  expect((await trainer.evaluate(chats.map((chat) => chatty.pad([chat])))).loss).toBeCloseTo(mean(surprises.labels), 5);
  expect((await trainer.step(chatty.pad(chats))).loss).toBeCloseTo(mean(surprises.labels), 5);
  expect(model.withParameters((await trainer.snapshot()).parameters).inputs).toEqual(model.inputs);

  using all = await Trainer.create(bare, { loss: nextTokenLoss({ target: 'input_ids' }), backend: 'reference' });
  expect((await all.step(chatty.pad(chats.map(({ ids }) => ({ ids }))))).loss).toBeCloseTo(mean(surprises.ids), 5);
});
