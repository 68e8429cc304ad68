/** Pictures, a tokenizer and a language model, each as small as can be. */
import sharp from 'sharp';
import { GraphBuilder, layers } from '../../src/node.js';

export const plain = (background: string | object, width = 12, height = 8, channels: 3 | 4 = 3) =>
  sharp({ create: { width, height, channels, background } });

export const WORDS = [
  ...['[PAD]', '[UNK]', '[CLS]', '[SEP]', '<user>', '<assistant>', '<end>'],
  ...['good', 'bad', 'very', 'film', 'sky', 'grass', 'is', 'blue', 'green'],
];
export const idsOf = (text: string) => text.split(' ').map((word) => WORDS.indexOf(word));
export const TEMPLATE =
  '{% for m in messages %}<{{ m.role }}> {{ m.content }} {{ eos_token }} {% endfor %}{% if add_generation_prompt %}<assistant> {% endif %}';
export const CONFIG = { pad_token: '[PAD]', eos_token: { content: '<end>' }, model_max_length: 8 };

/** With `isEncoder`, texts stand between [CLS] and [SEP]. */
export const tokenizerJson = (isEncoder: boolean) => ({
  added_tokens: WORDS.slice(0, 7).map((content, id) => ({ id, content, special: true })),
  normalizer: { type: 'Lowercase' },
  pre_tokenizer: { type: 'WhitespaceSplit' },
  post_processor: isEncoder ? { type: 'BertProcessing', cls: ['[CLS]', 2], sep: ['[SEP]', 3] } : null,
  decoder: null,
  model: {
    type: 'WordPiece',
    unk_token: '[UNK]',
    continuing_subword_prefix: '##',
    vocab: Object.fromEntries(WORDS.map((word, id) => [word, id])),
  },
});

/** One head of attention with a cache and learnt positions, and the ports of Optimum's decoders. */
export function decoder(size = 16) {
  const b = new GraphBuilder({ seed: 2 });
  const ids = b.input('input_ids', 'int64', ['batch', 'sequence']);
  const mask = b.input('attention_mask', 'int64', ['batch', 'total']);
  const positions = b.input('position_ids', 'int64', ['batch', 'sequence']);
  const x = b.add(
    layers.embedding(b, 'tokens', ids, { count: WORDS.length, size }),
    layers.embedding(b, 'positions', positions, { count: 64, size }),
  );
  const head = (name: string) => b.unsqueeze(layers.dense(b, name, x, { units: size }), [1]);
  const cached = (name: string) =>
    b.concat([b.input(`past_key_values.0.${name}`, 'float32', ['batch', 1, 'past', size]), head(name)], { axis: 2 });
  const keys = cached('key');
  const values = cached('value');
  const places = b.unsqueeze(b.cumSum(mask, 1), [1, 2]);
  const visible = b.lessOrEqual(places, b.unsqueeze(b.add(positions, 1), [1, 3]));
  const isToken = b.cast(b.unsqueeze(mask, [1, 2]), { to: 'bool' });
  const scores = b.matMul(head('query'), b.transpose(keys, { perm: [0, 1, 3, 2] }));
  const seen = b.squeeze(b.matMul(b.softmax(b.where(b.and(visible, isToken), scores, -1e9)), values), [1]);
  const logits = layers.dense(b, 'lm_head', b.add(x, seen), { units: WORDS.length });
  return b.build({ logits, 'present.0.key': keys, 'present.0.value': values });
}
