/** A trace on a processor, and the memory that all traces work in. */

import { byteLength, DTYPES, type TypedArray } from '../../ir/dtype.js';
import { OnnxgradError } from '../../ir/errors.js';
import { sizeOf } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { bytesOf } from '../../ir/tensor-tools.js';
import { numberIn } from '../../kernels/sizes/tape.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { finish, type Task } from '../../runtime/task.js';
import { type Allocation, actionsIn, layoutIn, writtenBy } from '../compiled/actions.js';
import { Arena, type MemoryPlan } from '../compiled/memory.js';
import type { Binding, Runner } from '../compiled/segment.js';
import type { Trace } from '../compiled/tracer.js';
import { type Address, BLOCK_ALIGNMENT, type Device, type MemoryBlock } from './device.js';
import { Replay } from './replay.js';
import type { KernelCall } from './schedule.js';

/** Working memory that has become too small grows by at least this factor, so that sizes which creep up move it seldom. */
const GROWTH = 1.5;

/** A smaller input or result is copied sooner than it is given an address in the caller's memory. */
const LEAST_MOVED_BYTES = 2 ** 14;
/** The same, where the launches have to be bound again for that alone. */
const LEAST_REBOUND_BYTES = 2 ** 20;

/** One for all traces of a backend, since they never run at the same time. */
export class WorkingMemory {
  block: MemoryBlock | undefined;

  constructor(private readonly device: Device) {}

  reserve(bytes: number): MemoryBlock {
    if (this.block && this.block.byteLength >= bytes) return this.block;
    const roomy = Math.ceil(GROWTH * (this.block?.byteLength ?? 0));
    this.dispose();
    try {
      this.block = this.device.allocate(Math.max(bytes, roomy));
    } catch (error) {
      if (!(error instanceof OnnxgradError) || roomy <= bytes) throw error;
      this.block = this.device.allocate(bytes);
    }
    return this.block;
  }

  dispose(): void {
    if (this.block) this.device.free(this.block);
    this.block = undefined;
  }
}

export class CpuRunner implements Runner {
  arenaBytes = 0;
  readonly #replay: Replay;
  /** What the places are for. */
  #laidOut: { readonly binding: Binding; readonly block: MemoryBlock } | undefined;
  #places: readonly number[] = [];
  #isLong = false;
  /** Whether the replay points to those places. */
  #isBound = false;
  /** The inputs and results that the run under way has in the caller's memory, in place of working memory. */
  readonly #outside = new Map<Allocation, MemoryBlock>();
  readonly #mayBeBorrowed: readonly boolean[];
  readonly #mayBeWrittenOutside: readonly boolean[];

  /** `addressOf` gives the memory of a constant or a variable, and nothing for working memory. */
  constructor(
    private readonly device: Device,
    private readonly trace: Trace<KernelCall>,
    private readonly plan: MemoryPlan,
    private readonly working: WorkingMemory,
    addressOf: (allocation: Allocation) => Address | undefined,
    tapeLength: number,
  ) {
    const placeOf = (allocation: Allocation): Address => {
      const block = this.#outside.get(allocation);
      if (block) return { block, byteOffset: 0 };
      return (
        addressOf(allocation) ?? { block: working.block as MemoryBlock, byteOffset: this.#places[allocation.index] }
      );
    };
    this.#replay = new Replay(device, trace.everyRun, placeOf, tapeLength);
    const written = new Set(actionsIn(trace.everyRun).flatMap(writtenBy));
    this.#mayBeBorrowed = trace.inputs.map(({ allocation }) => !written.has(allocation));
    this.#mayBeWrittenOutside = trace.outputs.map(
      ({ allocation, layout }) => written.has(allocation) && allocation.isWorking && layout.offset === 0,
    );
  }

  run(
    binding: Binding,
    inputs: readonly Tensor[],
    mayWait: boolean,
    timings?: KernelTiming[],
  ): Tensor[] | Promise<Tensor[]> {
    if (this.#laidOut?.binding !== binding || this.#laidOut.block !== this.working.block) this.#layOut(binding);
    return finish(this.#run(binding, inputs, mayWait && this.#isLong, timings));
  }

  #layOut(binding: Binding): void {
    this.#laidOut = undefined;
    this.#isBound = false;
    const arena = new Arena();
    this.#places = this.plan.layOut(binding.numbers, BLOCK_ALIGNMENT, arena);
    this.arenaBytes = arena.size;
    this.#isLong = this.#replay.isLong(binding);
    this.#laidOut = { binding, block: this.working.reserve(arena.size) };
  }

  *#run(binding: Binding, inputs: readonly Tensor[], inBackground: boolean, timings?: KernelTiming[]): Task<Tensor[]> {
    const { trace } = this;
    const replay = this.#replay;
    try {
      // The caller may write to its feeds as soon as it has a promise, so only a run that ends before that can borrow them.
      if (!inBackground) this.#borrow(inputs);
      const results = this.#allocateResults(binding);
      this.#bind(binding);
      for (const [position, { allocation, layout }] of trace.inputs.entries())
        if (!this.#outside.has(allocation)) replay.write(allocation, layout, inputs[position]);
      for (const { region, tensor } of trace.uploads) {
        // Most size tensors only give shapes, and no kernel reads them.
        if (region.allocation.index >= 0) replay.write(region.allocation, region.layout, binding.sizes.tensor(tensor));
      }
      yield* replay.run(inBackground, timings);
      return trace.outputs.map(({ allocation, layout }, position) => {
        const result = results[position];
        return result?.isDirect ? result.tensor : replay.read(allocation, layout, result?.tensor);
      });
    } finally {
      for (const block of this.#outside.values()) this.device.free(block);
      this.#outside.clear();
    }
  }

  #paysToMove(bytes: number): boolean {
    return bytes >= (this.#isBound ? LEAST_REBOUND_BYTES : LEAST_MOVED_BYTES);
  }

  #borrow(inputs: readonly Tensor[]): void {
    for (const [position, input] of inputs.entries()) {
      if (!this.#mayBeBorrowed[position] || !this.#paysToMove((input.data as TypedArray).byteLength)) continue;
      const block = this.device.borrow?.(bytesOf(input));
      if (block) this.#outside.set(this.trace.inputs[position].allocation, block);
    }
  }

  /** The large results. Kernels write the direct ones right where the caller will have them. */
  #allocateResults({ numbers }: Binding): ({ tensor: Tensor; isDirect: boolean } | undefined)[] {
    return this.trace.outputs.map(({ allocation, layout }, position) => {
      const bytes = numberIn(numbers, allocation.bytes);
      if (!this.#mayBeWrittenOutside[position] || !this.#paysToMove(bytes) || this.#outside.has(allocation))
        return undefined;
      const { dtype, dims } = layoutIn(numbers, layout);
      const memory = byteLength(dtype, sizeOf(dims)) === bytes ? this.device.allocateResult?.(bytes) : undefined;
      if (memory?.block) this.#outside.set(allocation, memory.block);
      return (
        memory && { tensor: new Tensor(dtype, new DTYPES[dtype].array(memory.buffer), dims), isDirect: !!memory.block }
      );
    });
  }

  #bind(binding: Binding): void {
    if (this.#isBound && this.#outside.size === 0) return;
    const start = (this.working.block as MemoryBlock).address;
    const addresses = new Float64Array(this.#places);
    for (let index = 0; index < addresses.length; index++) addresses[index] += start;
    for (const [{ index }, { address }] of this.#outside) addresses[index] = address;
    this.#replay.bind(binding, addresses);
    this.#isBound = this.#outside.size === 0;
  }

  dispose(): void {
    this.#replay.dispose();
  }
}
