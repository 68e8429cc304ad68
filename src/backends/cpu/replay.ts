/** Steps whose buffers have their places, ready to run on a device again and again. */
import { byteLength } from '../../ir/dtype.js';
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import type { View } from '../../kernels/schedule.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { settled, type Task } from '../../runtime/task.js';
import { evaluateFallback, failAtIndex, timingOf } from '../compiled/running.js';
import { type Buffer, bufferOf, type FallbackCall, type Step } from '../compiled/steps.js';
import type { Address, Device, Launch, Program } from './device.js';
import type { KernelCall } from './schedule.js';

type KernelStep = Step<KernelCall> & { readonly call: KernelCall };

/** Kernels in a row run in one call. A fallback comes between such runs. */
type Stretch =
  { readonly steps: readonly KernelStep[]; readonly program: Program; readonly cost: number } | FallbackCall;

/** In vector instructions, a few milliseconds. Shorter work costs more to hand to another thread than it frees. */
const LONG_WORK = 2e7;

export class Replay {
  readonly #stretches: Stretch[] = [];

  constructor(
    private readonly device: Device,
    steps: readonly Step<KernelCall>[],
    private readonly placeOf: (buffer: Buffer) => Address,
  ) {
    let run: KernelStep[] = [];
    const finishRun = () => {
      const cost = run.reduce((sum, { call }) => sum + call.cost, 0);
      if (run.length > 0)
        this.#stretches.push({ steps: run, program: device.prepare(run.map(({ call }) => this.#launch(call))), cost });
      run = [];
    };
    for (const step of steps) {
      if (!step.fallback) run.push(step);
      else {
        finishRun();
        this.#stretches.push(step.fallback);
      }
    }
    finishRun();
  }

  #addressOf(view: View): Address {
    const { block, byteOffset } = this.placeOf(bufferOf(view));
    return { block, byteOffset: byteOffset + byteLength(view.dtype, view.offset) };
  }

  #launch({ kernel, args, count, cost }: KernelCall): Launch {
    return { kernel, count, cost, args: args.map((arg) => (typeof arg === 'object' ? this.#addressOf(arg) : arg)) };
  }

  #memoryOf(view: View): Uint8Array {
    const length = byteLength(view.dtype, sizeOf(view.dims));
    if (length === 0) return new Uint8Array();
    const { block, byteOffset } = this.#addressOf(view);
    return this.device.bytes(block, byteOffset, length);
  }

  /** The view must be dense. */
  write(view: View, data: Tensor): void {
    this.#memoryOf(view).set(bytesOf(data));
  }

  read(view: View): Tensor {
    return tensorOfBytes(view.dtype, this.#memoryOf(view), view.dims);
  }

  *run(mayWait: boolean, timings?: KernelTiming[]): Task<void> {
    for (const stretch of this.#stretches) {
      if ('op' in stretch) {
        this.#fallBack(stretch, timings);
        continue;
      }
      const { steps, program, cost } = stretch;
      const failed = timings
        ? timed(steps, program, timings)
        : mayWait && cost > LONG_WORK
          ? yield* settled(program.runAsync())
          : program.run();
      if (failed >= 0) failAtIndex(steps[failed]);
    }
  }

  #fallBack(call: FallbackCall, timings?: KernelTiming[]): void {
    const inputs = call.inputs.map((view) => view && this.read(view));
    for (const [position, result] of evaluateFallback(call, inputs, timings).entries())
      this.write(call.outputs[position], result);
  }

  dispose(): void {
    for (const stretch of this.#stretches) if ('program' in stretch) stretch.program.dispose();
  }
}

function timed(steps: readonly KernelStep[], program: Program, timings: KernelTiming[]): number {
  const { failed, milliseconds } = program.profile();
  steps.forEach((step, position) => {
    const { count, kernel, flops = 0 } = step.call;
    if (count > 0) timings.push(timingOf(step, kernel.name, milliseconds[position], flops));
  });
  return failed;
}
