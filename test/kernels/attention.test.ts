import { describe, test } from 'vitest';
import { expectAsExpansion, expectLinearMemory, expectOddBiasesAsExpansion, FORMS } from './attention-problems.js';

const TARGETS = [undefined, ...(process.env.ONNXGRAD_TEST_TARGETS?.split(',') ?? [])];

describe.each([{ backend: 'wasm' }, ...TARGETS.map((target) => ({ backend: 'native', target }))])('%o', (options) => {
  test.each(Object.keys(FORMS))('attention and its gradient equal their expansions: %s', (name) =>
    expectAsExpansion(name, options),
  );
});

test.each([1, 20])('%i queries take a NaN, hidden rows and empty keys as the expansion does', (queries) =>
  expectOddBiasesAsExpansion('wasm', queries),
);

test('causal attention and its gradient take memory that is linear in the length', () => expectLinearMemory('wasm'));
