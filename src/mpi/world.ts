/**
 * Keeps the ranks in step. They only ever wait for each other in a meeting, where each says where it is and hands in a
 * value or a failure. So a rank that fails, ends or goes another way is heard at the others' next meeting, whichever it is.
 */
import { type ErrorCode, fail, listLines, OnnxgradError } from '../ir/errors.js';
import { range } from '../ir/shape.js';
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
  readonly #slots: Buffer;

  constructor(private readonly collectives: Collectives) {
    this.rank = collectives.rank;
    this.size = collectives.size;
    this.#slots = Buffer.alloc(this.size * SLOT_BYTES);
  }

  /** `all` has a slot for each rank. A message that is too long for it tells its length, and all try again with more. */
  #exchange(own: Message, all = this.#slots): Message[] {
    const width = all.length / this.size;
    const text = JSON.stringify(own);
    const starts = range(0, this.size).map((rank) => rank * width);
    all.writeUInt32LE(LENGTH_BYTES + Buffer.byteLength(text), starts[this.rank]);
    all.write(text, starts[this.rank] + LENGTH_BYTES, width - LENGTH_BYTES);
    this.collectives.gather(all);
    const lengths = starts.map((start) => all.readUInt32LE(start));
    const longest = Math.max(...lengths);
    if (longest > width) return this.#exchange(own, Buffer.alloc(this.size * longest));
    return starts.map((start, rank) => JSON.parse(all.toString('utf8', start + LENGTH_BYTES, start + lengths[rank])));
  }

  #knownError({ code, message }: Failure, cause?: unknown): OnnxgradError {
    const error = new OnnxgradError(code, message, cause === undefined ? undefined : { cause });
    this.#known.set(error, message);
    return error;
  }

  /** Waits until all ranks are at `place`, and gives each one's value, through JSON. It throws what another rank has failed with. */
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
    const [first, ...others] = this.meet(
      place,
      Object.fromEntries(Object.entries(facts).map(([name, x]) => [name, String(x ?? 'none')])),
    );
    for (const [position, other] of others.entries()) {
      const differing = Object.keys({ ...first, ...other }).filter((name) => first[name] !== other[name]);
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
