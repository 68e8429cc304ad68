// Runs a pipeline of @huggingface/transformers on onnxgrad/ort and on onnxruntime, and compares the embeddings: for the
// published model, and for a copy that onnxgrad has fine-tuned. It installs that library into a folder of its own.
// With SPEECH set to a file of 16 kHz float32 samples, it also compares the transcripts of the benchmark's Whisper tiny.
// Build first. Usage: node scripts/check-transformers.mjs [folder]
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const PUBLISHED = 'Xenova/all-MiniLM-L6-v2';
const TUNED = 'local/tuned';
const SENTENCES = ['The ferry leaves at six.', 'Nobody had told the orchestra that the concert was outdoors.'];
const WHISPER = 'whisper-tiny';
const TOLERANCE = 1e-5;

const [folder = join(homedir(), '.cache', 'onnxgrad', 'transformers'), engine, modelName] = process.argv.slice(2);
const models = join(folder, 'models');

/** The library picks its runtime when it is imported, so each side needs a process. */
async function open(task, name, localModelPath) {
  const isAdapter = engine === 'onnxgrad';
  if (isAdapter) globalThis[Symbol.for('onnxruntime')] = await import('onnxgrad/ort');
  const { env, pipeline } = createRequire(join(folder, 'package.json'))('@huggingface/transformers');
  Object.assign(env, { cacheDir: models, localModelPath });
  return pipeline(task, name, { device: isAdapter ? 'auto' : 'cpu', dtype: 'fp32' });
}

async function embed() {
  const extract = await open('feature-extraction', modelName, models);
  console.log(JSON.stringify([...(await extract(SENTENCES, { pooling: 'mean', normalize: true })).data]));
}

async function transcribe() {
  const deployed = fileURLToPath(new URL('../bench/.models/real', import.meta.url));
  const listen = await open('automatic-speech-recognition', WHISPER, deployed);
  const samples = new Float32Array(new Uint8Array(readFileSync(process.env.SPEECH)).buffer);
  console.log(JSON.stringify((await listen(samples, { language: 'en' })).text));
}

async function fineTune() {
  const { adam, loadModel, saveModel, tensor, Trainer } = await import('onnxgrad');
  cpSync(join(models, PUBLISHED), join(models, TUNED), { recursive: true });
  const path = join(models, TUNED, 'onnx', 'model.onnx');
  const loss = (b, values) => b.reduceMean(b.abs(values.last_hidden_state), { keepdims: false });
  const trainer = await Trainer.create(await loadModel(path), { loss, optimizer: adam({ learningRate: 1e-4 }) });
  const row = (...ids) => tensor([ids], 'int64');
  const batch = { input_ids: row(101, 7592, 102), attention_mask: row(1, 1, 1), token_type_ids: row(0, 0, 0) };
  for (let step = 0; step < 3; step++) await trainer.step(batch);
  await saveModel(await trainer.snapshot(), path);
  trainer.dispose();
}

const distance = (a, b) => Math.max(...a.map((value, i) => Math.abs(value - b[i])));

const fromBoth = (name) =>
  ['onnxgrad', 'onnxruntime'].map((side) =>
    JSON.parse(
      execFileSync(process.execPath, [fileURLToPath(import.meta.url), folder, side, name], { encoding: 'utf8' }),
    ),
  );

function compare(name) {
  const [ours, theirs] = fromBoth(name);
  console.log(`${name}: the embeddings differ by at most ${distance(ours, theirs).toExponential(1)}`);
  if (!(distance(ours, theirs) <= TOLERANCE)) process.exitCode = 1;
  return ours;
}

if (engine) await (modelName === WHISPER ? transcribe() : embed());
else {
  mkdirSync(folder, { recursive: true });
  if (!existsSync(join(folder, 'node_modules'))) {
    execFileSync('npm', ['install', '--ignore-scripts', '--prefix', folder, '@huggingface/transformers'], {
      stdio: 'inherit',
    });
  }
  const before = compare(PUBLISHED);
  await fineTune();
  const moved = distance(before, compare(TUNED));
  console.log(`Fine-tuning moved them by ${moved.toExponential(1)}`);
  if (!(moved > 100 * TOLERANCE)) process.exitCode = 1;
  if (process.env.SPEECH) {
    const [ours, theirs] = fromBoth(WHISPER);
    console.log(`Whisper hears${ours}\n  and on onnxruntime${theirs}`);
    if (ours !== theirs || !ours.trim()) process.exitCode = 1;
  }
}
