import { beforeAll, describe, expect, test } from 'vitest';
import cases from './alike.mjs';
import { expectClose } from './close.js';
import { JOBS, outcomesOf } from './launch.js';

const [alone] = await outcomesOf('alike.mjs', 'reference');

describe.each([...JOBS, ['MPICH', 1, 'wasm'] as const])('%s with %i ranks on %s', (launcher, size, backend) => {
  let ranks: Record<string, unknown>[];
  beforeAll(async () => {
    ranks = await outcomesOf('alike.mjs', backend, launcher, size);
  });

  test.each(Object.keys(cases))('has the results of one process, and the same bits on all: %s', (name) => {
    expect(alone[name].thrown).toBeUndefined();
    expect(JSON.stringify(alone[name])).not.toContain('null');
    expectClose(ranks[0][name], alone[name]);
    for (const other of ranks.slice(1)) expect(other[name]).toEqual(ranks[0][name]);
  });
});

test('the case of early stopping does stop early', () => {
  expect(alone['metrics over the whole data, and early stopping'].result.epochs.length).toBeLessThan(20);
});
