import { fileURLToPath } from 'node:url';
import { loadModel, tensor, withoutCache } from '../../../src/node.js';
import { run } from '../models.js';
import results from './results.json';

export { results };
export const fixture = (name) => fileURLToPath(new URL(name, import.meta.url));
export const ids = tensor(results.ids, 'int64');
export const tokens = {
  input_ids: ids,
  attention_mask: tensor(
    results.ids.map((row) => row.map(() => 1)),
    'int64',
  ),
};

export const llama = async (precision) => withoutCache(await loadModel(fixture(`llama-${precision}.onnx`)));
export const logitsOf = async (model) => (await run(model, tokens)).logits;
