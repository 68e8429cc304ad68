/**
 * Reads a model's file so that each large weight goes straight into a buffer of its own, several at a time. Reading the
 * whole file and copying them out would touch twice the memory, and fresh memory is what takes the time.
 */
import protobuf from 'protobufjs/minimal.js';
import type { ModelBytes } from './codec.js';
import { SCHEMA } from './schema.js';

/** Fills `target` from the file, from `offset` on. */
export type Fill = (target: Uint8Array, offset: number) => Promise<void>;

/** The numbers of the fields that lead from a model to a weight's bytes. */
const PATH = [SCHEMA.ModelProto.graph, SCHEMA.GraphProto.initializer, SCHEMA.TensorProto.rawData].map(
  ([number]) => number,
);
const DELIMITED = 2;
const START_GROUP = 3;
/** Less than this is copied faster than it is read by itself. */
const LEAST_WEIGHT_BYTES = 2 ** 17;
const LEAST_READ_BYTES = 2 ** 14;
/** A tag, and a length or a number. */
const MOST_HEAD_BYTES = 20;

class Skim {
  /** Pages that nothing is read into take no memory. */
  readonly bytes: Uint8Array;
  readonly weights = new Map<number, Uint8Array>();
  readonly reads: Promise<void>[] = [];
  readonly #reader: protobuf.Reader;
  /** All before this is in `bytes`, or on its way into `weights`. */
  #reached = 0;
  /** Reads grow while no weight comes, so that a large graph takes few. */
  #lastWeightEnd = 0;

  constructor(
    size: number,
    private readonly fill: Fill,
  ) {
    this.bytes = new Uint8Array(size);
    this.#reader = new protobuf.Reader(this.bytes);
  }

  async readUpTo(end: number): Promise<void> {
    const start = this.#reached;
    const ahead = Math.max(LEAST_READ_BYTES, start - this.#lastWeightEnd);
    this.#reached = Math.min(Math.max(end, start + ahead), this.bytes.length);
    await this.fill(this.bytes.subarray(start, this.#reached), start);
  }

  /** Gives false where the fields make no sense. Then the decoder gets the rest as it is, and says what is wrong. */
  async walk(start: number, end: number, depth: number): Promise<boolean> {
    for (let position = start; position < end; ) {
      if (position + MOST_HEAD_BYTES > this.#reached) await this.readUpTo(position + MOST_HEAD_BYTES);
      const field = this.#fieldAt(position);
      if (!field || field.end > end) return false;
      position = field.end;
      if (field.number !== PATH[depth] || field.end - field.start < LEAST_WEIGHT_BYTES) continue;
      if (depth === PATH.length - 1) this.#takeWeight(field.start, field.end);
      else if (!(await this.walk(field.start, field.end, depth + 1))) return false;
    }
    return true;
  }

  /** Where its content is. ONNX has no groups, which cannot be skipped unread. */
  #fieldAt(position: number): { number: number; start: number; end: number } | undefined {
    const reader = this.#reader;
    try {
      reader.pos = position;
      const tag = reader.tag();
      if ((tag & 7) === START_GROUP) return undefined;
      const length = (tag & 7) === DELIMITED ? reader.size() : 0;
      if ((tag & 7) !== DELIMITED) reader.skipType(tag & 7);
      return { number: tag >>> 3, start: reader.pos, end: reader.pos + length };
    } catch {
      return undefined;
    }
  }

  #takeWeight(start: number, end: number): void {
    const weight = new Uint8Array(end - start);
    this.weights.set(start, weight);
    const read = this.fill(weight, start);
    // Its failure is reported once the walk is over.
    read.catch(() => {});
    this.reads.push(read);
    this.#reached = Math.max(this.#reached, end);
    this.#lastWeightEnd = end;
  }
}

export async function skimModel(size: number, fill: Fill): Promise<ModelBytes> {
  const skim = new Skim(size, fill);
  await skim.walk(0, size, 0);
  await Promise.all([skim.readUpTo(size), ...skim.reads]);
  return { bytes: skim.bytes, weights: skim.weights };
}
