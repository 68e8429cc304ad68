/** The safetensors format: the header's length in eight bytes, a header in JSON, and then each tensor's bytes. */
import { byteLength, type DType } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import { LARGEST_MESSAGE } from '../../onnx/codec.js';
import { fileAccess } from '../../onnx/file-access.js';

const CODES: Readonly<Partial<Record<DType, string>>> = {
  float64: 'F64',
  float32: 'F32',
  float16: 'F16',
  bfloat16: 'BF16',
  float8e4m3fn: 'F8_E4M3',
  float8e5m2: 'F8_E5M2',
  int64: 'I64',
  int32: 'I32',
  int16: 'I16',
  int8: 'I8',
  uint64: 'U64',
  uint32: 'U32',
  uint16: 'U16',
  uint8: 'U8',
  bool: 'BOOL',
};
const TYPES = new Map(Object.entries(CODES).map(([type, code]) => [code, type as DType]));

const LENGTH_BYTES = 8;
const METADATA = '__metadata__';
const SPACE = 0x20;

export interface Safetensors {
  readonly tensors: ReadonlyMap<string, Tensor>;
  readonly metadata: Readonly<Record<string, string>>;
}

interface Entry {
  readonly dtype: string;
  readonly shape: readonly number[];
  readonly data_offsets: readonly [number, number];
}

/** Refuses what could not be read back. */
export function encodeSafetensors({ tensors, metadata }: Safetensors): Uint8Array<ArrayBuffer> {
  // With the widest elements first, every tensor is aligned.
  const sorted = [...tensors].sort(([, x], [, y]) => byteLength(y.type, 1) - byteLength(x.type, 1));
  let end = 0;
  const entries = sorted.map(([name, x]): [string, Entry] => {
    const dtype = CODES[x.type] ?? fail('TYPE_MISMATCH', `safetensors cannot hold the ${x.type} of ${quote(name)}.`);
    const start = end;
    end += byteLength(x.type, x.size);
    return [name, { dtype, shape: x.dims, data_offsets: [start, end] }];
  });
  const header = new TextEncoder().encode(JSON.stringify({ [METADATA]: metadata, ...Object.fromEntries(entries) }));
  const base = LENGTH_BYTES * (1 + Math.ceil(header.length / LENGTH_BYTES));
  if (base + end > LARGEST_MESSAGE)
    fail('LIMIT_EXCEEDED', `the file would have ${base + end} bytes, past the limit of 2 GiB.`);
  const bytes = new Uint8Array(base + end).fill(SPACE, LENGTH_BYTES, base);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(base - LENGTH_BYTES), true);
  bytes.set(header, LENGTH_BYTES);
  for (const [i, [, x]] of sorted.entries()) bytes.set(bytesOf(x), base + entries[i][1].data_offsets[0]);
  return bytes;
}

/** Parses the JSON of an object that a file holds. */
export function parseObject(text: string | undefined, what: string): Record<string, unknown> {
  try {
    const parsed = JSON.parse(text ?? '');
    if (typeof parsed === 'object' && parsed !== null && !Array.isArray(parsed)) return parsed;
  } catch {}
  return fail('INVALID_FILE', `${what} is damaged: it is no JSON object.`);
}

function readTensor(name: string, entry: Partial<Entry> | null, data: Uint8Array): Tensor {
  const { dtype = '', shape, data_offsets: offsets } = entry ?? {};
  const type = TYPES.get(dtype) ?? fail('INVALID_FILE', `${quote(name)} has the unknown type ${quote(dtype)}.`);
  const areSizes = (list: unknown): list is number[] =>
    Array.isArray(list) && list.every((x) => Number.isSafeInteger(x) && x >= 0);
  if (!areSizes(shape) || !areSizes(offsets) || offsets[1] - offsets[0] !== byteLength(type, checkDims(type, shape))) {
    fail('INVALID_FILE', `the shape of ${quote(name)} does not fit its bytes.`);
  }
  if (offsets[1] > data.length) fail('INVALID_FILE', `the file is cut short: it ends within ${quote(name)}.`);
  return tensorOfBytes(type, data.subarray(offsets[0], offsets[1]), shape);
}

export function decodeSafetensors(bytes: Uint8Array): Safetensors {
  const length =
    bytes.length < LENGTH_BYTES ? Infinity : new DataView(bytes.buffer, bytes.byteOffset).getBigUint64(0, true);
  const base = LENGTH_BYTES + Number(length);
  if (base > bytes.length) fail('INVALID_FILE', 'it is no safetensors file, or it is cut short.');
  const header = parseObject(new TextDecoder().decode(bytes.subarray(LENGTH_BYTES, base)), 'the safetensors header');
  const { [METADATA]: metadata, ...entries } = header as Record<string, Entry>;
  const data = bytes.subarray(base);
  // Entries that overlap would let a small file fill the memory.
  let total = 0;
  const tensors = new Map<string, Tensor>();
  for (const [name, entry] of Object.entries(entries)) {
    const x = readTensor(name, entry, data);
    total += bytesOf(x).length;
    if (total > data.length) fail('INVALID_FILE', `the bytes of ${quote(name)} overlap those of another tensor.`);
    tensors.set(name, x);
  }
  return { tensors, metadata: (metadata ?? {}) as unknown as Safetensors['metadata'] };
}

export async function readBytes(source: string | Uint8Array): Promise<Uint8Array> {
  if (typeof source === 'string') return fileAccess().read(source);
  return source instanceof Uint8Array ? source : fail('INVALID_ARGUMENT', 'give a path or a Uint8Array.');
}

/** Gives the file's version. Refuses a file that is not of this kind, or is of a later version of it. */
export function checkFormat({ metadata }: Safetensors, format: string, newest: number): number {
  if (metadata.format !== format) fail('INVALID_FILE', `it is a safetensors file, but no ${format}.`);
  const version = Number(metadata.version);
  if (Number.isInteger(version) && version >= 1 && version <= newest) return version;
  return fail(
    'INVALID_FILE',
    `it has version ${metadata.version} of the format, and this onnxgrad reads up to version ${newest}.`,
  );
}
