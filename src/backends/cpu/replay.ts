/** Statements whose memory has its places, ready to run on a device again and again. */

import { byteLength } from '../../ir/dtype.js';
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import { pointAtRowsKernel } from '../../kernels/rows.js';
import type { OpenView } from '../../kernels/schedule.js';
import { numberIn, type Size } from '../../kernels/sizes/tape.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { settled, type Task } from '../../runtime/task.js';
import { type Action, type Allocation, allocationOf, layoutIn, type Statement } from '../compiled/actions.js';
import { evaluateFallback, failAtIndex, timingOf } from '../compiled/running.js';
import type { Binding } from '../compiled/segment.js';
import { CONSTANT, type FallbackCall } from '../compiled/steps.js';
import {
  type Address,
  absoluteAddress,
  type Device,
  type Executable,
  type Instruction,
  type Launch,
  NEXT_ARGUMENTS,
  type Open,
} from './device.js';
import { isView, type KernelCall } from './schedule.js';

type Shaped = Omit<OpenView, 'buffer'>;
type CpuAction = Action<KernelCall>;

/** An action that is a launch, with the counts of the loops around it. */
interface Launched {
  readonly action: CpuAction;
  readonly call: KernelCall;
  readonly trips: readonly Size[];
}

/** Kernels and loops in a row, which run in one call. A fallback comes between two such. */
interface Stretch {
  readonly program: Executable;
  /** By instruction. A jump has none, and neither has the pointing at rows. */
  readonly launches: readonly (Launched | undefined)[];
}

/** An address that each binding gives anew. */
interface Pointer extends Open {
  readonly allocation: Allocation;
  /** The allocation's index, if it is working memory, and else -1. */
  readonly working: number;
  readonly offset: Size;
  readonly elementBytes: number;
}

/** In vector instructions for each thread, about one frame of a screen. Handing work to another thread can take a millisecond. */
const LONG_WORK = 8e7;

function timesOf({ trips }: Launched, numbers: Float64Array): number {
  let times = 1;
  for (const count of trips) times *= numberIn(numbers, count);
  return times;
}

export class Replay {
  readonly #parts: (Stretch | CpuAction)[] = [];
  readonly #pointers: Pointer[] = [];
  readonly #lastPointers = new Map<Allocation, Pointer>();
  /** The launches, by what they cost. */
  readonly #alike = new Map<string, { readonly launch: Launched; readonly copies: number }>();
  #binding!: Binding;

  /** `placeOf` is asked for constants now, and for other memory at each binding. `tapeLength` counts a binding's numbers. */
  constructor(
    private readonly device: Device,
    statements: readonly Statement<KernelCall>[],
    private readonly placeOf: (allocation: Allocation) => Address,
    private readonly tapeLength: number,
  ) {
    let start = 0;
    for (const [position, statement] of statements.entries()) {
      if ('body' in statement || !statement.step.fallback) continue;
      this.#addStretch(statements.slice(start, position));
      this.#parts.push(statement);
      start = position + 1;
    }
    this.#addStretch(statements.slice(start));
    this.#lastPointers.clear();
  }

  #addStretch(statements: readonly Statement<KernelCall>[]): void {
    if (statements.length === 0) return;
    const instructions: Instruction[] = [];
    const launches: (Launched | undefined)[] = [];
    const add = (statement: Statement<KernelCall>, trips: readonly Size[]): void => {
      if (!('body' in statement)) {
        const { call } = statement.step as { call: KernelCall };
        if (call.count === 0) return;
        const pointing = this.#pointingAtRows(statement, call);
        if (pointing) {
          instructions.push(pointing);
          launches.push(undefined);
        }
        const args = call.args.map((arg) => (isView(arg) ? this.#argumentFor(allocationOf(statement, arg), arg) : arg));
        instructions.push({ kernel: call.kernel, count: call.count, cost: call.cost, args });
        const launch = { action: statement, call, trips };
        launches.push(launch);
        const key = `${call.cost} ${trips}`;
        this.#alike.set(key, { launch, copies: (this.#alike.get(key)?.copies ?? 0) + 1 });
        return;
      }
      const exit = { to: -1, unless: this.#pointerTo(statement.going.owner, { dtype: 'bool', offset: 0 }) };
      const head = instructions.push(exit) - 1;
      launches.push(undefined);
      for (const inner of statement.body) add(inner, [...trips, statement.trips ?? 1]);
      exit.to = instructions.push({ to: head });
      launches.push(undefined);
    };
    for (const statement of statements) add(statement, []);
    this.#parts.push({ program: this.device.prepare(instructions), launches });
  }

  /** The launch that goes before one whose arguments move from trip to trip. */
  #pointingAtRows(action: CpuAction, { args }: KernelCall): Launch | undefined {
    const pointers = args.flatMap((arg, slot) => {
      const address = isView(arg) && allocationOf(action, arg).addressIn;
      if (!address) return [];
      return [[slot, this.#pointerTo(address, { dtype: 'int64', offset: 0 }), arg.offset, byteLength(arg.dtype, 1)]];
    });
    if (pointers.length === 0) return undefined;
    return {
      kernel: pointAtRowsKernel(pointers.length),
      count: 1,
      cost: 1,
      args: [NEXT_ARGUMENTS, ...pointers.flat()],
    };
  }

  #argumentFor(allocation: Allocation, view: OpenView): Address | Open | 0 {
    if (allocation.addressIn) return 0;
    if (allocation.level !== CONSTANT || typeof view.offset !== 'number') return this.#pointerTo(allocation, view);
    const { block, byteOffset } = this.placeOf(allocation);
    return { block, byteOffset: byteOffset + byteLength(view.dtype, view.offset) };
  }

  #pointerTo(allocation: Allocation, { dtype, offset }: Pick<OpenView, 'dtype' | 'offset'>): Open {
    const last = this.#lastPointers.get(allocation);
    if (last?.offset === offset) return last;
    const pointer = {
      index: this.tapeLength + this.#pointers.length,
      allocation,
      working: allocation.isWorking ? allocation.index : -1,
      offset,
      elementBytes: byteLength(dtype, 1),
    };
    this.#pointers.push(pointer);
    this.#lastPointers.set(allocation, pointer);
    return pointer;
  }

  /** `addresses` may give those of working memory, by index, which saves asking for each. */
  bind(binding: Binding, addresses?: Float64Array): void {
    this.#binding = binding;
    const numbers = new Float64Array(this.tapeLength + this.#pointers.length);
    numbers.set(binding.numbers);
    for (const { index, allocation, working, offset, elementBytes } of this.#pointers) {
      const start = addresses && working >= 0 ? addresses[working] : absoluteAddress(this.placeOf(allocation));
      numbers[index] = start + elementBytes * numberIn(numbers, offset);
    }
    for (const part of this.#parts) if ('program' in part) part.program.bind(numbers);
  }

  /** Whether a run on these sizes is long enough to leave the calling thread. */
  isLong({ numbers }: Binding): boolean {
    let cost = 0;
    for (const { launch, copies } of this.#alike.values())
      cost += copies * numberIn(numbers, launch.call.cost) * timesOf(launch, numbers);
    return cost > LONG_WORK * this.device.threads;
  }

  #memoryOf(allocation: Allocation, { dtype, offset, dims }: ReturnType<typeof layoutIn>): Uint8Array {
    const length = byteLength(dtype, sizeOf(dims));
    if (length === 0) return new Uint8Array();
    const { block, byteOffset } = this.placeOf(allocation.owner);
    return this.device.bytes(block, byteOffset + byteLength(dtype, offset), length);
  }

  /** The layout must be dense. */
  write(allocation: Allocation, layout: Shaped, data: Tensor): void {
    this.#memoryOf(allocation, layoutIn(this.#binding.numbers, layout)).set(bytesOf(data));
  }

  read(allocation: Allocation, layout: Shaped, into?: Tensor): Tensor {
    const sized = layoutIn(this.#binding.numbers, layout);
    const bytes = this.#memoryOf(allocation, sized);
    if (into) bytesOf(into).set(bytes);
    return into ?? tensorOfBytes(sized.dtype, bytes, sized.dims);
  }

  *run(inBackground: boolean, timings?: KernelTiming[]): Task<void> {
    for (const part of this.#parts) {
      if ('step' in part) {
        this.#fallBack(part, timings);
        continue;
      }
      let failed: number;
      if (timings) failed = timed(part, this.#binding.numbers, timings);
      else if (inBackground) failed = yield* settled(part.program.runAsync());
      else failed = part.program.run();
      if (failed >= 0) failAtIndex(part.launches[failed]?.action as CpuAction, this.#binding.sizes);
    }
  }

  #fallBack(action: CpuAction, timings?: KernelTiming[]): void {
    const call = action.step.fallback as FallbackCall;
    const inputs = call.inputs.map((view) => view && this.read(allocationOf(action, view), view));
    for (const [position, result] of evaluateFallback(call, this.#binding.sizes, inputs, timings).entries())
      this.write(allocationOf(action, call.outputs[position]), call.outputs[position], result);
  }

  dispose(): void {
    for (const part of this.#parts) if ('program' in part) part.program.dispose();
  }
}

function timed({ program, launches }: Stretch, numbers: Float64Array, timings: KernelTiming[]): number {
  const { failed, milliseconds } = program.profile();
  for (const [position, launch] of launches.entries()) {
    if (!launch || numberIn(numbers, launch.call.count) === 0) continue;
    const { kernel, flops = 0 } = launch.call;
    const work = numberIn(numbers, flops) * timesOf(launch, numbers);
    timings.push(
      timingOf(launch.action, numbers, { kernel: kernel.name, milliseconds: milliseconds[position], flops: work }),
    );
  }
  return failed;
}
