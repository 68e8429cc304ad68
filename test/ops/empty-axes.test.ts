/** Where a record's forward pass runs with an axis of size 0, so does its gradient. */
import { expect, test } from 'vitest';
import { OnnxgradError } from '../../src/node.js';
import { allRecords } from './all-records.js';
import { expectClose, instantiate, run, withGradients } from './harness.js';
import type { OpRecord } from './record.js';

/** The record with each axis emptied alone, and with all axes of one size emptied together. */
function emptied(record: OpRecord): OpRecord[] {
  const emptying = (isChosen) =>
    record.inputs.map((input, position) =>
      'range' in input
        ? { ...input, dims: input.dims.map((size, axis) => (isChosen(position, axis, size) ? 0 : size)) }
        : input,
    );
  const choices = record.inputs.flatMap((input, position) =>
    ('range' in input ? input.dims : []).flatMap((size, axis) => [
      emptying((otherPosition, otherAxis) => otherPosition === position && otherAxis === axis),
      emptying((_position, _axis, otherSize) => otherSize === size),
    ]),
  );
  const distinct = new Map(choices.map((inputs) => [JSON.stringify(inputs.map(({ dims }) => dims)), inputs]));
  return Array.from(distinct.values(), (inputs) => ({ ...record, inputs }));
}

async function runsForward(record: OpRecord): Promise<boolean> {
  try {
    const { model, feeds } = instantiate(record);
    await run(model, feeds);
    return true;
  } catch (error) {
    if (error instanceof OnnxgradError) return false;
    throw error;
  }
}

// A loop that its data ends would never end without data.
const records = allRecords.filter(({ op, inputs }) => op !== 'Loop' && inputs.some((input) => 'range' in input));

for (const whole of records) {
  test(`${whole.op} ${whole.title ?? ''} has a gradient over empty axes`, async () => {
    for (const record of emptied(whole)) {
      if (!(await runsForward(record))) continue;
      const label = record.inputs.map(({ dims }) => `[${dims}]`).join();
      const subject = instantiate(record, { symbolic: true });
      if (!subject.isDifferentiable) continue;
      const { model, feeds } = await withGradients(subject);
      const want = await run(model, feeds);
      for (const name of subject.wrt) expect(want[`${name}.grad`].dims, label).toEqual(feeds[name].dims);
      expectClose(await run(model, feeds, { backend: 'wasm' }), want, label);
    }
  });
}
