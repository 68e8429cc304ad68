/** The device that runs kernels as WebAssembly. */

import { fail } from '../../ir/errors.js';
import { defineKernel, fma, TARGETS, type Target, updates } from '../../kernels/language/index.js';
import { numberIn } from '../../kernels/sizes/tape.js';
import { ArgumentTable, SLOT_BYTES, wordsOf } from '../cpu/arguments.js';
import {
  chunkCount,
  type Device,
  type Executable,
  type Instruction,
  type Jump,
  type Launch,
  launchesIn,
  type MemoryBlock,
  MOST_THREADS,
  missingKernels,
} from '../cpu/device.js';
import { Heap } from './heap.js';
import { encodeModule, instantiate } from './module.js';
import { Pool, type SharedWork, type SpawnWorker } from './pool.js';

export interface WasmOptions {
  /** 1 by default. */
  readonly threads?: number;
  /** Without it there is one thread. */
  readonly spawnWorker?: SpawnWorker;
  /** What to give as the reason if `spawnWorker` is missing. */
  readonly whyNoWorkers?: string;
  /** By default, relaxed SIMD where the engine has it. */
  readonly target?: 'simd128' | 'relaxedSimd';
}

/** What all devices share. */
interface Engine {
  readonly heap: Heap;
  /** Absent where there is no shared memory. */
  readonly pool?: Pool;
  readonly targets: readonly Target[];
  readonly modules: WebAssembly.Module[];
  readonly kernels: Map<Target, Map<string, Pick<SharedWork, 'run' | 'kernel'>>>;
}

const probe = defineKernel('probe', '', { x: updates('float32') }, (k, { x }) => {
  const value = x.load(0, k.target);
  x.store(0, fma(value, value, value), k.target);
});

function startEngine(): Engine {
  const runs = (target: Target) => globalThis.WebAssembly?.validate(encodeModule([probe.build(target)], false));
  const targets = [TARGETS.relaxedSimd, TARGETS.simd128].filter(runs);
  if (targets.length === 0) fail('BACKEND_UNAVAILABLE', 'This JavaScript engine has no WebAssembly SIMD.');
  try {
    new WebAssembly.Module(encodeModule([probe.build(targets[0])], false));
  } catch (error) {
    // A content security policy without 'wasm-unsafe-eval' lets a module be validated, but not compiled.
    fail('BACKEND_UNAVAILABLE', `WebAssembly may not be compiled here: ${(error as Error).message}`);
  }
  const heap = new Heap(typeof SharedArrayBuffer === 'function' && globalThis.crossOriginIsolated !== false);
  return { heap, pool: heap.shared ? new Pool(heap.memory) : undefined, targets, modules: [], kernels: new Map() };
}

class WasmDevice implements Device {
  threads = 1;
  threadsReason?: string;

  constructor(
    readonly engine: Engine,
    readonly target: Target,
    readonly options: WasmOptions,
  ) {
    const { threads = 1, spawnWorker, whyNoWorkers = 'There are no workers here.' } = options;
    if (threads === 1) return;
    if (!engine.pool) this.threadsReason = 'There is no shared memory: the page is not cross-origin isolated.';
    else if (!spawnWorker) this.threadsReason = whyNoWorkers;
    else this.threads = Math.min(threads, MOST_THREADS);
  }

  allocate(byteLength: number): MemoryBlock {
    return this.engine.heap.allocate(byteLength);
  }

  free(block: MemoryBlock): void {
    this.engine.heap.free(block);
  }

  bytes(block: MemoryBlock, byteOffset = 0, byteLength = block.byteLength - byteOffset): Uint8Array {
    return this.engine.heap.bytes(block, byteOffset, byteLength);
  }

  prepare(instructions: readonly Instruction[]): Executable {
    const { heap, pool } = this.engine;
    const launches = launchesIn(instructions);
    const kernels = this.compile(launches);
    const table = heap.allocate(ArgumentTable.slotsOf(launches) * SLOT_BYTES);
    const words = () => wordsOf(heap.bytes(table, 0, table.byteLength));
    const args = new ArgumentTable(launches, words(), table.address, 0);
    const starts = args.starts.values();
    const jobs = instructions.map((instruction): SharedWork | { to: number; flag: number } => {
      if ('to' in instruction) return { to: instruction.to, flag: 0 };
      const { run, kernel } = kernels.get(instruction.kernel.key) as SharedWork;
      return {
        run,
        kernel,
        args: (table.address + (starts.next().value as number) * SLOT_BYTES) | 0,
        count: 0,
        chunks: 0,
      };
    });
    const bind = (numbers: Float64Array) => {
      args.bind(words(), numbers);
      let isShared = false;
      for (let position = 0; position < jobs.length; position++) {
        const job = jobs[position];
        if ('to' in job) {
          job.flag = numberIn(numbers, (instructions[position] as Jump).unless ?? 0);
          continue;
        }
        const { count, cost } = instructions[position] as Launch;
        job.count = numberIn(numbers, count);
        job.chunks = chunkCount(job.count, numberIn(numbers, cost), this.threads);
        isShared ||= job.chunks > 1;
      }
      if (isShared) this.#staff();
    };

    // While the program lives, its launches keep their blocks from being collected.
    let held: readonly Instruction[] | undefined = instructions;
    const run = (times?: Float64Array) => {
      if (!held) fail('DISPOSED', 'This program has been disposed.');
      const memory = new Uint8Array(heap.memory.buffer);
      for (let position = 0; position < jobs.length; position++) {
        const job = jobs[position];
        if ('to' in job) {
          if (!job.flag || !memory[job.flag]) position = job.to - 1;
          continue;
        }
        const start = times ? performance.now() : 0;
        const failed =
          job.chunks > 1 ? pool?.share(job, this.threads) : job.chunks > 0 && job.run(job.args, 0, job.count, 0);
        if (times) times[position] += performance.now() - start;
        if (failed) return position;
      }
      return -1;
    };
    return {
      bind,
      run: () => run(),
      runAsync: async () => run(),
      profile() {
        const milliseconds = new Float64Array(jobs.length);
        return { failed: run(milliseconds), milliseconds };
      },
      dispose() {
        held = undefined;
        heap.free(table);
      },
    };
  }

  /** Workers start with the first program that has work for them. */
  #staff(): void {
    try {
      this.engine.pool?.staff(this.threads, this.options.spawnWorker as SpawnWorker, this.engine.modules);
    } catch (error) {
      this.threadsReason = `A worker could not start: ${(error as Error).message}`;
    }
  }

  compile(launches: readonly Pick<Launch, 'kernel'>[]): ReadonlyMap<string, Pick<SharedWork, 'run' | 'kernel'>> {
    const { heap, kernels, modules } = this.engine;
    const compiled = kernels.get(this.target) ?? new Map();
    kernels.set(this.target, compiled);
    const missing = missingKernels(launches, compiled);
    if (missing.length === 0) return compiled;
    const programs = missing.map((kernel) => kernel.build(this.target));
    const module = new WebAssembly.Module(encodeModule(programs, heap.shared));
    const first = [...kernels.values()].reduce((sum, { size }) => sum + size, 0);
    instantiate(module, heap.memory).forEach((run, position) => {
      compiled.set(missing[position].key, { run, kernel: first + position });
    });
    modules.push(module);
    return compiled;
  }
}

let engine: Engine | undefined;

export function createWasmDevice(options: WasmOptions = {}): Device {
  engine ??= startEngine();
  const target = options.target ? TARGETS[options.target] : engine.targets[0];
  if (!engine.targets.includes(target)) fail('BACKEND_UNAVAILABLE', `This JavaScript engine has no ${target.name}.`);
  return new WasmDevice(engine, target, options);
}
