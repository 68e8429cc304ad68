/** The device that runs kernels as machine code. */

import { Buffer } from 'node:buffer';
import { fail, OnnxgradError } from '../../ir/errors.js';
import { SLACK_BYTES, TARGETS, type Target } from '../../kernels/language/index.js';
import { numberIn } from '../../kernels/sizes/tape.js';
import { ArgumentTable, SLOT_BYTES, wordsOf, writeSlot } from '../cpu/arguments.js';
import {
  BLOCK_ALIGNMENT,
  chunkCount,
  type Device,
  type Executable,
  type Instruction,
  type Launch,
  launchesIn,
  type MemoryBlock,
  MOST_THREADS,
  missingKernels,
  type Open,
} from '../cpu/device.js';
import { availableCores } from './cores.js';
import type { NativeTargetName } from './features.js';
import { type Host, type Linker, sharedHost } from './host.js';
import { LAUNCH } from './pool.js';
import { HEADER, HEADER_WORDS, JUMP, RECORD_WORDS } from './run.js';

export interface NativeOptions {
  /** By default, as many as the process may use. */
  readonly threads?: number;
  /** By default, the widest vectors that the processor has. */
  readonly target?: NativeTargetName;
}

/** Blocks are JavaScript's memory, so a kernel never sees a dangling pointer: a program holds on to what it uses. */
const memories = new WeakMap<MemoryBlock, { buffer: ArrayBuffer; start: number }>();

function memoryOf(block: MemoryBlock): { buffer: ArrayBuffer; start: number } {
  return memories.get(block) ?? fail('DISPOSED', 'This memory has been freed.');
}

function orOutOfMemory<T>(byteLength: number, allocate: () => T): T {
  try {
    return allocate();
  } catch (cause) {
    throw new OnnxgradError('OUT_OF_MEMORY', `Cannot allocate ${byteLength} bytes.`, { cause });
  }
}

/** The smallest that any system has. */
const PAGE_BYTES = 4096;

const keyOf = (size: number | Open): string => (typeof size === 'number' ? `${size}` : `n${size.index}`);

interface Encoded {
  readonly table: Int32Array;
  readonly held: readonly object[];
  bind(numbers: Float64Array): void;
}

export class NativeDevice implements Device {
  constructor(
    private readonly host: Host,
    private readonly linker: Linker,
    readonly target: Target,
    readonly threads: number,
  ) {}

  allocate(byteLength: number): MemoryBlock {
    const buffer = orOutOfMemory(byteLength, () => new ArrayBuffer(byteLength + BLOCK_ALIGNMENT + SLACK_BYTES));
    const first = Number(this.host.koffi.address(new Uint8Array(buffer, 0, 1)));
    const block = { address: Math.ceil(first / BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT, byteLength };
    this.host.system.preferLargePages(block.address, byteLength);
    memories.set(block, { buffer, start: block.address - first });
    return block;
  }

  borrow({ buffer, byteOffset, byteLength }: Uint8Array): MemoryBlock | undefined {
    if (!(buffer instanceof ArrayBuffer) || byteLength < PAGE_BYTES) return undefined;
    const address = Number(this.host.koffi.address(new Uint8Array(buffer, byteOffset, 1)));
    // Kernels load past the end, which is safe only within the page of the last byte.
    if (((address + byteLength - 1) % PAGE_BYTES) + SLACK_BYTES >= PAGE_BYTES) return undefined;
    const block = { address, byteLength };
    memories.set(block, { buffer, start: byteOffset });
    return block;
  }

  allocateResult(byteLength: number): { buffer: ArrayBuffer; block: MemoryBlock | undefined } {
    const bytes = orOutOfMemory(byteLength, () => Buffer.allocUnsafeSlow(byteLength));
    const block = this.borrow(bytes);
    if (block) this.host.system.preferLargePages(block.address, byteLength);
    return { buffer: bytes.buffer as ArrayBuffer, block };
  }

  free(block: MemoryBlock): void {
    memories.delete(block);
  }

  bytes(block: MemoryBlock, byteOffset = 0, byteLength = block.byteLength - byteOffset): Uint8Array {
    const { buffer, start } = memoryOf(block);
    return new Uint8Array(buffer, start + byteOffset, byteLength);
  }

  compile(launches: readonly Pick<Launch, 'kernel'>[]): void {
    const { linker } = this;
    const kernels = missingKernels(launches, linker.addresses);
    if (kernels.length === 0) return;
    for (const [position, address] of linker.link(kernels).entries())
      linker.addresses.set(kernels[position].key, address);
  }

  prepare(instructions: readonly Instruction[]): Executable {
    const { run } = this.host;
    let state: Encoded | undefined = this.#encode(instructions);
    const live = () => state ?? fail('DISPOSED', 'This program has been disposed.');
    const outcomeOf = ({ table }: Encoded) => table[2 * HEADER.failed];
    const runNow = () => {
      run(live().table);
      return outcomeOf(live());
    };
    return {
      bind: (numbers) => live().bind(numbers),
      run: runNow,
      runAsync: () =>
        new Promise((resolve, reject) => {
          // The callback refers to the state, which so outlives a `dispose` during the run.
          const running = live();
          run.async(running.table, (error: Error | null) => (error ? reject(error) : resolve(outcomeOf(running))));
        }),
      profile: () => {
        const { table } = live();
        const times = this.allocate(instructions.length * Float64Array.BYTES_PER_ELEMENT);
        writeSlot(table, HEADER.times, times.address);
        const failed = runNow();
        writeSlot(table, HEADER.times, 0);
        return { failed, milliseconds: new Float64Array(this.bytes(times).slice().buffer) };
      },
      dispose() {
        state = undefined;
      },
    };
  }

  /** The header, a record for each instruction, and the launches' arguments. */
  #encode(instructions: readonly Instruction[]): Encoded {
    const { threads } = this;
    const launches = launchesIn(instructions);
    this.compile(launches);
    const recordAt = (position: number) => HEADER_WORDS + position * RECORD_WORDS;
    const firstArgument = recordAt(instructions.length);
    const block = this.allocate((firstArgument + ArgumentTable.slotsOf(launches)) * SLOT_BYTES);
    const table = wordsOf(this.bytes(block));
    writeSlot(table, HEADER.address, block.address);
    writeSlot(table, HEADER.records, instructions.length);
    writeSlot(table, HEADER.threads, threads);
    const args = new ArgumentTable(launches, table, block.address, firstArgument);
    const starts = args.starts.values();
    // Pairs of a slot and what goes into it.
    const flags: [number, Open][] = [];
    const alike = new Map<string, { readonly launch: Launch; readonly records: number[] }>();
    for (const [position, instruction] of instructions.entries()) {
      const record = recordAt(position);
      if ('to' in instruction) {
        writeSlot(table, record + JUMP.to, instruction.to);
        if (instruction.unless) flags.push([record + JUMP.unless, instruction.unless]);
        continue;
      }
      writeSlot(table, record + LAUNCH.kernel, this.linker.addresses.get(instruction.kernel.key) as number);
      writeSlot(table, record + LAUNCH.arguments, block.address + (starts.next().value as number) * SLOT_BYTES);
      const key = `${keyOf(instruction.count)} ${keyOf(instruction.cost)}`;
      if (!alike.has(key)) alike.set(key, { launch: instruction, records: [] });
      alike.get(key)?.records.push(record);
    }
    const bind = (numbers: Float64Array) => {
      args.bind(table, numbers);
      for (const [slot, flag] of flags) writeSlot(table, slot, numberIn(numbers, flag));
      for (const { launch, records } of alike.values()) {
        const count = numberIn(numbers, launch.count);
        const chunks = chunkCount(count, numberIn(numbers, launch.cost), threads);
        for (const record of records) {
          writeSlot(table, record + LAUNCH.count, count);
          writeSlot(table, record + LAUNCH.chunks, chunks);
        }
      }
    };
    const used = launches.flatMap(({ args }) =>
      args.flatMap((arg) => (typeof arg === 'object' && 'block' in arg ? arg.block : [])),
    );
    return { table, held: Array.from(new Set(used), memoryOf), bind };
  }
}

/**
 * Fails with `BACKEND_UNAVAILABLE`, and the reason, where koffi is missing, or the processor or the system will
 * not do.
 */
export async function createNativeDevice({ threads, target }: NativeOptions = {}): Promise<Device> {
  const host = await sharedHost();
  const name = target ?? host.targets[0];
  if (!host.targets.includes(name)) {
    fail('BACKEND_UNAVAILABLE', `This processor runs ${host.targets.join(', ')}, but not ${name}.`);
  }
  return new NativeDevice(
    host,
    host.linkerFor(name),
    TARGETS[name],
    Math.min(threads ?? availableCores(), MOST_THREADS),
  );
}
