// Holds the gradients of real models against finite differences, with respect to all float inputs and weights.
// Usage: node scripts/check-model-gradients.mjs [--backend NAME] FOLDER...
// Each folder is in the layout of ONNX's test data: model.onnx, and test_data_set_0/input_N.pb.
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parseArgs } from 'node:util';
import { checkGradients, loadModel, Tensor } from 'onnxgrad';
import { Random } from '../dist/ir/random.js';
import { decode } from '../dist/onnx/codec.js';
import { readTensor } from '../dist/onnx/tensors.js';

/** Smaller than the default, since a large network has many kinks for a step to cross. */
const STEP = 1e-8;
const JITTER = 1e-2;

const { values, positionals } = parseArgs({ allowPositionals: true, options: { backend: { type: 'string' } } });

/** A blank part of an image makes a pool's inputs tie, and there is no derivative at a tie. */
function jittered(x) {
  if (x.type !== 'float32') return x;
  const random = new Random(x.size);
  return new Tensor(
    x.type,
    x.data.map((element) => element + JITTER * random.normal()),
    x.dims,
  );
}

async function check(folder) {
  const model = await loadModel(join(folder, 'model.onnx'));
  const read = (position) =>
    readTensor(decode('TensorProto', readFileSync(join(folder, `test_data_set_0/input_${position}.pb`))));
  const feeds = Object.fromEntries(model.inputs.map(({ name }, position) => [name, jittered(read(position))]));
  const { passed, slopes } = await checkGradients(model, feeds, { ...values, together: true, step: STEP });
  const [{ wrt, analytic, numeric }] = slopes;
  return { passed, text: `${wrt.length} values, slope ${analytic} by gradient and ${numeric} by difference` };
}

for (const folder of positionals) {
  const { passed, text } = await check(folder).catch((error) => ({ passed: false, text: error.message }));
  console.log(`${passed ? 'ok  ' : 'FAIL'} ${basename(folder)}: ${text}`);
  if (!passed) process.exitCode = 1;
}
