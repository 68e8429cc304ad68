/** Between bytes and messages. */
import protobuf from 'protobufjs/minimal.js';
import { fail, OnnxgradError } from '../ir/errors.js';
import type { Int64, ModelProto, TensorProto } from './messages.js';
import { readMessage, writeMessage } from './wire.js';

/** Protobuf's parsers refuse a message of more bytes. */
export const LARGEST_MESSAGE = 2 ** 31 - 1;

interface Messages {
  ModelProto: ModelProto;
  TensorProto: TensorProto;
}

/** A file, in which some runs of bytes may be blank: those are in `weights`, by where they start. */
export interface ModelBytes {
  readonly bytes: Uint8Array;
  readonly weights?: ReadonlyMap<number, Uint8Array>;
}

/** Copies each run of bytes, which aligns it for a typed array and lets go of the file. `bytes` goes through this too. */
class CopyingReader extends protobuf.Reader {
  constructor(
    bytes: Uint8Array,
    private readonly weights: ModelBytes['weights'],
  ) {
    super(bytes);
  }

  override raw(start: number, end: number): Uint8Array {
    return this.weights?.get(start) ?? new Uint8Array(this.buf.subarray(start, end));
  }
}

export function decode<K extends keyof Messages>(
  kind: K,
  bytes: Uint8Array,
  weights?: ModelBytes['weights'],
): Messages[K] {
  try {
    return readMessage(new CopyingReader(bytes, weights), kind) as Messages[K];
  } catch (cause) {
    const { message } = cause as Error;
    if (/depth/.test(message))
      fail('LIMIT_EXCEEDED', `its messages nest past the limit of ${protobuf.util.recursionLimit}.`);
    throw new OnnxgradError('INVALID_FILE', `it is cut short, damaged or not ONNX (${message}).`, { cause });
  }
}

export function encode<K extends keyof Messages>(kind: K, message: Messages[K]): Uint8Array<ArrayBuffer> {
  try {
    // Not `Writer.create()`, whose Buffers share their memory with others.
    const bytes = writeMessage(new protobuf.Writer(), kind, message).finish() as Uint8Array<ArrayBuffer>;
    return bytes.length === bytes.buffer.byteLength ? bytes : bytes.slice();
  } catch (error) {
    if (/depth/.test((error as Error).message)) {
      fail('LIMIT_EXCEEDED', `its messages would nest past the limit of ${protobuf.util.recursionLimit}.`);
    }
    throw error;
  }
}

/** A copy of a message with some fields changed. Unlike a spread, it keeps unknown fields and defaults. */
export function changed<T extends object>(message: T | undefined, fields: Partial<T>): T {
  if (!message) return fields as T;
  const { $unknowns } = message as { $unknowns?: unknown };
  return Object.assign(
    Object.create(Object.getPrototypeOf(message)),
    message,
    $unknowns ? { $unknowns } : undefined,
    fields,
  );
}

export const bigIntOf = (x: Int64): bigint =>
  typeof x === 'object' ? (BigInt(x.high | 0) << 32n) | BigInt(x.low >>> 0) : BigInt(x);
export const numberOf = (x: Int64): number =>
  typeof x === 'object' ? (x.high | 0) * 2 ** 32 + (x.low >>> 0) : Number(x);

export function int64Of(x: number | bigint): Int64 {
  if (Number.isSafeInteger(x)) return x as number;
  // The greatest int64, which files use for "no end", rounds up past the range when it is read as a number.
  const exact = BigInt(x);
  return String(exact >= 2n ** 63n ? 2n ** 63n - 1n : exact < -(2n ** 63n) ? -(2n ** 63n) : exact);
}

const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const encoder = new TextEncoder();
export const textOf = (bytes: Uint8Array): string => decoder.decode(bytes);
export const bytesOfText = (text: string): Uint8Array => encoder.encode(text);
