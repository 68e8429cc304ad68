// Fine-tunes all-MiniLM-L6-v2 so that each question lies nearest to its own answer: one encoder, called twice.
// The pairs in questions.csv were written by a language model, to have something to run on. Bring your own.
//
//   node examples/contrastive.mjs [steps] [pairs.csv]
import { mkdir } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { adamw, contrastive, extendModel, GraphBuilder, loadModel, saveModel, Trainer } from 'onnxgrad';
import { readTable, Tokenizer } from 'onnxgrad/data';

const HUB = 'https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main';
const [steps = 30, file = fileURLToPath(new URL('questions.csv', import.meta.url))] = process.argv.slice(2);
const BATCH_SIZE = 8;
const TOKENS = 16;

const json = async (name) => (await fetch(`${HUB}/${name}`)).json();
const tokenizer = await Tokenizer.load({
  tokenizer: await json('tokenizer.json'),
  config: await json('tokenizer_config.json'),
});
const encoder = extendModel(await loadModel(`${HUB}/onnx/model.onnx`), (b, values) => {
  const mask = b.unsqueeze(b.cast(values.attention_mask, { to: 'float32' }), [2]);
  const sum = (x) => b.reduceSum(x, [1], { keepdims: false });
  return { embedding: b.div(sum(b.mul(values.last_hidden_state, mask)), sum(mask)) };
});

const b = new GraphBuilder();
const embed = (side) => {
  const [input_ids, attention_mask] = ['ids', 'mask'].map((part) =>
    b.input(`${side}_${part}`, 'int64', ['batch', TOKENS]),
  );
  return b.call(encoder, { input_ids, attention_mask, token_type_ids: b.mul(input_ids, 0) }).embedding;
};
const twins = b.build({ questions: embed('question'), answers: embed('answer') });
const trainer = await Trainer.create(twins, {
  loss: contrastive({ anchors: 'questions', positives: 'answers' }),
  optimizer: adamw({ learningRate: 2e-5 }),
});

const feedsFor = (pairs, side) => {
  const texts = pairs.map((pair) => tokenizer.encode(pair[side], { maxLength: TOKENS }));
  const { input_ids, attention_mask } = tokenizer.pad(texts, { length: TOKENS });
  return { [`${side}_ids`]: input_ids, [`${side}_mask`]: attention_mask };
};
const pairs = await (await readTable(file)).toArray();
for (let step = 0; step < Number(steps); step++) {
  const some = Array.from({ length: BATCH_SIZE }, (_, row) => pairs[(step * BATCH_SIZE + row) % pairs.length]);
  const { loss } = await trainer.step({ ...feedsFor(some, 'question'), ...feedsFor(some, 'answer') });
  console.log(`step ${step + 1}: loss ${loss}`);
}
// Without a scope, the weights have kept their names.
await mkdir('out', { recursive: true });
await saveModel(encoder.withParameters((await trainer.snapshot()).parameters), 'out/minilm-encoder.onnx');
