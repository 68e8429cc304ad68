/** `onnxgrad quantize`: writes a smaller model, and shows how far its outputs have moved. */
import { cut } from '../../data/batches.js';
import { formatNumber } from '../../data/wording.js';
import { fail, OnnxgradError, quote } from '../../ir/errors.js';
import { range } from '../../ir/shape.js';
import { bytesOf } from '../../ir/tensor-tools.js';
import {
  Executor,
  type Feeds,
  loadModel,
  type Model,
  quantize as quantized,
  saveModel,
  type Tensor,
  withoutCache,
} from '../../node.js';
import { hasCausalCache, type QuantizeOptions, takeRows } from '../../toolkit.js';
import { sampleFeeds } from '../data/feeds.js';
import { EXIT } from '../exit-codes.js';
import { checkOutputs, statOf } from '../files.js';
import { type PredictFlags, questionsFor } from '../predict/questions.js';
import type { Published } from '../published.js';
import { Drift, type Moved } from '../quantize/drift.js';
import { formatAmount, type Terminal, table } from '../terminal.js';

interface QuantizeFlags extends PredictFlags, Pick<QuantizeOptions, 'to' | 'exclude'> {
  readonly out: string;
  readonly data?: readonly string[];
  readonly calibration?: readonly string[];
  readonly force?: boolean;
}

type Batches = AsyncIterable<Feeds> | Iterable<Feeds>;

/** A language model is compared on whole texts. */
const comparable = (model: Model): Model => (hasCausalCache(model) ? withoutCache(model) : model);

/** The model is saved with the batch size that it has, so a fixed one decides how the rows are cut. */
async function* batchesOf(published: Published, paths: readonly string[], flags: PredictFlags, notes: string[]) {
  const [size] = published.model.inputs[0]?.shape ?? [];
  for await (const { feeds, names } of questionsFor(published, paths, flags, notes)) {
    if (typeof size !== 'number' || size >= names.length) yield feeds;
    else {
      for (const rows of cut(range(0, names.length - (names.length % size)), size))
        yield Object.fromEntries(
          Object.entries(feeds).map(([name, x]) => [name, x.dims.length ? takeRows(x, rows) : x]),
        );
    }
  }
}

async function driftBetween(models: readonly Model[], batches: Batches, flags: QuantizeFlags): Promise<Moved[]> {
  const options = { backend: flags.backend, threads: flags.threads };
  const drift = new Drift();
  const executors: Executor[] = [];
  try {
    for (const model of models) executors.push(await Executor.create(model, options));
    for await (const feeds of batches) {
      const mask = feeds.attention_mask as Tensor | undefined;
      drift.add(await executors[0].run(feeds), await executors[1].run(feeds), mask);
    }
  } finally {
    for (const executor of executors) executor.dispose();
  }
  return drift.outputs;
}

/** A file that is smaller than its model's constants has them in another one. */
function sizeOnDisk(path: string, { graph }: Model): number {
  const own = Number(statOf(path)?.size ?? 0);
  const sizes = graph.constants.map(({ constant }) =>
    constant && constant.type !== 'string' ? bytesOf(constant).length : 0,
  );
  const constants = sizes.reduce((sum, size) => sum + size, 0);
  return own < constants / 2 ? own + constants : own;
}

function driftTable(outputs: readonly Moved[]): string {
  const percent = (share: number | undefined) => (share === undefined ? '' : `${formatNumber(100 * share)}%`);
  const rows = outputs.map(({ name, relativeError, largestDifference, sameTop }) => [
    name,
    percent(relativeError),
    formatNumber(largestDifference),
    percent(sameTop),
  ]);
  return table([['output', 'relative error', 'largest difference', 'same top entry'], ...rows], 1);
}

export async function quantize(terminal: Terminal, path: string, flags: QuantizeFlags): Promise<number> {
  const { to, out, exclude, backend, threads, calibration } = flags;
  if (calibration && to !== 'int8') fail('INVALID_ARGUMENT', `--calibration is for int8, not ${to}.`);
  checkOutputs({ '--out': out }, [path, ...(flags.data ?? []), ...(calibration ?? [])], flags.force);
  const model = await loadModel(path);
  const bytesBefore = sizeOnDisk(path, model);
  const published = { model: comparable(model), path };
  const notes: string[] = [];
  const examples = calibration && (() => batchesOf(published, calibration, { ...flags, text: undefined }, notes));
  const small = await quantized(model, { to, exclude, backend, threads, calibration: examples });

  const models = [published.model, comparable(small)];
  const files = flags.data ?? (flags.text ? [] : calibration);
  let outputs: Moved[] = [];
  try {
    const batches = files
      ? batchesOf(published, files, flags, notes)
      : [Object.fromEntries(await sampleFeeds(published.model, {}, notes))];
    outputs = await driftBetween(models, batches, flags);
    if (!files) notes.push('The outputs were compared on made-up inputs. Real ones, by --data or --text, tell more.');
  } catch (error) {
    // Made-up inputs need not suit a model, and that is no reason to withhold it.
    if (files || !(error instanceof OnnxgradError)) throw error;
    notes.push(`The outputs were not compared, as made-up inputs did not run. Give --data. ${error.message}`);
  }
  await saveModel(small, out);
  const bytes = { before: bytesBefore, after: sizeOnDisk(out, small) };
  for (const note of new Set(notes)) terminal.note(note);
  if (flags.json) terminal.json({ out, to, bytes, outputs });
  else {
    const before = formatAmount(bytes.before, 'B');
    const after = formatAmount(bytes.after, 'B');
    terminal.print(`Saved ${quote(out)}: ${after}, from ${before}.`);
    if (outputs.length > 0) terminal.print(driftTable(outputs));
  }
  return EXIT.done;
}
