/**
 * Keeps the ranks in step. They only ever wait for each other in a meeting, where each says where it is and hands in a
 * value or a failure. So a rank that fails, ends or goes another way is heard at the others' next meeting, whichever it is.
 */
import { deserialize, serialize } from 'node:v8';
import { type ErrorCode, fail, listLines, OnnxgradError } from '../ir/errors.js';
import type { Collectives, Summable } from './library.js';

interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
}

interface Message {
  readonly place: string;
  readonly value?: unknown;
  readonly failure?: Failure;
}

/** What has to be the same on all ranks, by what a message calls it. */
export type Facts = Readonly<Record<string, unknown>>;

const END = 'its end';
const LENGTH_BYTES = 4;
/** Messages up to this size take one exchange. Those of a step do. */
const SLOT_BYTES = 512;

const failureOf = (error: unknown): Failure =>
  error instanceof OnnxgradError
    ? { code: error.code, message: error.message }
    : { code: 'REPLICA_FAILED', message: String(error) };

/** The failure that all ranks end with. A fault counts for more than a request to stop. */
function chooseFailure(messages: readonly Message[]): (Failure & { readonly rank: number }) | undefined {
  const failures = messages.flatMap(({ failure }, rank) => (failure ? { ...failure, rank } : []));
  const chosen = failures.find(({ code }) => code !== 'ABORTED') ?? failures[0];
  if (!chosen || messages.every(({ failure }) => failure?.message === chosen.message)) return chosen;
  return { ...chosen, message: `Rank ${chosen.rank}: ${chosen.message}` };
}

export class World {
  readonly rank: number;
  readonly size: number;
  /** The errors that all ranks know of, each with the message that they have for it. */
  readonly #known = new WeakMap<object, string>();

  constructor(private readonly collectives: Collectives) {
    this.rank = collectives.rank;
    this.size = collectives.size;
  }

  #exchange(own: Message): Message[] {
    const encoded = serialize(own);
    for (let width = SLOT_BYTES; ; ) {
      const slot = Buffer.allocUnsafeSlow(width).fill(0);
      slot.writeUInt32LE(LENGTH_BYTES + encoded.length);
      encoded.copy(slot, LENGTH_BYTES);
      const all = Buffer.from(this.collectives.gather(slot).buffer);
      const slots = Array.from({ length: this.size }, (_, rank) => all.subarray(rank * width, (rank + 1) * width));
      const longest = Math.max(...slots.map((one) => one.readUInt32LE()));
      if (longest <= width) return slots.map((one) => deserialize(one.subarray(LENGTH_BYTES, one.readUInt32LE())));
      width = longest;
    }
  }

  #knownError({ code, message }: Failure, cause?: unknown): OnnxgradError {
    const error = new OnnxgradError(code, message, cause === undefined ? undefined : { cause });
    this.#known.set(error, message);
    return error;
  }

  /** Waits until all ranks are at `place`, and gives the value of each. It throws what another rank has failed with. */
  meet<T>(place: string, value?: T): T[] {
    const messages = this.#exchange({ place, value });
    const failure = chooseFailure(messages);
    if (failure) throw this.#knownError(failure);
    const stray = messages.findIndex((message) => message.place !== messages[0].place);
    if (stray < 0) return messages.map((message) => message.value as T);
    const places = `rank 0 is at ${messages[0].place}, and rank ${stray} at ${messages[stray].place}`;
    const advice = 'All must make the same calls in the same order, on the same data.';
    throw this.#knownError({ code: 'REPLICA_MISMATCH', message: `The ranks are out of step: ${places}. ${advice}` });
  }

  /** Refuses to go on unless all ranks have the same facts. Each is a number, a string or the like. */
  agree(place: string, facts: Facts): void {
    const [first, ...others] = this.meet(place, facts);
    for (const [position, other] of others.entries()) {
      const differing = Object.keys({ ...first, ...other }).filter((name) => !Object.is(first[name], other[name]));
      if (differing.length === 0) continue;
      const lines = differing.map((name) => `${name}: ${first[name] ?? 'none'} and ${other[name] ?? 'none'}`);
      fail('REPLICA_MISMATCH', `Ranks 0 and ${position + 1} differ at ${place}, in${listLines(lines)}`);
    }
  }

  /** It has to follow a meeting at once, with no failure possible between them. */
  sum(bytes: Uint8Array, type: Summable): void {
    this.collectives.sum(bytes, type);
  }

  /** Gives the bytes that rank 0 has. */
  broadcast(place: string, own: Uint8Array | undefined): Uint8Array {
    const [length] = this.meet(place, own?.length);
    const bytes = own ?? new Uint8Array(length as number);
    this.collectives.broadcast(bytes);
    return bytes;
  }

  /** Runs work that all ranks do. If it fails here, the others fail with that message at their next meeting. */
  async together<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      throw this.#tell(error);
    }
  }

  #tell(error: unknown): unknown {
    const known = this.#known.get(error as object);
    // The message has the place where it arose, so the place that it passed through here is taken off again.
    if (known !== undefined) return Object.assign(error as Error, { message: known });
    const failure = chooseFailure(this.#exchange({ place: 'a failure', failure: failureOf(error) }));
    const { rank, ...chosen } = failure as Failure & { readonly rank: number };
    // The program's own error stays what it is, with its class and its stack.
    if (rank !== this.rank || !(error instanceof Error) || error instanceof OnnxgradError)
      return this.#knownError(chosen, error);
    this.#known.set(error, error.message);
    return error;
  }

  /** Stays until all ranks have ended, and tells those that still wait for this one that it has. */
  leave(error?: unknown): void {
    const own = { place: END, failure: error === undefined ? undefined : failureOf(error) };
    while (this.#exchange(own).some(({ place }) => place !== END));
    this.collectives.finalize();
  }
}
