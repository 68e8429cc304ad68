/** The `webgpu` backend. */
import type { DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Graph, Op } from '../../ir/graph.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { copyOf } from '../../ir/tensor-tools.js';
import type { Backend, BackendOptions, Bindings, Segment, Variable } from '../../runtime/backend.js';
import { finish } from '../../runtime/task.js';
import { ConstantPool } from '../compiled/constant-pool.js';
import { lower } from '../compiled/lower.js';
import { type MemoryPlan, planMemory } from '../compiled/memory.js';
import type { Buffer } from '../compiled/steps.js';
import { Device } from './device.js';
import { GPU_KERNELS, KernelSchedule } from './kernels/index.js';
import { Queue } from './queue.js';
import { Replay } from './replay.js';
import type { GpuSchedule } from './schedule.js';
import { SlotPool, Slots } from './slots.js';
import { WORD_BYTES } from './storage.js';
import type { ShaderCall } from './wgsl/module.js';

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
    this.buffer = queue.vital(() => device.allocate(this.#bytes));
  }

  async read(): Promise<Tensor> {
    const whole = { buffer: this.buffer, offset: 0, bytes: this.#bytes };
    return (await this.queue.read([whole], (bytes) => this.device.storage.decode(this.type, bytes, this.dims)))[0];
  }

  write(data: Tensor): void {
    this.queue.vital(() => this.queue.write(this.buffer, this.device.storage.encode(data)));
  }
}

class WebGpuBackend implements Backend {
  readonly name = 'webgpu';
  readonly threads = 1;
  readonly #queue: Queue;
  readonly #constants: ConstantPool<ShaderCall, GPUBuffer>;
  readonly #slots: SlotPool;
  readonly #variables: BufferVariable[] = [];
  #host: Backend | undefined;

  constructor(
    private readonly device: Device,
    private readonly without: ReadonlySet<string>,
    private readonly createHost: () => Backend,
  ) {
    this.#queue = new Queue(device);
    const free = (buffer: GPUBuffer) => this.#queue.free(buffer);
    this.#slots = new SlotPool((bytes) => device.allocate(bytes), free);
    this.#constants = new ConstantPool({
      allocate(bytes, data) {
        const buffer = device.allocate(bytes);
        // No command uses a new buffer yet, so this write need not wait its turn.
        if (data) device.write(buffer, 0, device.storage.encode(data));
        return buffer;
      },
      free,
      callKey: ({ body, sizes, groups }) => `${body} ${sizes} ${groups}`,
    });
  }

  get host(): Backend {
    this.#host ??= this.createHost();
    return this.#host;
  }

  hasKernel(op: Op, inputs: Op['inputs']): boolean {
    return GPU_KERNELS.roleOf(op, inputs) !== undefined;
  }

  createVariable(initial: Tensor): Variable {
    const variable = new BufferVariable(this.device, this.#queue, initial.type, initial.dims);
    this.#variables.push(variable);
    variable.write(initial);
    return variable;
  }

  /**
   * Takes a plan's memory, compiles its shaders and computes its constants. If the memory is not there, it has queued
   * nothing, so the backend can go on with other plans. `undo` gets what frees each thing that it takes.
   */
  async #prepare(memory: MemoryPlan<ShaderCall>, { sizes }: Slots, undo: (() => void)[]): Promise<Replay> {
    const { device } = this;
    const { result, verdict } = device.checked(() => {
      const taken = new Map<number, number>();
      const slots = sizes.map((size) => {
        taken.set(size, (taken.get(size) ?? -1) + 1);
        const { buffer, release } = this.#slots.borrow(size, taken.get(size) as number);
        undo.push(release);
        return buffer;
      });
      const constants = this.#constants.borrow(memory);
      undo.push(constants.release);
      const placeOf = (buffer: Buffer): GPUBuffer =>
        (buffer.variable as BufferVariable | undefined)?.buffer ??
        constants.blocks.get(buffer) ??
        slots[memory.offsets.get(buffer) as number];
      const [setUp, replay] = [constants.steps, memory.everyRun].map((steps) => {
        const made = new Replay(device, this.#queue, { steps, placeOf });
        undo.push(() => made.dispose());
        return made;
      });
      return { constants, setUp, replay };
    });
    const error = await verdict;
    if (error) throw error;
    await Promise.all([result.setUp.compile(), result.replay.compile()]);
    await finish(result.setUp.run([]));
    result.constants.commit();
    return result.replay;
  }

  compile(graph: Graph, bindings: Bindings): Segment {
    const { device, without } = this;
    const schedule = new KernelSchedule(device.storage, device.handle.limits.maxStorageBuffersPerShaderStage);
    const lowered = lower<ShaderCall, GpuSchedule>(graph, bindings, schedule, GPU_KERNELS, without);
    const slots = new Slots(device.mostBytes);
    const memory = planMemory(lowered, schedule, WORD_BYTES, without, slots);
    const undo: (() => void)[] = [];
    let replay: Replay | undefined;
    const dispose = () => {
      for (const release of undo.splice(0).reverse()) release();
    };
    const run: Segment['run'] = (inputs, mayWait, timings) => {
      if (!mayWait) fail('INVALID_ARGUMENT', 'webgpu cannot run synchronously: use `await executor.run()`.');
      const ready = replay;
      if (ready) {
        for (const [position, view] of lowered.inputs.entries()) ready.write(view, inputs[position]);
        return finish(ready.run(lowered.outputs, timings));
      }
      const kept = inputs.map(copyOf);
      return this.#prepare(memory, slots, undo).then(
        (prepared) => {
          replay = prepared;
          return run(kept, mayWait, timings);
        },
        (error) => {
          dispose();
          throw error;
        },
      );
    };
    return { arenaBytes: memory.arenaBytes, ownsResults: true, run, dispose };
  }

  dispose(): void {
    this.#queue.dispose();
    for (const { buffer } of this.#variables.splice(0)) buffer.destroy();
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
