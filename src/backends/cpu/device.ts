/** What the runtime needs of a processor: memory, and a way to run lists of kernel launches. */
import { isFloat } from '../../ir/dtype.js';
import { type Kernel, PointerParameter, type Target } from '../../kernels/language/index.js';

export const BLOCK_ALIGNMENT = 64;

/** Memory that never moves. It is aligned, and followed by the slack that kernels may load from. */
export interface Block {
  readonly address: number;
  readonly byteLength: number;
}

export interface Address {
  readonly block: Block;
  readonly byteOffset: number;
}

export interface Launch {
  readonly kernel: Kernel;
  /** In the order of `flattenArguments`. */
  readonly args: readonly (number | bigint | Address)[];
  /** As in a schedule's `Work`. */
  readonly count: number;
  readonly cost: number;
}

/** Launches that are ready to replay. A run gives the position of the launch that failed and ended it, or -1. */
export interface Program {
  run(): number;
  /** The same, off the event loop where the device can. Its blocks must be left alone until it settles. */
  runAsync(): Promise<number>;
  /** A run that also gives the milliseconds of each launch. */
  profile(): { failed: number; milliseconds: Float64Array };
  dispose(): void;
}

/** Devices are cheap: all those of a kind share their compiled kernels and their threads. */
export interface Device {
  readonly target: Target;
  readonly threads: number;
  /** Why there are fewer threads than were asked for, if there are. */
  readonly threadsReason?: string;
  /** Zeroed memory. A block that nothing refers to any more is freed in the end, even without `free`. */
  allocate(byteLength: number): Block;
  free(block: Block): void;
  /** The block's memory itself. The view holds until the next `allocate` or `prepare` of any device. */
  bytes(block: Block, byteOffset?: number, byteLength?: number): Uint8Array;
  /** Compiles the kernels that are new. `prepare` does so too. */
  compile(launches: readonly Pick<Launch, 'kernel'>[]): void;
  prepare(launches: readonly Launch[]): Program;
}

export const MOST_THREADS = 64;
/** Threads that finish early take over chunks from the others, so each starts with several. */
const CHUNKS_PER_THREAD = 4;
export const MOST_CHUNKS = MOST_THREADS * CHUNKS_PER_THREAD;
/** The least work, in vector instructions, that pays for handing it to another thread: a few microseconds. */
const LEAST_CHUNK_COST = 12_000;

/** Into how many ranges a launch is cut. */
export function chunkCount({ count, cost }: Launch, threads: number): number {
  if (threads === 1) return Math.min(count, 1);
  const most = Math.min(count, threads * CHUNKS_PER_THREAD, Math.max(1, Math.floor(cost / LEAST_CHUNK_COST)));
  return most > threads ? most - (most % threads) : most;
}

export const SLOT_BYTES = 8;

const floatSlots = new Map<string, readonly boolean[]>();

function holdsFloats(signature: unknown): boolean[] {
  if (signature instanceof PointerParameter || signature === 'index') return [false];
  if (typeof signature === 'string') return [isFloat(signature as Parameters<typeof isFloat>[0])];
  return Object.values(signature as object).flatMap(holdsFloats);
}

/** Writes a launch's arguments as kernels read them: a slot each, with a float64 or an int64 in it. */
export function writeArguments({ kernel, args }: Launch, memory: DataView, byteOffset: number): void {
  const floats = floatSlots.get(kernel.key) ?? holdsFloats(kernel.signature);
  floatSlots.set(kernel.key, floats);
  if (floats.length !== args.length) throw new Error(`${kernel.name} takes ${floats.length} arguments.`);
  args.forEach((arg, slot) => {
    const at = byteOffset + slot * SLOT_BYTES;
    if (floats[slot]) memory.setFloat64(at, Number(arg), true);
    else memory.setBigInt64(at, BigInt(typeof arg === 'object' ? arg.block.address + arg.byteOffset : arg), true);
  });
}

/** The distinct kernels of some launches that `compiled` lacks. */
export function missingKernels(
  launches: readonly Pick<Launch, 'kernel'>[],
  compiled: ReadonlyMap<string, unknown>,
): Kernel[] {
  const missing = launches.filter(({ kernel }) => !compiled.has(kernel.key));
  return [...new Map(missing.map(({ kernel }) => [kernel.key, kernel])).values()];
}
