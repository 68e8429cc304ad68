/**
 * The part of a step that no trained weight and no random draw has a say in gives the same for a row in every epoch.
 * This keeps what it gives. Rows are known by their contents, so data of any form and order gains.
 */

import { isRandom } from '../../autograd/recompute.js';
import { byteLength, DTYPES, isFloat } from '../../ir/dtype.js';
import { OnnxgradError } from '../../ir/errors.js';
import { ancestorsOf, extract } from '../../ir/extract.js';
import type { Op, Value } from '../../ir/graph.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { bytesOf, numbersOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import { copyData, type Engine, jobOf } from '../../runtime/engine.js';
import type { Job } from '../../runtime/job.js';
import type { Task } from '../../runtime/task.js';
import { takeRows } from '../batches/rows.js';

/** For all programs of one `fit`. Rows that come once it is spent are computed each time. */
const MOST_KEPT_BYTES = 256 * 2 ** 20;
/** What a kept row takes besides its numbers. */
const BYTES_OF_AN_ENTRY = 256;
/** A front that multiplies by fewer weights than this is as quick to compute as to look up. */
const LEAST_WEIGHTS = 2 ** 16;
/** How far a row on its own may differ from the same row in a batch, as a share of the largest value. */
const TOLERANCE = 1e-4;

interface Split {
  /** It takes the inputs at `positions` among those that are fed. */
  readonly front: Job;
  readonly positions: readonly number[];
  /** It takes all that are fed, and then the front's results. */
  readonly back: Job;
  readonly rows: Map<string, Uint8Array[]>;
  /** The front's results for one row, by the dims of a row of its inputs. `undefined` until rows prove independent. */
  samples?: Map<string, Tensor[]>;
}

const isFloatTensor = ({ type }: Value) => type.kind === 'tensor' && isFloat(type.dtype);

/** The last float values that follow from the batch and from many frozen weights, and from nothing else. */
function findCut({ graph, reads }: Job): Value[] {
  const changing = new Set<Value | undefined>(graph.inputs.filter((_, position) => reads[position]));
  const fromBatch = new Set<Value | undefined>(graph.inputs);
  /** How many weights went into each value. Those behind a fork count once for each way. */
  const weights = new Map<Value | undefined, number>(
    graph.constants.map((value) => [value, value.constant?.size ?? 0]),
  );
  const later: Op[] = [];
  for (const op of graph.ops) {
    const changes = isRandom(op) || op.phase !== 'forward' || op.inputs.some((input) => changing.has(input));
    if (changes) later.push(op);
    const readsBatch = op.inputs.some((input) => fromBatch.has(input));
    // A table that is only looked into is no work.
    const counted =
      op.definition.type.startsWith('Gather') && !fromBatch.has(op.inputs[0]) && readsBatch ? [] : op.inputs;
    const total = counted.reduce((sum, input) => sum + (weights.get(input) ?? 0), 0);
    for (const output of op.outputs) {
      if (changes) changing.add(output);
      if (readsBatch) fromBatch.add(output);
      weights.set(output, total);
    }
  }
  const isCostly = (value: Value | undefined): value is Value =>
    !changing.has(value) && fromBatch.has(value) && Number(weights.get(value)) >= LEAST_WEIGHTS;
  const read = new Set([...later.flatMap(({ inputs }) => inputs), ...graph.outputs].filter(isCostly));
  // Shapes and labels are cheap to compute again from the floats behind them.
  for (const value of read)
    if (!isFloatTensor(value)) for (const input of value.producer?.inputs.filter(isCostly) ?? []) read.add(input);
  return [...read].filter(isFloatTensor);
}

function split(job: Job): Split | undefined {
  const { graph, reads, writes } = job;
  const cut = findCut(job);
  if (cut.length === 0) return undefined;
  const needed = ancestorsOf(cut);
  const fed = graph.inputs.filter((_, position) => !reads[position]);
  const inputs = fed.filter((input) => needed.has(input));
  return {
    front: jobOf(extract(graph, { inputs, outputs: cut }).graph),
    positions: inputs.map((input) => fed.indexOf(input)),
    back: jobOf(extract(graph, { inputs: [...graph.inputs, ...cut] }).graph, { reads, writes }),
    rows: new Map(),
  };
}

function rowBytes(x: Tensor, row: number): Uint8Array {
  const length = byteLength(x.type, x.size / x.dims[0]);
  return bytesOf(x).subarray(row * length, (row + 1) * length);
}

const HASH_MULTIPLIER = 0x9e3779b1 | 0;

/** 64 bits for each half, since two rows that were taken for one would go unnoticed. A processor overlaps the two. */
function hashOf(bytes: Uint8Array): string {
  const isAligned = (bytes.byteOffset | bytes.length) % Int32Array.BYTES_PER_ELEMENT === 0;
  const words = isAligned
    ? new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / Int32Array.BYTES_PER_ELEMENT)
    : bytes;
  let low = 1;
  let high = 2;
  let lowOfRest = 3;
  let highOfRest = 4;
  for (let at = 0, back = words.length - 1; at <= back; at++, back--) {
    const mixed = Math.imul(low ^ words[at], HASH_MULTIPLIER);
    low = (high + (mixed >>> 15)) | 0;
    high = mixed ^ (low << 7);
    const other = Math.imul(lowOfRest ^ words[back], HASH_MULTIPLIER);
    lowOfRest = (highOfRest + (other >>> 15)) | 0;
    highOfRest = other ^ (lowOfRest << 7);
  }
  return `${low} ${high} ${lowOfRest} ${highOfRest}`;
}

function agree(alone: Tensor, inBatch: Tensor): boolean {
  const got = Array.from(numbersOf(alone));
  const wanted = Array.from(numbersOf(inBatch));
  const scale = wanted.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  return `${alone.dims}` === `${inBatch.dims}` && got.every((x, i) => Math.abs(x - wanted[i]) <= TOLERANCE * scale);
}

export class FrozenFronts {
  readonly #splits = new WeakMap<Job, Split | undefined>();
  #room = MOST_KEPT_BYTES;

  constructor(private readonly engine: Engine) {}

  /** Gives what the engine would. */
  *run(job: Job, inputs: readonly Data[]): Task<Data[]> {
    if (!this.#splits.has(job)) this.#splits.set(job, split(job));
    const parts = this.#splits.get(job);
    const given = (parts?.positions.map((position) => inputs[position]) ?? []) as Tensor[];
    const count = given[0]?.dims?.[0];
    const hasRows = (x: Data) =>
      x instanceof Tensor && x.dims[0] === count && x.type !== 'string' && DTYPES[x.type].bits >= 8;
    if (!parts || !count || !given.every(hasRows)) return yield* this.engine.run(job, inputs);

    const shape = given.map(({ dims }) => dims.slice(1)).join(' ');
    const keys = Array.from({ length: count }, (_, row) => `${shape} ${given.map((x) => hashOf(rowBytes(x, row)))}`);
    const kept = keys.map((key) => parts.rows.get(key));
    const samples = parts.samples?.get(shape);
    if (samples && kept.every(Boolean)) {
      const joined = samples.map((sample, position) => {
        const length = bytesOf(sample).length;
        const bytes = new Uint8Array(count * length);
        for (const [at, row] of kept.entries()) bytes.set(row?.[position] as Uint8Array, at * length);
        return tensorOfBytes(sample.type, bytes, sample.dims.with(0, count));
      });
      return yield* this.engine.run(parts.back, [...inputs, ...joined]);
    }

    // The caller may write to its own once anything is waited for.
    const own = inputs.map(copyData);
    const batch = parts.positions.map((position) => own[position] as Tensor);
    const results = (yield* this.engine.run(parts.front, batch)) as Tensor[];
    const areRows = results.every(({ dims }) => dims[0] === count);
    if (areRows && !parts.samples && count > 1) {
      if (yield* this.#keepsRowsApart(parts.front, batch, results)) parts.samples = new Map();
      else this.#splits.set(job, undefined);
    }
    if (areRows && parts.samples) {
      parts.samples.set(
        shape,
        results.map((x) => takeRows(x, [0])),
      );
      for (const [row, key] of keys.entries())
        this.#keep(
          parts,
          key,
          results.map((x) => rowBytes(x, row)),
        );
    }
    return yield* this.engine.run(parts.back, [...own, ...results]);
  }

  #keep({ rows }: Split, key: string, row: readonly Uint8Array[]): void {
    const bytes = row.reduce((sum, { length }) => sum + length, BYTES_OF_AN_ENTRY);
    if (rows.has(key) || bytes > this.#room) return;
    this.#room -= bytes;
    rows.set(
      key,
      row.map((part) => part.slice()),
    );
  }

  /** A graph does not say whether it mixes rows, as a batch's own scale for quantizing does. Running two alone shows it. */
  *#keepsRowsApart(front: Job, batch: readonly Tensor[], results: readonly Tensor[]): Task<boolean> {
    try {
      for (const row of [0, batch[0].dims[0] - 1]) {
        const alone = yield* this.engine.run(
          front,
          batch.map((x) => takeRows(x, [row])),
        );
        if (!results.every((x, position) => agree(alone[position] as Tensor, takeRows(x, [row])))) return false;
      }
      return true;
    } catch (error) {
      if (error instanceof OnnxgradError) return false;
      throw error;
    }
  }
}
