/** Between the arrays that tensors store and the values that they stand for. */
import { byteLength, DTYPES, type DType, isBigInt, type TypedArray } from './dtype.js';
import { isMinifloat, minifloatEncoder, minifloatValues, type Rounding } from './minifloat.js';

export type Element = number | bigint | string | boolean;
export type Storage = TypedArray | string[];
/** An array of any element type, for code that moves elements without looking at them. */
export type Slots = { [index: number]: number | bigint | string; readonly length: number };

/** V8 keeps an array this short on its heap, until something asks for its buffer. */
const FEW_ELEMENTS = 8;

/** Zeros, or empty strings, with one slot for each element even where the type is packed. */
export function allocateSlots(type: DType, count: number): Storage {
  return type === 'string' ? new Array<string>(count).fill('') : new DTYPES[type].array(count);
}

/** One slot for each element. Only packed types need a copy for that. They are a stream of bits, lowest first. */
export function unpack(type: DType, data: Storage, count: number): Storage {
  const { bits } = DTYPES[type];
  if (bits >= 8) return data;
  const bytes = data as Uint8Array;
  const slots = new Uint8Array(count);
  for (let i = 0, next = 0, held = 0, heldBits = 0; i < count; i++) {
    if (heldBits < bits) {
      held |= bytes[next++] << heldBits;
      heldBits += 8;
    }
    slots[i] = held & ((1 << bits) - 1);
    held >>= bits;
    heldBits -= bits;
  }
  return slots;
}

export function pack(type: DType, slots: Storage): Storage {
  const { bits } = DTYPES[type];
  if (bits >= 8) return slots;
  const bytes = new Uint8Array(byteLength(type, slots.length));
  for (let i = 0, next = 0, held = 0, heldBits = 0; i < slots.length; i++) {
    held |= ((slots[i] as number) & ((1 << bits) - 1)) << heldBits;
    heldBits += bits;
    if (heldBits >= 8) {
      bytes[next++] = held;
      held >>= 8;
      heldBits -= 8;
    }
    if (heldBits > 0) bytes[next] = held;
  }
  return bytes;
}

/** The values in `data`: small floats decoded, packed types unpacked, and all else as it is stored. */
export function decodeElements(type: DType, data: Storage, count: number): Storage {
  const slots = unpack(type, data, count);
  if (isMinifloat(type)) {
    const table = minifloatValues(type);
    const values = new Float32Array(count);
    for (let i = 0; i < count; i++) values[i] = table[slots[i] as number];
    return values;
  }
  const { kind, bits } = DTYPES[type];
  if (kind === 'int' && bits < 8) return Int8Array.from(slots as Uint8Array, (x) => (x << (32 - bits)) >> (32 - bits));
  return slots;
}

/** Truncates, and saturates at the range of 64 bits. */
export function toBigInt(x: number, type: DType = 'int64'): bigint {
  if (Number.isNaN(x)) return 0n;
  const [least, bound] = type === 'uint64' ? [0, 2 ** 64] : [-(2 ** 63), 2 ** 63];
  return x >= bound ? BigInt(bound) - 1n : BigInt(Math.trunc(Math.max(x, least)));
}

function encoderOf(type: DType, rounding?: Rounding): (x: Element) => number | bigint | string {
  if (type === 'string') return String;
  if (type === 'bool') return (x) => (Number(x) === 0 ? 0 : 1);
  if (isBigInt(type)) return (x) => (typeof x === 'bigint' ? x : toBigInt(Number(x), type));
  if (DTYPES[type].kind !== 'float') return (x) => Number(typeof x === 'bigint' ? BigInt.asIntN(32, x) : x);
  if (!isMinifloat(type)) return Number;
  const encode = minifloatEncoder(type, rounding);
  return (x) => encode(Number(x));
}

/** Indices and sizes fit the low word, and so need no bigint each, which would be most of the cost. */
function encodeInt64(values: ArrayLike<Element>): BigInt64Array {
  const slots = new BigInt64Array(values.length);
  const words = new Int32Array(slots.buffer);
  for (let i = 0; i < values.length; i++) {
    const x = values[i];
    if (typeof x === 'number' && x === (x | 0)) {
      words[2 * i] = x;
      words[2 * i + 1] = x >> 31;
    } else slots[i] = typeof x === 'bigint' ? x : toBigInt(Number(x));
  }
  return slots;
}

export function encodeElements(type: DType, values: ArrayLike<Element>, rounding?: Rounding): Storage {
  if (type === 'float32' && (values instanceof Float64Array || values instanceof Float32Array)) {
    return new Float32Array(values);
  }
  if (type === 'int64' && values.length > FEW_ELEMENTS) return encodeInt64(values);
  const slots = allocateSlots(type, values.length);
  const encode = encoderOf(type, rounding);
  for (let i = 0; i < values.length; i++) (slots as Slots)[i] = encode(values[i]);
  return pack(type, slots);
}
