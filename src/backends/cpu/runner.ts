/** A trace on a processor, and the memory that all traces work in. */

import type { TypedArray } from '../../ir/dtype.js';
import { OnnxgradError } from '../../ir/errors.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf } from '../../ir/tensor-tools.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { finish, type Task } from '../../runtime/task.js';
import { type Allocation, actionsIn, writtenBy } from '../compiled/actions.js';
import { Arena, type MemoryPlan } from '../compiled/memory.js';
import type { Binding, Runner } from '../compiled/segment.js';
import type { Trace } from '../compiled/tracer.js';
import { type Address, BLOCK_ALIGNMENT, type Device, type MemoryBlock } from './device.js';
import { Replay } from './replay.js';
import type { KernelCall } from './schedule.js';

/** Working memory that has become too small grows by at least this factor, so that sizes which creep up move it seldom. */
const GROWTH = 1.5;

/** Less of input is copied sooner than the launches are bound to its addresses. */
const LEAST_BORROWED_BYTES = 2 ** 20;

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
  /** Inputs that the run under way reads where the caller has them. */
  readonly #borrowed = new Map<Allocation, Address>();
  readonly #written: ReadonlySet<Allocation>;

  /** `addressOf` gives the memory of a constant or a variable, and nothing for working memory. */
  constructor(
    private readonly device: Device,
    private readonly trace: Trace<KernelCall>,
    private readonly plan: MemoryPlan,
    private readonly working: WorkingMemory,
    addressOf: (allocation: Allocation) => Address | undefined,
    tapeLength: number,
  ) {
    const placeOf = (allocation: Allocation): Address =>
      this.#borrowed.get(allocation) ??
      addressOf(allocation) ?? { block: working.block as MemoryBlock, byteOffset: this.#places[allocation.index] };
    this.#replay = new Replay(device, trace.everyRun, placeOf, tapeLength);
    this.#written = new Set(actionsIn(trace.everyRun).flatMap(writtenBy));
  }

  run(
    binding: Binding,
    inputs: readonly Tensor[],
    mayWait: boolean,
    timings?: KernelTiming[],
  ): Tensor[] | Promise<Tensor[]> {
    if (this.#laidOut?.binding !== binding || this.#laidOut.block !== this.working.block) this.#layOut(binding);
    const inBackground = mayWait && this.#isLong;
    try {
      // The caller may write to its feeds as soon as it has a promise, so only a run that ends before that can borrow them.
      if (!inBackground) this.#borrow(inputs);
      const borrows = this.#borrowed.size > 0;
      if (borrows || !this.#isBound) this.#replay.bind(binding);
      this.#isBound = !borrows;
      return finish(this.#run(binding, inputs, inBackground, timings));
    } finally {
      for (const { block } of this.#borrowed.values()) this.device.free(block);
      this.#borrowed.clear();
    }
  }

  #borrow(inputs: readonly Tensor[]): void {
    let bytes = 0;
    for (const { data } of inputs) bytes += (data as TypedArray).byteLength;
    if (!this.device.borrow || bytes < LEAST_BORROWED_BYTES) return;
    for (const [position, { allocation }] of this.trace.inputs.entries()) {
      const block = this.#written.has(allocation) ? undefined : this.device.borrow(bytesOf(inputs[position]));
      if (block) this.#borrowed.set(allocation, { block, byteOffset: 0 });
    }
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

  *#run(
    { sizes }: Binding,
    inputs: readonly Tensor[],
    inBackground: boolean,
    timings?: KernelTiming[],
  ): Task<Tensor[]> {
    const { trace } = this;
    const replay = this.#replay;
    for (const [position, { allocation, layout }] of trace.inputs.entries())
      if (!this.#borrowed.has(allocation)) replay.write(allocation, layout, inputs[position]);
    for (const { region, tensor } of trace.uploads) {
      // Most size tensors only give shapes, and no kernel reads them.
      if (region.allocation.index >= 0) replay.write(region.allocation, region.layout, sizes.tensor(tensor));
    }
    yield* replay.run(inBackground, timings);
    return trace.outputs.map(({ allocation, layout }) => replay.read(allocation, layout));
  }

  dispose(): void {
    this.#replay.dispose();
  }
}
