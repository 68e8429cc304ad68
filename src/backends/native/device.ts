/** The device that runs kernels as compiled C. */

import { fail, OnnxgradError } from '../../ir/errors.js';
import { SLACK_BYTES, TARGETS, type Target } from '../../kernels/language/index.js';
import { numberIn } from '../../kernels/sizes/tape.js';
import { ArgumentTable, SLOT_BYTES, wordsOf, writeSlot } from '../cpu/arguments.js';
import {
  BLOCK_ALIGNMENT,
  type Block,
  chunkCount,
  type Device,
  type Instruction,
  type Launch,
  launchesIn,
  MOST_THREADS,
  type Program,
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

const LARGE_PAGE_BYTES = 2 ** 21;

/** Blocks are JavaScript's memory, so C never sees a dangling pointer: a program holds on to what it uses. */
const memories = new WeakMap<Block, { buffer: ArrayBuffer; start: number }>();

function memoryOf(block: Block): { buffer: ArrayBuffer; start: number } {
  return memories.get(block) ?? fail('DISPOSED', 'This memory has been freed.');
}

interface Encoded {
  readonly table: Uint8Array;
  readonly held: readonly object[];
  bind(numbers: Float64Array): void;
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
    if (byteLength >= LARGE_PAGE_BYTES) this.toolchain.runtime.preferLargePages(block.address, byteLength);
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

  prepare(instructions: readonly Instruction[]): Program {
    const { threads, toolchain } = this;
    const { run } = toolchain.runtime;
    const count = instructions.length;
    let state: Encoded | undefined = this.#encode(instructions);
    const live = () => state ?? fail('DISPOSED', 'This program has been disposed.');
    return {
      bind: (numbers) => live().bind(numbers),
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

  /** A record for each instruction, followed by the launches' arguments. */
  #encode(instructions: readonly Instruction[]): Encoded {
    const { threads } = this;
    const launches = launchesIn(instructions);
    const addresses = this.toolchain.link(this.targetName, launches);
    const recordSlots = instructions.length * LAUNCH_FIELDS;
    const block = this.allocate((recordSlots + ArgumentTable.slotsOf(launches) + 1) * SLOT_BYTES);
    const table = this.bytes(block);
    const words = wordsOf(table);
    const args = new ArgumentTable(launches, words, recordSlots);
    const starts = args.starts.values();
    for (const [position, instruction] of instructions.entries()) {
      if ('to' in instruction) continue;
      writeSlot(words, position * LAUNCH_FIELDS, Number(addresses.get(instruction.kernel.key)));
      writeSlot(words, position * LAUNCH_FIELDS + 1, block.address + (starts.next().value as number) * SLOT_BYTES);
    }
    const bind = (numbers: Float64Array) => {
      args.bind(words, numbers);
      for (let position = 0; position < instructions.length; position++) {
        const instruction = instructions[position];
        const record = position * LAUNCH_FIELDS;
        if ('to' in instruction) {
          writeSlot(words, record + 1, numberIn(numbers, instruction.unless ?? 0));
          writeSlot(words, record + 2, instruction.to);
          continue;
        }
        const count = numberIn(numbers, instruction.count);
        writeSlot(words, record + 2, count);
        writeSlot(words, record + 3, chunkCount(count, numberIn(numbers, instruction.cost), threads));
      }
    };
    const used = launches.flatMap(({ args }) =>
      args.flatMap((arg) => (typeof arg === 'object' && 'block' in arg ? arg.block : [])),
    );
    return { table, held: Array.from(new Set(used), memoryOf), bind };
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
