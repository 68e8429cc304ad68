/** What `native` and `wasm` are, above their devices. */
import { byteLength, type DType } from '../../ir/dtype.js';
import type { Graph, Op } from '../../ir/graph.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import type { Backend, BackendName, Bindings, KernelTiming, Segment, Variable } from '../../runtime/backend.js';
import { finish, type Task } from '../../runtime/task.js';
import { ConstantPool } from '../compiled/constant-pool.js';
import { lower } from '../compiled/lower.js';
import { planMemory } from '../compiled/memory.js';
import type { Buffer } from '../compiled/steps.js';
import { type Address, BLOCK_ALIGNMENT, type Block, type Device } from './device.js';
import { CPU_KERNELS } from './kernels.js';
import { Replay } from './replay.js';
import { CpuSchedule, type KernelCall } from './schedule.js';
import { computeConstants } from './set-up.js';

class BlockVariable implements Variable {
  readonly block: Block;

  constructor(
    private readonly device: Device,
    readonly type: DType,
    readonly dims: Dims,
  ) {
    this.block = device.allocate(byteLength(type, sizeOf(dims)));
  }

  read(): Tensor {
    return tensorOfBytes(this.type, this.device.bytes(this.block), this.dims);
  }

  write(data: Tensor): void {
    this.device.bytes(this.block).set(bytesOf(data));
  }
}

export class CpuBackend implements Backend {
  readonly #constants: ConstantPool<KernelCall, Block>;
  readonly #variables: BlockVariable[] = [];
  /** The replays that point into the arena. */
  readonly #replays = new Map<object, Replay>();
  /** One for all plans, since they never run at the same time. */
  #arena: Block | undefined;

  constructor(
    readonly name: BackendName,
    private readonly device: Device,
    private readonly without: ReadonlySet<string>,
  ) {
    this.#constants = new ConstantPool({
      allocate(bytes, data) {
        const block = device.allocate(bytes);
        if (data) device.bytes(block).set(bytesOf(data));
        return block;
      },
      free: (block) => device.free(block),
      callKey: ({ kernel, args, count }) => `${kernel.key} ${count} ${args.filter((arg) => typeof arg !== 'object')}`,
    });
  }

  get threads(): number {
    return this.device.threads;
  }

  get threadsReason(): string | undefined {
    return this.device.threadsReason;
  }

  hasKernel(op: Op, inputs: Op['inputs']): boolean {
    return CPU_KERNELS.roleOf(op, inputs) !== undefined;
  }

  createVariable(initial: Tensor): Variable {
    const variable = new BlockVariable(this.device, initial.type, initial.dims);
    variable.write(initial);
    this.#variables.push(variable);
    return variable;
  }

  #arenaOf(bytes: number): Block {
    if (this.#arena && this.#arena.byteLength >= bytes) return this.#arena;
    this.#dropArena();
    this.#arena = this.device.allocate(bytes);
    return this.#arena;
  }

  #dropArena(): void {
    for (const replay of this.#replays.values()) replay.dispose();
    this.#replays.clear();
    if (this.#arena) this.device.free(this.#arena);
    this.#arena = undefined;
  }

  compile(graph: Graph, bindings: Bindings): Segment {
    const { device, without } = this;
    const schedule = new CpuSchedule(device.target, device.threads, without);
    const lowered = lower<KernelCall, CpuSchedule>(graph, bindings, schedule, CPU_KERNELS, without);
    const memory = planMemory(lowered, schedule, BLOCK_ALIGNMENT, without);
    // All at once, so that the compiler is called once, on all cores.
    device.compile(schedule.steps.flatMap((step) => (step.fallback ? [] : [step.call])));

    const constants = this.#constants.borrow(memory, true);
    const placeOf = (buffer: Buffer): Address => {
      const block = (buffer.variable as BlockVariable | undefined)?.block ?? constants.blocks.get(buffer);
      return block
        ? { block, byteOffset: 0 }
        : { block: this.#arena as Block, byteOffset: memory.offsets.get(buffer) as number };
    };
    try {
      computeConstants(device, constants);
      constants.commit();
    } catch (error) {
      constants.release();
      throw error;
    }

    const { everyRun, arenaBytes } = memory;
    function* runOn(
      replay: Replay,
      inputs: readonly Tensor[],
      mayWait: boolean,
      timings?: KernelTiming[],
    ): Task<Tensor[]> {
      for (const [position, view] of lowered.inputs.entries()) replay.write(view, inputs[position]);
      yield* replay.run(mayWait, timings);
      return lowered.outputs.map((view) => replay.read(view));
    }
    return {
      arenaBytes,
      ownsResults: true,
      run: (inputs, mayWait, timings) => {
        this.#arenaOf(arenaBytes);
        const replay = this.#replays.get(memory) ?? new Replay(device, everyRun, placeOf);
        this.#replays.set(memory, replay);
        return finish(runOn(replay, inputs, mayWait, timings));
      },
      dispose: () => {
        this.#replays.get(memory)?.dispose();
        this.#replays.delete(memory);
        constants.release();
      },
    };
  }

  dispose(): void {
    this.#dropArena();
    for (const { block } of this.#variables.splice(0)) this.device.free(block);
  }
}
