// Runs published models from Hugging Face in onnxgrad and in onnxruntime, and compares the results.
// Build first. Usage: node scripts/check-hub-models.mjs [--backend wasm] [--only MiniLM] [--cache folder]
import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import onnxProto from 'onnx-proto';
import * as ort from 'onnxruntime-node';
import { Executor, loadModel, tensor } from '../dist/node.js';

const { values: options } = parseArgs({
  options: {
    backend: { type: 'string', default: 'auto' },
    threads: { type: 'string', default: '1' },
    only: { type: 'string', default: '' },
    cache: { type: 'string', default: join(homedir(), '.cache', 'onnxgrad', 'hub') },
  },
});

/** Gives the path of the file in the cache, or nothing if the hub does not serve it. */
async function download(repository, file) {
  const path = join(options.cache, repository, file);
  if (existsSync(path)) return path;
  const response = await fetch(`https://huggingface.co/${repository}/resolve/main/${file}`);
  if (response.status === 403 || response.status === 404) return undefined;
  if (!response.ok) throw new Error(`${repository}/${file}: HTTP ${response.status}`);
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.part`, response.body);
  await rename(`${path}.part`, path);
  return path;
}

const readJson = async (repository, file) => JSON.parse(await readFile(await download(repository, file), 'utf8'));
const int64 = (values) => tensor(values, 'int64');

const SENTENCES = [
  'Hello.',
  'The ferry leaves the harbour at half past six.',
  'Although the forecast had promised sunshine, the hikers packed waterproof jackets, a thermos of tea and an unreasonably heavy map, and they were glad of all three before noon.',
];
const PHONEMES = ['həlˈoʊ.', 'ðə fˈɛɹi lˈiːvz æt sˈɪks.'];

/** WordPiece for plain English: each word is cut into the longest pieces that the vocabulary has. */
function wordPieces(vocabulary, sentence) {
  const ids = [vocabulary['[CLS]']];
  for (const word of sentence.toLowerCase().match(/\w+|\S/g)) {
    for (let start = 0, end = word.length; start < end; ) {
      const id = vocabulary[(start > 0 ? '##' : '') + word.slice(start, end)];
      if (id === undefined) end--;
      else {
        ids.push(id);
        [start, end] = [end, word.length];
      }
    }
  }
  return [...ids, vocabulary['[SEP]']];
}

/** Each sentence alone, and then all in one padded batch. */
async function sentenceFeeds(repository) {
  const { vocab } = (await readJson(repository, 'tokenizer.json')).model;
  const rows = SENTENCES.map((sentence) => wordPieces(vocab, sentence));
  return [...rows.map((row) => [row]), rows].map((batch) => {
    const length = Math.max(...batch.map((row) => row.length));
    const padded = (entry) =>
      int64(batch.map((row) => Array.from({ length }, (_, i) => (i < row.length ? entry(row[i]) : 0))));
    return { input_ids: padded((id) => id), attention_mask: padded(() => 1), token_type_ids: padded(() => 0) };
  });
}

async function kokoroFeeds(repository) {
  const { vocab } = (await readJson(repository, 'tokenizer.json')).model;
  // Any small vector is some voice.
  const style = tensor([Array.from({ length: 256 }, (_, i) => 0.1 * Math.sin(i * i))]);
  return PHONEMES.map((text) => ({
    input_ids: int64([[0, ...Array.from(text, (sound) => vocab[sound]), 0]]),
    style,
    speed: tensor([1]),
  }));
}

async function piperFeeds(repository, file) {
  const { phoneme_id_map: idsOf } = await readJson(repository, `${file}.json`);
  return PHONEMES.map((text) => {
    const ids = [...`^_${[...text].join('_')}_$`].flatMap((sound) => idsOf[sound]);
    // The first and the last scale multiply the model's random draws. At zero, its result is not random.
    return { input: int64([ids]), input_lengths: int64([ids.length]), scales: tensor([0, 1, 0]) };
  });
}

/** The root mean square of the difference, relative to that of onnxruntime's result, may be at most this. */
const TOLERANCE = { float32: 1e-4, float16: 1e-2, bytes: 5e-2 };

const miniLm = (variant, tolerance) => ({
  repository: 'Xenova/all-MiniLM-L6-v2',
  file: `onnx/model${variant}.onnx`,
  feeds: sentenceFeeds,
  tolerance,
});

const KOKORO = { repository: 'onnx-community/Kokoro-82M-v1.0-ONNX', feeds: kokoroFeeds };
const MODELS = [
  ...['', '_q4', '_bnb4'].map((variant) => miniLm(variant, TOLERANCE.float32)),
  ...['_fp16', '_q4f16'].map((variant) => miniLm(variant, TOLERANCE.float16)),
  ...['_quantized', '_int8', '_uint8'].map((variant) => miniLm(variant, TOLERANCE.bytes)),
  {
    repository: 'rhasspy/piper-voices',
    file: 'en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx',
    feeds: piperFeeds,
    tolerance: TOLERANCE.float32,
  },
  // Kokoro takes the phase of spectrum bins that hold only rounding noise, so its waveform differs even between
  // onnxruntime's own optimization levels. It is compared up to that spectrum, and from onnxruntime's phases on.
  {
    ...KOKORO,
    file: 'onnx/model.onnx',
    borrowed: '/decoder/decoder/generator/Concat_3_output_0',
    values: {
      '/encoder/F0_proj/Conv_output_0': TOLERANCE.float32,
      // This is the spectrum of sines of thousands of radians, which magnify an error in the pitch as much.
      '/decoder/decoder/generator/STFT_output_0': 1e-2,
      waveform: TOLERANCE.float32,
    },
  },
  // Once one activation rounds to the other byte, later layers magnify that to 10% and more. So early ones are compared.
  {
    ...KOKORO,
    file: 'onnx/model_quantized.onnx',
    values: {
      '/encoder/text_encoder/lstm/LSTM_output_0': TOLERANCE.bytes,
      '/encoder/bert/encoder/albert_layer_groups.0/albert_layers.0/full_layer_layer_norm/LayerNormalization_output_0':
        TOLERANCE.bytes,
    },
  },
];

function relativeError(got, want) {
  if (String(got.dims) !== String(want.dims)) return Infinity;
  const sumOfSquares = (term) => want.data.reduce((sum, value, i) => sum + term(value, i) ** 2, 0);
  return Math.sqrt(sumOfSquares((value, i) => got.data[i] - value) / sumOfSquares((value) => value));
}

/** onnxruntime gives only declared outputs, so inner values are declared in a copy of the file. */
async function peerSession(path, names, threads) {
  const proto = onnxProto.onnx.ModelProto.decode(await readFile(path));
  proto.graph.output.push(...names.map((name) => ({ name })));
  const source = names.length > 0 ? onnxProto.onnx.ModelProto.encode(proto).finish() : path;
  return ort.InferenceSession.create(source, { intraOpNumThreads: threads, logSeverityLevel: 3 });
}

function report(passed, text) {
  console.log(`  ${passed ? 'ok  ' : 'FAIL'} ${text}`);
  if (!passed) process.exitCode = 1;
}

async function compare(path, { repository, file, feeds: makeFeeds, tolerance, borrowed, values }) {
  const settings = { backend: options.backend, threads: Number(options.threads) };
  const model = await loadModel(path);
  const declared = model.outputs.map(({ name }) => name);
  const tolerances = values ?? Object.fromEntries(declared.map((name) => [name, tolerance]));
  const [outputs, cuts] = [Object.keys(tolerances), borrowed ? [borrowed] : []];
  const inputs = [...model.inputs.map(({ name }) => name), ...cuts];
  const executor = await Executor.create(values ? model.extract({ inputs, outputs }) : model, settings);
  const inner = [...cuts, ...outputs].filter((name) => !declared.includes(name));
  const session = await peerSession(path, inner, settings.threads);
  const allFeeds = await makeFeeds(repository, file);
  for (const feeds of allFeeds) {
    const theirFeeds = Object.entries(feeds).map(([name, { type, data, dims }]) => [
      name,
      new ort.Tensor(type, data, dims),
    ]);
    const theirs = await session.run(Object.fromEntries(theirFeeds));
    const ours = await executor.run(borrowed ? { ...feeds, [borrowed]: theirs[borrowed] } : feeds);
    for (const [name, most] of Object.entries(tolerances)) {
      const error = relativeError(ours[name], theirs[name]);
      report(
        error <= most,
        `${name} [${ours[name].dims}] on ${executor.backend}: relative error ${error.toExponential(1)}`,
      );
    }
  }
  executor.dispose();
  await session.release();
  if (!values) return;
  const whole = await Executor.create(model, settings);
  for (const [name, { data, dims }] of Object.entries(await whole.run(allFeeds[0]))) {
    report(data.every(Number.isFinite), `${name} [${dims}] is finite when the model runs on its own`);
  }
  whole.dispose();
}

let compared = 0;
for (const model of MODELS) {
  const title = `${model.repository}/${model.file}`;
  if (!new RegExp(options.only).test(title)) continue;
  const path = await download(model.repository, model.file);
  console.log(path ? title : `${title} is not served, and was not checked`);
  if (path) await compare(path, model).then(() => compared++);
}
if (compared === 0) throw new Error('No model was checked.');
