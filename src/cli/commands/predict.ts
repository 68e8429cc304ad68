/** `onnxgrad predict`: from pictures, texts or rows to classes or numbers, and from prompts to text. */
import { fail } from '../../ir/errors.js';
import { Executor, loadModel } from '../../node.js';
import { hasCausalCache } from '../../toolkit.js';
import { fittedTo } from '../data/feeds.js';
import { EXIT } from '../exit-codes.js';
import { cellsOf, type Prediction, readerFor } from '../predict/answers.js';
import { continueTexts } from '../predict/language.js';
import { type PredictFlags, questionsFor } from '../predict/questions.js';
import type { Published } from '../published.js';
import { taskOf } from '../task.js';
import { type Terminal, table } from '../terminal.js';

/** Lines are printed batch by batch. JSON is printed at the end, so that a failure leaves no half of it. */
async function answer(
  terminal: Terminal,
  published: Published,
  paths: readonly string[],
  flags: PredictFlags,
  notes: string[],
) {
  const { output, read } = await readerFor(published, flags, notes);
  const options = { backend: flags.backend, threads: flags.threads };
  const texts: string[] = [];
  let { model } = published;
  let executor: Executor | undefined;
  try {
    for await (const { names, feeds } of questionsFor(published, paths, flags, notes)) {
      const fitted = await fittedTo(model, feeds, options, (text) => notes.push(text));
      if (!executor || fitted !== model) {
        executor?.dispose();
        model = fitted;
        executor = await Executor.create(model, options);
      }
      const predictions: Prediction[] = read((await executor.run(feeds, { outputs: [output] }))[output], names.length);
      if (flags.json) texts.push(predictions.map((one) => `  ${JSON.stringify(one)}`).join(',\n'));
      else terminal.print(table(predictions.map((one, row) => [names[row], ...cellsOf(one)])));
    }
  } finally {
    executor?.dispose();
  }
  if (!flags.json) return;
  for (const [i, text] of texts.entries()) terminal.out.write(`${i === 0 ? '[' : ','}\n${text}`);
  terminal.out.write(texts.length > 0 ? '\n]\n' : '[]\n');
}

export async function predict(
  terminal: Terminal,
  path: string,
  paths: readonly string[],
  flags: PredictFlags,
): Promise<number> {
  if (paths.length === 0 && !flags.text)
    fail('INVALID_ARGUMENT', 'Give pictures, a table or arrays after the model, or --text.');
  const published = { model: await loadModel(path), path };
  const task = taskOf(published.model);
  const isLanguage = hasCausalCache(published.model) || task?.intake.kind === 'language';
  if (!isLanguage && (flags.maxTokens || flags.chat !== undefined))
    fail('INVALID_ARGUMENT', '--max-tokens, --chat and --no-chat are for language models, and this is none.');
  const notes: string[] = [];
  try {
    await (isLanguage ? continueTexts : answer)(terminal, published, paths, flags, notes);
  } finally {
    for (const note of new Set(notes)) terminal.note(note);
  }
  return EXIT.done;
}
