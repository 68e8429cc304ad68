import type { Kernel, Target } from '../../kernels/language/index.js';

export const BLOCK_ALIGNMENT = 64;

/** Memory that never moves. It is aligned, and followed by the slack that kernels may load from. */
export interface MemoryBlock {
  readonly address: number;
  readonly byteLength: number;
}

export interface Address {
  readonly block: MemoryBlock;
  readonly byteOffset: number;
}

export const absoluteAddress = ({ block, byteOffset }: Address): number => block.address + byteOffset;

/** Stands for one of the numbers that a program is bound to: a size, or an address. */
export interface Open {
  readonly index: number;
}

/** Stands for the address of the next launch's arguments. */
export const NEXT_ARGUMENTS = Symbol('next arguments');

export interface Launch {
  readonly kernel: Kernel;
  /** In the order of `flattenArguments`. */
  readonly args: readonly (number | bigint | Address | Open | typeof NEXT_ARGUMENTS)[];
  /** As in a schedule's `Work`. */
  readonly count: number | Open;
  readonly cost: number | Open;
}

/** Goes on at another instruction, unless there is a flag and the byte at it is set. */
export interface Jump {
  readonly to: number;
  readonly unless?: Open;
}

export type Instruction = Launch | Jump;

/** Instructions that are ready to replay. A run gives the position of the launch that failed and ended it, or -1. */
export interface Executable {
  /** It must come before the first run. The caller keeps the memory at open addresses alive. */
  bind(numbers: Float64Array): void;
  run(): number;
  /** The same, off the event loop where the device can. Its blocks must be left alone until it settles. */
  runAsync(): Promise<number>;
  /** A run that also gives the milliseconds of each instruction, over all its turns. */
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
  allocate(byteLength: number): MemoryBlock;
  /** The caller's own memory as a block to read from, where the device can. It is not aligned, and `free` gives it back. */
  borrow?(bytes: Uint8Array): MemoryBlock | undefined;
  /** Memory for a result that the caller will keep, with a block if kernels can write to it. It is not zeroed. */
  allocateResult?(byteLength: number): { readonly buffer: ArrayBuffer; readonly block: MemoryBlock | undefined };
  free(block: MemoryBlock): void;
  /** The block's memory itself. The view holds until the next `allocate` or `prepare` of any device. */
  bytes(block: MemoryBlock, byteOffset?: number, byteLength?: number): Uint8Array;
  /** Compiles the kernels that are new. `prepare` does so too. */
  compile(launches: readonly Pick<Launch, 'kernel'>[]): void;
  prepare(instructions: readonly Instruction[]): Executable;
}

export const MOST_THREADS = 64;
/** Threads that finish early take over chunks from the others, so each starts with several. */
const CHUNKS_PER_THREAD = 4;
export const MOST_CHUNKS = MOST_THREADS * CHUNKS_PER_THREAD;
/** The least work, in vector instructions, that pays for handing it to another thread: about a microsecond. */
const LEAST_CHUNK_COST = 3000;

/** Into how many ranges a launch is cut. */
export function chunkCount(count: number, cost: number, threads: number): number {
  if (threads === 1) return Math.min(count, 1);
  const most = Math.min(count, threads * CHUNKS_PER_THREAD, Math.max(1, Math.floor(cost / LEAST_CHUNK_COST)));
  return most > threads ? most - (most % threads) : most;
}

export const launchesIn = (instructions: readonly Instruction[]): Launch[] =>
  instructions.filter((instruction) => 'kernel' in instruction);

/** The distinct kernels of some launches that `compiled` lacks. */
export function missingKernels(
  launches: readonly Pick<Launch, 'kernel'>[],
  compiled: ReadonlyMap<string, unknown>,
): Kernel[] {
  const missing = launches.filter(({ kernel }) => !compiled.has(kernel.key));
  return [...new Map(missing.map(({ kernel }) => [kernel.key, kernel])).values()];
}
