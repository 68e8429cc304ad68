/** The `webgpu` backend. */

import type { DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Graph, Op } from '../../ir/graph.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { copyOf } from '../../ir/tensor-tools.js';
import { sampleOf } from '../../kernels/sizes/tape.js';
import {
  type Backend,
  type BackendOptions,
  type Segment,
  storageOf,
  type Variable,
  type VariablePorts,
} from '../../runtime/backend.js';
import { finish } from '../../runtime/task.js';
import { type Allocation, touchedBy } from '../compiled/actions.js';
import { ConstantPool, type SetUp } from '../compiled/constant-pool.js';
import type { MemoryPlan } from '../compiled/memory.js';
import { type Binding, CompiledSegment, type Runner } from '../compiled/segment.js';
import { CONSTANT } from '../compiled/steps.js';
import { TraceCache } from '../compiled/trace-cache.js';
import type { Trace } from '../compiled/tracer.js';
import { Device } from './device.js';
import { GPU_KERNELS, KernelSchedule } from './kernels/index.js';
import { Queue } from './queue.js';
import { Replay } from './replay.js';
import type { GpuSchedule, ShaderCall } from './schedule.js';
import { SlotPool, Slots } from './slots.js';
import { WORD_BYTES } from './storage.js';

class BufferVariable implements Variable {
  readonly buffer: GPUBuffer;
  readonly #bytes: number;

  constructor(
    private readonly device: Device,
    private readonly queue: Queue,
    readonly type: DType,
    readonly dims: Dims,
  ) {
    this.#bytes = device.storage.byteLength(type, sizeOf(dims));
    this.buffer = queue.critical(() => device.allocate(this.#bytes));
  }

  async read(): Promise<Tensor> {
    const whole = { buffer: this.buffer, offset: 0, bytes: this.#bytes };
    return (await this.queue.read([whole], (bytes) => this.device.storage.decode(this.type, bytes, this.dims)))[0];
  }

  write(data: Tensor): void {
    this.queue.critical(() => this.queue.write(this.buffer, this.device.storage.encode(data)));
  }
}

/** Where a trace's memory lies. */
interface SlotPlan {
  readonly constants: MemoryPlan['constants'];
  readonly places: readonly number[];
  readonly slotSizes: readonly number[];
}

class WebGpuBackend implements Backend {
  readonly name = 'webgpu';
  readonly threads = 1;
  readonly runsSynchronously = false;
  readonly compilesKernels = true;
  readonly bindsSizes = true;
  readonly #queue: Queue;
  readonly #constants: ConstantPool<GPUBuffer>;
  readonly #slots: SlotPool;
  readonly #traces = new TraceCache();
  readonly #variables = new Set<BufferVariable>();
  #host: Backend | undefined;

  constructor(
    private readonly device: Device,
    private readonly without: ReadonlySet<string>,
    private readonly createHost: () => Backend,
  ) {
    this.#queue = new Queue(device);
    const free = (buffer: GPUBuffer) => this.#queue.free(buffer);
    this.#slots = new SlotPool((bytes) => device.allocate(bytes), free);
    this.#constants = new ConstantPool(free);
  }

  get subgraphBackend(): Backend {
    this.#host ??= this.createHost();
    return this.#host;
  }

  hasKernel(op: Op, inputs: Op['inputs']): boolean {
    return GPU_KERNELS.runs(op, inputs);
  }

  createVariable(initial: Tensor): Variable {
    const variable = new BufferVariable(this.device, this.#queue, initial.type, initial.dims);
    this.#variables.add(variable);
    variable.write(initial);
    return variable;
  }

  freeVariable(variable: Variable): void {
    if (this.#variables.delete(variable as BufferVariable)) this.#queue.free((variable as BufferVariable).buffer);
  }

  /** A buffer for each constant that the set-up fills or passes through. */
  #allocateConstants({ missing, actions, written }: SetUp<ShaderCall>, fresh: Map<Allocation, GPUBuffer>): void {
    for (const allocation of new Set([...missing.values(), ...actions.flatMap(touchedBy)])) {
      if (!written.has(allocation) && this.#constants.blockOf(allocation)) continue;
      const bytes = allocation.data && this.device.storage.encodeConstant(allocation.data);
      const buffer = this.device.allocate(bytes?.length ?? sampleOf(allocation.bytes));
      fresh.set(allocation, buffer);
      // No command uses a new buffer yet, so this write need not wait its turn.
      if (bytes) this.device.write(buffer, 0, bytes);
    }
  }

  /**
   * Takes a trace's memory, compiles its shaders and computes its constants. If the memory is not there, it has queued
   * nothing, so the backend can go on with other plans. `undo` gets what frees each thing that it takes.
   */
  async #prepare(trace: Trace<ShaderCall>, memory: SlotPlan, binding: Binding, undo: (() => void)[]): Promise<Replay> {
    const { device } = this;
    const setUp = this.#constants.setUpFor(memory.constants, trace.setUp);
    const fresh = new Map<Allocation, GPUBuffer>();
    let constantsReplay: Replay | undefined;
    try {
      const { result: replay, firstError } = device.checked(() => {
        const taken = new Map<number, number>();
        const slots = memory.slotSizes.map((size) => {
          taken.set(size, (taken.get(size) ?? -1) + 1);
          const { buffer, release } = this.#slots.borrow(size, taken.get(size) as number);
          undo.push(release);
          return buffer;
        });
        this.#allocateConstants(setUp, fresh);
        const placeOf = (allocation: Allocation): GPUBuffer => {
          if (allocation.variable) return (storageOf(allocation.variable) as BufferVariable).buffer;
          if (allocation.level !== CONSTANT) return slots[memory.places[allocation.index]];
          const standIn = setUp.missing.get(allocation.key) ?? allocation;
          return this.#constants.blockOf(allocation) ?? (fresh.get(standIn) as GPUBuffer);
        };
        const setUpPlace = (allocation: Allocation) => fresh.get(allocation) ?? placeOf(allocation);
        constantsReplay = new Replay(device, this.#queue, { statements: setUp.actions, binding, placeOf: setUpPlace });
        const made = new Replay(device, this.#queue, { statements: trace.everyRun, binding, placeOf });
        undo.push(() => made.dispose());
        return made;
      });
      const error = await firstError;
      if (error) throw error;
      await Promise.all([constantsReplay?.compile(), replay.compile()]);
      await finish((constantsReplay as Replay).run([]));
      for (const allocation of setUp.missing.values()) {
        this.#constants.fill(allocation, fresh.get(allocation) as GPUBuffer);
        fresh.delete(allocation);
      }
      return replay;
    } finally {
      constantsReplay?.dispose();
      for (const buffer of fresh.values()) this.#queue.free(buffer);
    }
  }

  #load(trace: Trace<ShaderCall>, plan: MemoryPlan, { numbers }: Binding): Runner {
    const slots = new Slots(this.device.mostBytes);
    const memory = {
      constants: plan.constants,
      places: plan.layOut(numbers, WORD_BYTES, slots),
      slotSizes: slots.sizes,
    };
    const undo: (() => void)[] = [];
    let ready: { readonly replay: Replay; readonly storages: Binding['storages'] } | undefined;
    const dispose = () => {
      ready = undefined;
      for (const release of undo.splice(0).reverse()) release();
    };
    const run: Runner['run'] = (binding, inputs, mayWait, timings) => {
      if (!mayWait) fail('INVALID_ARGUMENT', 'webgpu cannot run synchronously: use `await executor.run()`.');
      // Bind groups name the buffers of the stream that they were made for.
      if (ready?.storages.some((storage, i) => storage !== binding.storages[i])) dispose();
      if (ready) {
        const { replay } = ready;
        replay.binding = binding;
        for (const [position, { allocation }] of trace.inputs.entries()) replay.write(allocation, inputs[position]);
        for (const { region, tensor } of trace.uploads) {
          if (region.allocation.index >= 0) replay.write(region.allocation, binding.sizes.tensor(tensor));
        }
        return finish(replay.run(trace.outputs, timings));
      }
      const kept = inputs.map(copyOf);
      return this.#prepare(trace, memory, binding, undo).then(
        (replay) => {
          ready = { replay, storages: binding.storages };
          return run(binding, kept, mayWait, timings);
        },
        (error) => {
          dispose();
          throw error;
        },
      );
    };
    return { arenaBytes: slots.size, run, dispose };
  }

  compile(graph: Graph, ports: VariablePorts): Segment {
    const { device, without } = this;
    return new CompiledSegment<ShaderCall, GpuSchedule>(graph, ports, {
      kernels: GPU_KERNELS,
      constants: this.#constants,
      traces: this.#traces,
      without,
      // Sizes decide which buffers a shader binds, so other sizes need other bind groups anyway.
      takesUnknowns: false,
      newSchedule: () => new KernelSchedule(device.storage, device.handle.limits.maxStorageBuffersPerShaderStage),
      load: (trace, memory, sample) => this.#load(trace, memory, sample),
    });
  }

  dispose(): void {
    this.#queue.dispose();
    this.#constants.dispose();
    for (const { buffer } of this.#variables) buffer.destroy();
    this.#variables.clear();
    this.#host?.dispose();
  }
}

/**
 * @param gpu `navigator.gpu`, or what stands for it in Node.
 * @param createHost Makes the CPU backend for the bodies of loops, when the first one runs.
 */
export async function createWebGpuBackend(
  gpu: GPU | undefined,
  { without }: BackendOptions,
  createHost: () => Backend,
): Promise<Backend> {
  if (!gpu)
    fail('BACKEND_UNAVAILABLE', 'There is no WebGPU here. In a browser, it needs a page from https or localhost.');
  return new WebGpuBackend(await Device.of(gpu), without, createHost);
}
