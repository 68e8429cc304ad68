/** For ops whose spec is thin, published files rely on what onnxruntime does. So their records also run there. */
import * as ort from 'onnxruntime-node';
import { test } from 'vitest';
import { DTYPES } from '../../src/ir/dtype.js';
import { encodeModel, Tensor } from '../../src/node.js';
import { expectClose, instantiate, run } from './harness.js';
import { records as ml } from './records/ml.js';
import { records as quantize } from './records/quantize.js';
import { records as signal } from './records/signal.js';
import { records as svm } from './records/svm.js';
import { records as text } from './records/text.js';

const mapValues = (record, change) => Object.fromEntries(Object.entries(record).map(([name, x]) => [name, change(x)]));
/**
 * Its JavaScript API cannot be fed packed types, and it has no training ops. Its long DFT is too coarse to compare with:
 * irregular.test.ts holds ours against the sums themselves.
 */
const runsThere = ({ op, title, inputs }) =>
  !op.includes('training') &&
  `${op} ${title}` !== 'DFT long' &&
  inputs.every(({ type = 'float32' }) => DTYPES[type].bits >= 8);

for (const record of [...quantize, ...signal, ...text, ...ml, ...svm].filter(runsThere)) {
  test(`${record.op} ${record.title ?? ''} agrees with onnxruntime`, async () => {
    const { model, feeds } = instantiate(record);
    const options = { graphOptimizationLevel: 'disabled', intraOpNumThreads: 1, logSeverityLevel: 4 };
    const session = await ort.InferenceSession.create(encodeModel(model), options);
    const theirs = await session.run(mapValues(feeds, ({ type, data, dims }) => new ort.Tensor(type, data, dims)));
    expectClose(
      await run(model, feeds),
      mapValues(theirs, ({ type, data, dims }) => new Tensor(type, data, dims)),
    );
  });
}
