// biome-ignore-all format: one record a line reads as a table
import { tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const dft = (title, dims, length, axis, options = {}) => ({ op: 'DFT', title, inputs: [floats(dims)], build: (b, x) => b.dft(x, length, axis, options) });
const four = tensor(4, 'int32');

export const records: OpRecord[] = [
  { op: 'DFT', inputs: [tensor([[[1], [2], [3], [4]]])], build: (b, x) => b.dft(x), expected: [[[10, 0], [-2, 2], [-2, 0], [-2, -2]]] },
  dft('complex, cut', [2, 5, 2], 3, 1),
  dft('real, padded, one side', [1, 3, 2, 1], 6, 1, { onesided: true }),
  dft('inverse', [1, 2, 3, 2], undefined, undefined, { inverse: true }),
  dft('inverse of one side', [2, 3, 2], undefined, -2, { inverse: true, onesided: true }),
  dft('inverse of one side, odd', [1, 3, 2], 5, 1, { inverse: true, onesided: true }),
  dft('long', [1, 4, 1], 1030, 1, { onesided: true }),
  { op: 'STFT', inputs: [floats([2, 9, 1]), floats([4])], build: (b, x, window) => b.stft(x, 2, window) },
  { op: 'STFT', title: 'complex', inputs: [floats([1, 7, 2])], build: (b, x) => b.stft(x, 3, undefined, 4, { onesided: false }) },
  { op: 'HannWindow', inputs: [four], build: (b, n) => b.hannWindow(n), expected: [0, 0.5, 1, 0.5] },
  { op: 'HammingWindow', inputs: [tensor(3, 'int64')], build: (b, n) => b.hammingWindow(n, { periodic: false }), expected: [4 / 46, 1, 4 / 46] },
  { op: 'BlackmanWindow', inputs: [four], build: (b, n) => b.blackmanWindow(n), expected: [0, 0.34, 1, 0.34] },
  { op: 'MelWeightMatrix', inputs: [four], build: (b, bands) => b.melWeightMatrix(bands, 64, 16000, 100, 7000) },
];
