/** onnxruntime runs the saved records of these families, and their saved gradients, and gets our numbers. */
import ort from 'onnxruntime-node';
import { describe, test } from 'vitest';
import { encodeModel, Tensor } from '../../src/node.js';
import { expectClose, instantiate, run, withGradients } from './harness.js';
import { records as attention } from './records/attention.js';
import { records as control } from './records/control.js';
import { records as microsoft } from './records/microsoft.js';
import { records as recurrent } from './records/recurrent.js';
import { records as sequence } from './records/sequence.js';

/** What onnxruntime has no CPU kernel for, or only in a later version. Their gradients are saved as expansions, which it does run. */
const NO_KERNEL =
  /FlexAttention|SparseAttention|^LinearAttention|GatedDeltaNet|window of states|example, in a window|lengths of queries|with norms|short mask|"layout":1|MultiHeadAttention .*packed/;

async function expectSameResults({ model, feeds }) {
  const options = { intraOpNumThreads: 1, logSeverityLevel: 4 };
  const session = await ort.InferenceSession.create(encodeModel(model), options);
  // It passes over a feed for an input that has a default, as the gradient of a scalar has.
  const taken = Object.entries(feeds).filter(([name]) => session.inputNames.includes(name));
  const given = taken.map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]);
  const results = await session.run(Object.fromEntries(given));
  await session.release();
  const got = Object.entries(results).map(([name, { type, data, dims }]) => [name, new Tensor(type, data, dims)]);
  expectClose(Object.fromEntries(got), await run(model, Object.fromEntries(taken)));
}

for (const record of [...control, ...sequence, ...recurrent, ...attention, ...microsoft]) {
  const title = `${record.op} ${record.title ?? ''}`.trim();
  const hasGradient = record.inputs.some((input) => 'range' in input);
  if (NO_KERNEL.test(title) && !hasGradient) continue;
  describe(title, () => {
    if (!NO_KERNEL.test(title)) test('gives the same', () => expectSameResults(instantiate(record)));
    if (hasGradient) {
      test('has the same gradient', async () =>
        expectSameResults(await withGradients(instantiate(record, { symbolic: true }))));
    }
  });
}
