// Loaded before an example, it writes each trainer's first weights and its batches into the folder RECORD, for losses.py.
import { writeFileSync } from 'node:fs';
import { encodeStateDict, Trainer } from 'onnxgrad';

const { step } = Trainer.prototype;
const numbers = new Map();

Trainer.prototype.step = async function (batch) {
  const path = (name) => `${process.env.RECORD}/${numbers.get(this)}-${name}`;
  if (!numbers.has(this)) {
    numbers.set(this, numbers.size);
    writeFileSync(path('weights.safetensors'), encodeStateDict(await this.snapshot()));
  }
  const lists = Object.entries(batch).map(([name, { data, dims }]) => [name, { dims, data: Array.from(data, Number) }]);
  writeFileSync(path(`${this.steps}.json`), JSON.stringify(Object.fromEntries(lists)));
  return step.call(this, batch);
};
