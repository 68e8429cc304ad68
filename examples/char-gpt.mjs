// Builds a small GPT over characters, trains it on a text, saves it, and samples from it.
//
//   node examples/char-gpt.mjs book.txt [--steps 2000] [--threads 1]
import { mkdir, readFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';
import {
  adamw,
  cosineDecay,
  crossEntropy,
  Executor,
  GraphBuilder,
  layers,
  saveModel,
  Tensor,
  Trainer,
  warmUp,
} from 'onnxgrad';

const [CONTEXT, WIDTH, HEADS, BLOCKS, BATCH_SIZE] = [64, 64, 4, 3, 16];
const [REPORTS, HELD_OUT_SHARE, HELD_OUT_BATCHES] = [5, 0.1, 20];
const [SAMPLE_LENGTH, TEMPERATURE] = [400, 0.7];

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { steps: { type: 'string', default: '2000' }, threads: { type: 'string' } },
});
if (positionals.length !== 1) throw new Error('Give the path of a text file.');
const [steps, threads] = [Number(options.steps), options.threads && Number(options.threads)];

const text = [...(await readFile(positionals[0], 'utf8'))];
const alphabet = [...new Set(text)].sort();
const ids = Int32Array.from(text, (letter) => alphabet.indexOf(letter));
const split = Math.floor(ids.length * (1 - HELD_OUT_SHARE));

/** Windows of the text, each with the same window one character later as its labels. They start a prime stride apart. */
function* windows(source, count, first = 0) {
  const STRIDE = 104_729;
  for (let batch = first; batch < first + count; batch++) {
    const start = (row) => ((batch * BATCH_SIZE + row) * STRIDE) % (source.length - CONTEXT);
    const shifted = (by) =>
      new Tensor(
        'int32',
        new Int32Array(BATCH_SIZE * CONTEXT).map((_, i) => source[start(Math.floor(i / CONTEXT)) + (i % CONTEXT) + by]),
        [BATCH_SIZE, CONTEXT],
      );
    yield { ids: shifted(0), label: shifted(1) };
  }
}

const b = new GraphBuilder();
const SMALL = { init: 'normal', scale: 0.05 };
const input = b.input('ids', 'int32', ['batch', CONTEXT]);
let x = b.add(
  layers.embedding(b, 'letters', input, { count: alphabet.length, size: WIDTH, ...SMALL }),
  b.parameter('positions', { dims: [CONTEXT, WIDTH], ...SMALL }),
);
for (let block = 0; block < BLOCKS; block++) {
  b.scope(`block${block}`, () => {
    x = b.add(x, layers.attention(b, 'attention', layers.layerNorm(b, 'norm1', x), { heads: HEADS, causal: true }));
    const wide = b.gelu(layers.dense(b, 'widen', layers.layerNorm(b, 'norm2', x), { units: 4 * WIDTH }));
    x = b.add(x, layers.dense(b, 'narrow', wide, { units: WIDTH }));
  });
}
const model = b.build({ logits: layers.dense(b, 'head', layers.layerNorm(b, 'norm', x), { units: alphabet.length }) });

const learningRate = warmUp(cosineDecay(6e-3, { updates: steps }), { updates: 50 });
const optimizer = adamw({ learningRate, betas: [0.9, 0.99] });
const trainer = await Trainer.create(model, { loss: crossEntropy(), optimizer, clipNorm: 1, threads });
const stepsPerReport = Math.ceil(steps / REPORTS);
await trainer.fit(() => windows(ids.subarray(0, split), stepsPerReport, trainer.steps), {
  epochs: REPORTS,
  validation: [...windows(ids.subarray(split), HELD_OUT_BATCHES)],
  onEpochEnd: ({ loss, validation }) =>
    console.log(`Step ${trainer.steps}: loss ${loss.toFixed(3)}, held out ${validation.loss.toFixed(3)}`),
});
const trained = await trainer.snapshot();
trainer.dispose();
await mkdir('out', { recursive: true });
await saveModel(trained, 'out/char-gpt.onnx');

const executor = await Executor.create(trained, { threads });
const written = [...ids.subarray(split, split + CONTEXT)];
while (written.length < CONTEXT + SAMPLE_LENGTH) {
  const { logits } = await executor.run({ ids: new Tensor('int32', written.slice(-CONTEXT), [1, CONTEXT]) });
  // With Gumbel noise added, the greatest score is a draw from the softmax.
  const scores = logits.data
    .slice(-alphabet.length)
    .map((score) => score / TEMPERATURE - Math.log(-Math.log(Math.random())));
  written.push(scores.indexOf(Math.max(...scores)));
}
executor.dispose();
console.log(
  written
    .slice(CONTEXT)
    .map((id) => alphabet[id])
    .join(''),
);
