// Compares files of one text model in onnxruntime-node: how good they are, or how fast and how large.
// Usage: node bench/quantized.mjs quality|speed TOKENIZER_FOLDER TEXT_FILE MODEL...
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import ort from 'onnxruntime-node';

const THREADS = 2;
const SENTENCES = 200;
const WINDOW = 256;
const WINDOWS = 8;
const NEW_TOKENS = 48;
const ROUNDS = 3;

const [mode, ...rest] = process.argv.slice(2);
const integers = (values) => new ort.Tensor('int64', BigInt64Array.from(values, BigInt), [1, values.length]);
const open = (path) => ort.InferenceSession.create(path, { intraOpNumThreads: THREADS, logSeverityLevel: 3 });
const isDecoder = (session) => session.inputNames.some((name) => name.startsWith('past_key_values'));
const mean = (values) => values.reduce((sum, x) => sum + x, 0) / values.length;

/** `before` are the results of the run that this one goes on from. */
function run(session, ids, before, length = ids.length) {
  const feeds = session.inputMetadata.map(({ name, shape }) => {
    if (name === 'input_ids') return [name, integers(ids)];
    if (name === 'attention_mask') return [name, integers(new Array(length).fill(1))];
    if (name === 'token_type_ids') return [name, integers(ids.map(() => 0))];
    const width = typeof shape[3] === 'number' ? shape[3] : 64;
    const empty = () => new ort.Tensor('float32', [], [1, shape[1], 0, width]);
    return [name, before?.[name.replace('past_key_values', 'present')] ?? empty()];
  });
  return session.run(Object.fromEntries(feeds));
}

async function perplexityOf(session, { windows }) {
  const losses = [];
  for (const ids of windows) {
    const { data, dims } = (await run(session, ids)).logits;
    for (let position = 1; position < ids.length; position++) {
      const row = data.subarray((position - 1) * dims[2], position * dims[2]);
      let sum = 0;
      for (let token = 0; token < row.length; token++) sum += Math.exp(row[token] - row[ids[position]]);
      losses.push(Math.log(sum));
    }
  }
  return Math.exp(mean(losses));
}

/** Mean-pooled, and of length 1. */
async function embeddingsOf(session, { sentences }) {
  const embeddings = [];
  for (const ids of sentences) {
    const { data, dims } = (await run(session, ids)).last_hidden_state;
    const sums = new Float64Array(dims[2]);
    for (let i = 0; i < data.length; i++) sums[i % dims[2]] += data[i];
    const length = Math.hypot(...sums);
    embeddings.push(sums.map((sum) => sum / length));
  }
  return embeddings;
}

async function millisecondsOf(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Runs in a process of its own, so that the memory is one model's. */
async function costsOf(path, { sentences, windows }) {
  const session = await open(path);
  const costs = {};
  if (isDecoder(session)) {
    const [ids] = windows;
    let results = await run(session, ids.slice(0, 16));
    const generate = async () => {
      for (let at = 16; at < 16 + NEW_TOKENS; at++) results = await run(session, [ids[at]], results, at + 1);
    };
    costs['ms a token'] = (await millisecondsOf(generate)) / NEW_TOKENS;
    costs['MB at most'] = process.resourceUsage().maxRSS / 1000;
    costs['ms a prompt'] = await millisecondsOf(() => run(session, ids));
  } else {
    costs['ms a sentence'] = (await millisecondsOf(() => embeddingsOf(session, { sentences }))) / sentences.length;
    costs['MB at most'] = process.resourceUsage().maxRSS / 1000;
  }
  return costs;
}

async function tokensOf(folder, file) {
  const { Tokenizer } = await import('../dist/data/node.js');
  const tokenizer = await Tokenizer.load(folder);
  const text = readFileSync(file, 'utf8').replace(/\s+/g, ' ');
  const { ids } = tokenizer.encode(text);
  const sentences = text.split(/(?<=[.?!]) /).filter(({ length }) => length > 30 && length < 400);
  const count = Math.min(WINDOWS, Math.floor(ids.length / WINDOW));
  return {
    sentences: sentences.slice(0, SENTENCES).map((sentence) => tokenizer.encode(sentence).ids),
    windows: Array.from({ length: count }, (_, i) => ids.slice(i * WINDOW, (i + 1) * WINDOW)),
  };
}

/** Embeddings are compared with the first model's. */
async function quality(paths, tokens) {
  let original;
  for (const path of paths) {
    const session = await open(path);
    if (isDecoder(session)) console.log(path, { perplexity: await perplexityOf(session, tokens) });
    else {
      const embeddings = await embeddingsOf(session, tokens);
      original ??= embeddings;
      const cosines = embeddings.map((x, row) => x.reduce((sum, value, i) => sum + value * original[row][i], 0));
      console.log(path, { sentences: cosines.length, meanCosine: mean(cosines), leastCosine: Math.min(...cosines) });
    }
    await session.release();
  }
}

/** The models take turns, and each figure is the least of its rounds. */
function speed(paths, tokens) {
  const best = new Map(paths.map((path) => [path, {}]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [path, costs] of best) {
      const report = execFileSync(process.execPath, [process.argv[1], 'one', path], { input: JSON.stringify(tokens) });
      for (const [name, x] of Object.entries(JSON.parse(report))) costs[name] = Math.min(costs[name] ?? x, x);
    }
  }
  for (const [path, costs] of best) console.log(path, costs);
}

if (mode === 'one') console.log(JSON.stringify(await costsOf(rest[0], JSON.parse(readFileSync(0, 'utf8')))));
else if ((mode === 'quality' || mode === 'speed') && rest.length > 2)
  await { quality, speed }[mode](rest.slice(2), await tokensOf(rest[0], rest[1]));
else throw new Error('Usage: node bench/quantized.mjs quality|speed TOKENIZER_FOLDER TEXT_FILE MODEL...');
