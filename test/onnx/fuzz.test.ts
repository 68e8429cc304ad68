import { expect, test } from 'vitest';
import { fuzzCase, tryCase } from './fuzzer.js';

const CASES = 300;

test.each(['reference', 'wasm'])('damaged models get only coded errors on %s', async (backend) => {
  const outcomes = new Set();
  for (let seed = 0; seed < CASES; seed++) {
    const damaged = fuzzCase(seed);
    outcomes.add(await tryCase(damaged, backend).catch((error) => `seed ${seed}, ${damaged.title}: ${error.stack}`));
  }
  expect([...outcomes].sort()).toEqual(['loaded', 'ran', 'refused']);
});
