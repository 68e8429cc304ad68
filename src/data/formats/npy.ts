/** NumPy's format for one array: a magic string, a Python dict that describes the array, and its bytes. */
import { byteLength, DTYPES, type DType } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { range } from '../../ir/shape.js';
import { checkDims, Tensor } from '../../ir/tensor.js';
import { bytesOf, numbersOf, tensorOf, tensorOfBytes, transposed } from '../../ir/tensor-tools.js';
import { startsWith } from './magic.js';

export const NPY_MAGIC = [0x93, ...new TextEncoder().encode('NUMPY')];
const ALIGNMENT = 64;
const CHARACTER_BYTES = 4;

// biome-ignore format: a table
const TYPES = new Map<string, DType>([
  ['b1', 'bool'], ['f2', 'float16'], ['f4', 'float32'], ['f8', 'float64'],
  ['i1', 'int8'], ['i2', 'int16'], ['i4', 'int32'], ['i8', 'int64'],
  ['u1', 'uint8'], ['u2', 'uint16'], ['u4', 'uint32'], ['u8', 'uint64'],
]);

/** Reverses the bytes of each element, in place. */
export function swapBytes(x: Tensor): Tensor {
  const bytes = bytesOf(x);
  const width = byteLength(x.type, 1);
  for (let start = 0; width > 1 && start < bytes.length; start += width) {
    for (let low = start, high = start + width - 1; low < high; low++, high--) {
      const byte = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = byte;
    }
  }
  return x;
}

function readElements(descr: string, body: Uint8Array, dims: number[]): Tensor {
  const [, order, kind, width] = /^([<>|=]?)(.)(\d*)$/.exec(descr) ?? [];
  if (kind === 'O') fail('INVALID_FILE', 'it holds pickled Python objects. Save an array of numbers or of str.');
  const isText = (kind === 'U' || kind === 'S') && Number(width) > 0;
  const type = isText
    ? 'string'
    : (TYPES.get(kind + width) ?? fail('INVALID_FILE', `its element type, ${quote(descr)}, is not supported.`));
  const size = checkDims(type, dims);
  const stride = Number(width) * (kind === 'U' ? CHARACTER_BYTES : 1);
  if (body.length !== size * stride) {
    fail('INVALID_FILE', `it is cut short or damaged: its shape takes ${size * stride} bytes, not ${body.length}.`);
  }
  const read = (as: DType, bytes: Uint8Array, shape: number[]) =>
    order === '>' ? swapBytes(tensorOfBytes(as, bytes, shape)) : tensorOfBytes(as, bytes, shape);
  if (!isText) return read(type, body, dims);
  const texts = range(0, size).map((i) => {
    const bytes = body.subarray(i * stride, (i + 1) * stride);
    if (kind === 'S') return new TextDecoder().decode(bytes);
    const points = Array.from(numbersOf(read('uint32', bytes, [Number(width)])));
    if (points.some((point) => point > 0x10ffff)) fail('INVALID_FILE', `its element ${i} is no text.`);
    return points.map((point) => String.fromCodePoint(point)).join('');
  });
  return new Tensor(
    'string',
    texts.map((text) => text.replace(/\0+$/, '')),
    dims,
  );
}

export function decodeNpy(bytes: Uint8Array): Tensor {
  const lengthBytes = bytes[NPY_MAGIC.length] === 1 ? 2 : 4;
  const start = NPY_MAGIC.length + 2 + lengthBytes;
  if (bytes.length < start || !startsWith(bytes, NPY_MAGIC)) fail('INVALID_FILE', 'it is no .npy file.');
  const end = start + bytes.subarray(start - lengthBytes, start).reduceRight((length, byte) => length * 256 + byte, 0);
  const header = new TextDecoder().decode(bytes.subarray(start, end));
  if (/'descr':\s*\[/.test(header)) fail('INVALID_FILE', 'it is a structured array. Save its fields in an .npz file.');
  const [descr, shape] = [/'descr':\s*'([^']*)'/, /'shape':\s*\(([^)]*)\)/].map(
    (field) => field.exec(header)?.[1] ?? fail('INVALID_FILE', 'its header is cut short or damaged.'),
  );
  const dims = (shape.match(/-?\d+/g) ?? []).map(Number);
  if (!/'fortran_order':\s*True/.test(header)) return readElements(descr, bytes.subarray(end), dims);
  return transposed(readElements(descr, bytes.subarray(end), dims.toReversed()), range(0, dims.length).reverse());
}

function writeElements(x: Tensor): [descr: string, body: Uint8Array] {
  if (x.type === 'string') {
    const texts = (x.data as string[]).map((text) => Array.from(text, (char) => char.codePointAt(0) as number));
    const width = texts.reduce((most, text) => Math.max(most, text.length), 1);
    const points = new Uint32Array(texts.length * width);
    for (const [i, text] of texts.entries()) points.set(text, i * width);
    return [`<U${width}`, new Uint8Array(points.buffer)];
  }
  const code = [...TYPES].find(([, type]) => type === x.type)?.[0];
  if (code) return [(byteLength(x.type, 1) > 1 ? '<' : '|') + code, bytesOf(x)];
  return writeElements(tensorOf(DTYPES[x.type].kind === 'float' ? 'float32' : 'int8', numbersOf(x), x.dims));
}

/** A type that NumPy lacks is widened to float32 or int8, which loses nothing. */
export function encodeNpy(x: Tensor): Uint8Array {
  const [descr, body] = writeElements(x);
  const dict = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${x.dims.map((dim) => `${dim},`).join(' ')}), }`;
  const start = NPY_MAGIC.length + 4;
  const length = Math.ceil((start + dict.length + 1) / ALIGNMENT) * ALIGNMENT - start;
  const versionAndLength = [1, 0, length & 0xff, length >> 8];
  const bytes = new Uint8Array(start + length + body.length);
  bytes.set([...NPY_MAGIC, ...versionAndLength, ...new TextEncoder().encode(`${dict.padEnd(length - 1)}\n`)]);
  bytes.set(body, start + length);
  return bytes;
}
