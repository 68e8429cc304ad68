// Trains an adapter here and one in PEFT, and scores each on both sides. PYTHON needs torch, transformers and peft.
// usage: node scripts/check-peft.mjs MODEL.onnx NAME_OR_FOLDER_FOR_TRANSFORMERS
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as og from 'onnxgrad';

const TOLERANCE = 1e-4;

const [path, name] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-peft-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
const ids = [0, 1].map((row) => Array.from({ length: 16 }, (_, i) => 300 + ((977 * (16 * row + i)) % 5000)));
const ones = ids.map((row) => row.map(() => 1));
const batch = { input_ids: og.tensor(ids, 'int64'), attention_mask: og.tensor(ones, 'int64') };
const base = og.withoutCache(await og.loadModel(path));

const trainer = await og.Trainer.create(og.addLora(base, { weights: /q_proj|v_proj/, rank: 8, alpha: 16 }), {
  loss: og.nextTokenLoss({ target: 'input_ids' }),
  trainable: /lora/,
});
await trainer.fit([batch], { epochs: 3 });
await og.savePeftAdapter(await trainer.snapshot(), join(folder, 'ours'));
const trained = (await trainer.evaluate([batch])).loss;
trainer.dispose();

const twin = ['scripts/peft_twin.py', name, folder, JSON.stringify(ids)];
const inPeft = JSON.parse(
  execFileSync(process.env.PYTHON ?? 'python3', twin, { stdio: ['ignore', 'pipe', 'inherit'] }),
);

function report(title, here, there) {
  console.log(`${title}: ${here.toFixed(6)} here, and ${there.toFixed(6)} in PEFT`);
  assert(Math.abs(here - there) <= TOLERANCE);
}

async function executorOf(model) {
  const loss = og.nextTokenLoss({ target: 'input_ids', output: 'logits' });
  return og.Executor.create(og.extendModel(model, (b, values) => ({ loss: loss(b, values) })));
}
const lossOn = async (executor, feeds) => (await executor.run({ ...batch, ...feeds })).loss.data[0];

report('Trained here', trained, inPeft.ours);
const applied = await executorOf(await og.applyAdapter(base, join(folder, 'theirs')));
report('Trained in PEFT', await lossOn(applied), inPeft.theirs);
applied.dispose();

const host = og.addLora(base, { weights: /q_proj|v_proj|down_proj/, rank: 8, swappable: true });
const executor = await executorOf(host);
for (const side of ['ours', 'theirs', 'ours']) {
  const feeds = await og.adapterFeeds(host, join(folder, side));
  const start = performance.now();
  const loss = await lossOn(executor, feeds);
  report(`Swapped to ${side}, in a run of ${Math.round(performance.now() - start)} ms`, loss, inPeft[side]);
}
console.log(`With no adapter fed: ${(await lossOn(executor)).toFixed(6)}`);
