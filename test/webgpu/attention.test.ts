import { describe, test } from 'vitest';
import {
  expectAsExpansion,
  expectLinearMemory,
  expectOddBiasesAsExpansion,
  FORMS,
} from '../kernels/attention-problems.js';
import { hasAdapter } from './harness.js';

describe.skipIf(!hasAdapter)('attention on webgpu', () => {
  test.each(Object.keys(FORMS))('equals its expansion, as does its gradient: %s', (name) =>
    expectAsExpansion(name, { backend: 'webgpu' }),
  );

  test.each([
    [1, 0],
    [20, 20],
  ])('takes a NaN and hidden rows as the expansion does, for %i queries', (queries, hidden) =>
    expectOddBiasesAsExpansion('webgpu', queries, hidden),
  );

  test('takes memory that is linear in the length', () => expectLinearMemory('webgpu'));
});
