/** The device that runs kernels as compiled C. */
import { fail, OnnxgradError } from '../../ir/errors.js';
import { SLACK_BYTES, TARGETS, type Target } from '../../kernels/language/index.js';
import {
  BLOCK_ALIGNMENT,
  type Block,
  chunkCount,
  type Device,
  type Launch,
  MOST_THREADS,
  type Program,
  SLOT_BYTES,
  writeArguments,
} from '../cpu/device.js';
import type { NativeTargetName } from './compiler.js';
import { availableCores } from './cores.js';
import { LAUNCH_FIELDS } from './runtime-source.js';
import { sharedToolchain, type Toolchain } from './toolchain.js';

export interface NativeOptions {
  /** By default, as many as the process may use. */
  readonly threads?: number;
  /** By default, the widest vectors that the processor has. */
  readonly target?: NativeTargetName;
}

/** Blocks are JavaScript's memory, so C never sees a dangling pointer: a program holds on to what it uses. */
const memories = new WeakMap<Block, { buffer: ArrayBuffer; start: number }>();

function memoryOf(block: Block): { buffer: ArrayBuffer; start: number } {
  return memories.get(block) ?? fail('DISPOSED', 'This memory has been freed.');
}

class NativeDevice implements Device {
  readonly target: Target;

  constructor(
    readonly toolchain: Toolchain,
    readonly targetName: NativeTargetName,
    readonly threads: number,
  ) {
    this.target = TARGETS[targetName];
  }

  allocate(byteLength: number): Block {
    let buffer: ArrayBuffer;
    try {
      buffer = new ArrayBuffer(byteLength + BLOCK_ALIGNMENT + SLACK_BYTES);
    } catch (cause) {
      throw new OnnxgradError('OUT_OF_MEMORY', `Cannot allocate ${byteLength} bytes.`, { cause });
    }
    const first = Number(this.toolchain.koffi.address(new Uint8Array(buffer, 0, 1)));
    const block = { address: Math.ceil(first / BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT, byteLength };
    this.toolchain.runtime.preferLargePages(block.address, byteLength);
    memories.set(block, { buffer, start: block.address - first });
    return block;
  }

  free(block: Block): void {
    memories.delete(block);
  }

  bytes(block: Block, byteOffset = 0, byteLength = block.byteLength - byteOffset): Uint8Array {
    const { buffer, start } = memoryOf(block);
    return new Uint8Array(buffer, start + byteOffset, byteLength);
  }

  compile(launches: readonly Pick<Launch, 'kernel'>[]): void {
    this.toolchain.link(this.targetName, launches);
  }

  prepare(launches: readonly Launch[]): Program {
    const { threads, toolchain } = this;
    const { run } = toolchain.runtime;
    const count = launches.length;
    let state: { table: Uint8Array; held: object[] } | undefined = this.#encode(launches);
    const live = () => state ?? fail('DISPOSED', 'This program has been disposed.');
    return {
      run: () => run(live().table, count, threads, null),
      runAsync: () =>
        new Promise((resolve, reject) => {
          // The callback refers to the state, which so outlives a `dispose` during the run.
          const running = live();
          const settle = (error: Error | null, failed: number) => (error && running ? reject(error) : resolve(failed));
          run.async(running.table, count, threads, null, settle);
        }),
      profile() {
        const milliseconds = new Float64Array(new ArrayBuffer(count * Float64Array.BYTES_PER_ELEMENT));
        return { failed: run(live().table, count, threads, milliseconds), milliseconds };
      },
      dispose() {
        state = undefined;
      },
    };
  }

  /** The launch records, followed by their arguments. */
  #encode(launches: readonly Launch[]): { table: Uint8Array; held: object[] } {
    const addresses = this.toolchain.link(this.targetName, launches);
    const block = this.allocate(launches.reduce((sum, { args }) => sum + LAUNCH_FIELDS + args.length, 1) * SLOT_BYTES);
    const table = this.bytes(block);
    const view = new DataView(table.buffer, table.byteOffset, table.byteLength);
    const held = new Set<object>();
    let next = launches.length * LAUNCH_FIELDS * SLOT_BYTES;
    launches.forEach((launch, position) => {
      const code = addresses.get(launch.kernel.key) as number | bigint;
      [code, block.address + next, launch.count, chunkCount(launch, this.threads)].forEach((field, index) => {
        view.setBigInt64((position * LAUNCH_FIELDS + index) * SLOT_BYTES, BigInt(field), true);
      });
      writeArguments(launch, view, next);
      next += launch.args.length * SLOT_BYTES;
      for (const arg of launch.args) if (typeof arg === 'object') held.add(memoryOf(arg.block));
    });
    return { table, held: [...held] };
  }
}

/** Fails with `BACKEND_UNAVAILABLE`, and the reason, where there is no compiler or no koffi. */
export async function createNativeDevice({ threads, target }: NativeOptions = {}): Promise<Device> {
  const toolchain = await sharedToolchain();
  const usable = [...toolchain.compiler.targets.keys()];
  if (target && !usable.includes(target)) {
    fail('BACKEND_UNAVAILABLE', `This processor runs ${usable.join(', ')}, but not ${target}.`);
  }
  return new NativeDevice(toolchain, target ?? usable[0], Math.min(threads ?? availableCores(), MOST_THREADS));
}
