/**
 * A plan binds sizes late, so its checks are all that guards a kernel's memory. Each record is planned on its own shapes,
 * and then fed others, inputs and gradient seeds alike. It must refuse what the reference refuses, and agree on the rest.
 */
import { expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { Executor, OnnxgradError } from '../../src/node.js';
import { allRecords } from './all-records.js';
import { expectClose, instantiate, randomTensor, withGradients } from './harness.js';

const TRIES = Number(process.env.WRONG_SHAPES ?? 4);

async function outcome(executor, feeds) {
  try {
    return await executor.run(feeds);
  } catch (error) {
    if (error instanceof OnnxgradError) return error;
    throw error;
  }
}

/** One axis of one feed gets another size, or else all axes of that size do, which often still fits. */
function resized(feeds, names, record, random) {
  const name = names[random.below(names.length)];
  const axis = random.below(feeds[name].dims.length);
  const size = feeds[name].dims[axis];
  const other = [0, 1, size + 1, 2 * size, size + 17][random.below(5)];
  const isEverywhere = random.below(2) === 0;
  const changed = names.map((each) => {
    const dims = feeds[each].dims.map((own, at) => {
      const isChosen = isEverywhere ? own === size : each === name && at === axis;
      return isChosen ? other : own;
    });
    const { range } = (each.startsWith('x') && record.inputs[Number(each.slice(1))]) || {};
    return [each, randomTensor(random, dims, { range, kinks: record.kinks, type: feeds[each].type })];
  });
  return { ...feeds, ...Object.fromEntries(changed) };
}

// A loop that its data ends might never end on other data.
const records = allRecords.filter(({ op, inputs }) => op !== 'Loop' && inputs.some((input) => 'range' in input));

for (const [seed, record] of records.entries()) {
  test(`${record.op} ${record.title ?? ''} checks the sizes of each run`, async () => {
    const subject = instantiate(record, { symbolic: true });
    const { model, feeds } = await withGradients(subject);
    const names = [...subject.wrt, ...subject.of.map((name) => `${name}.grad`)].filter(
      (name) => feeds[name]?.dims.length > 0,
    );
    const plain = await Executor.create(model, { backend: 'reference', seed: 0 });
    const compiled = await Executor.create(model, { backend: 'wasm', threads: 1, seed: 0 });
    const random = new Random(seed);
    for (let turn = 0; turn <= (names.length > 0 ? TRIES : 0); turn++) {
      const fed = turn === 0 ? feeds : resized(feeds, names, record, random);
      const label = names.map((name) => `${name}[${fed[name].dims}]`).join();
      const [want, got] = [await outcome(plain, fed), await outcome(compiled, fed)];
      if (want instanceof Error) expect(got, `${label}: ${want.message}`).toBeInstanceOf(OnnxgradError);
      else if (got instanceof Error) throw new Error(`${label}: ${got.message}`);
      else expectClose(got, want, label);
    }
    for (const executor of [plain, compiled]) executor.dispose();
  });
}
