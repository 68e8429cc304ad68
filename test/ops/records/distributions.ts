// biome-ignore-all format: one record a line reads as a table
import { tensor } from '../../../src/node.js';
import type { OpRecord } from '../record.js';

export const records: OpRecord[] = [
  { op: 'RandomUniform', inputs: [], build: (b) => b.randomUniform({ shape: [2, 3], low: -1, seed: 1 }) },
  { op: 'RandomUniformLike', inputs: [tensor([0, 0, 0])], build: (b, x) => b.floor(b.randomUniformLike(x, { low: 4, high: 4.5 })), expected: [4, 4, 4] },
  { op: 'RandomNormal', inputs: [], build: (b) => b.randomNormal({ shape: [5], mean: 2, seed: 1 }) },
  { op: 'RandomNormalLike', inputs: [tensor(7, 'int32')], build: (b, x) => b.randomNormalLike(x, { dtype: 'float64', scale: 0, mean: 3, seed: 1 }), expected: 3 },
  { op: 'Bernoulli', inputs: [tensor([0, 1, 1, 0])], build: (b, x) => b.bernoulli(x, { dtype: 'int32', seed: 1 }), expected: [0, 1, 1, 0] },
  { op: 'Multinomial', inputs: [tensor([[-Infinity, -9], [5, -Infinity]])], build: (b, x) => b.multinomial(x, { sampleSize: 2, seed: 1 }), expected: [[1, 1], [0, 0]] },
];
