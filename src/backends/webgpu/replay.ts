/** Statements whose memory has its places, with pipelines and bind groups, ready to run again and again. */

import { byteLength } from '../../ir/dtype.js';
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes } from '../../ir/tensor-tools.js';
import type { OpenView } from '../../kernels/schedule.js';
import { roundUp } from '../../kernels/sizes/arithmetic.js';
import { numberIn } from '../../kernels/sizes/tape.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { settled, type Task } from '../../runtime/task.js';
import {
  type Action,
  type Allocation,
  actionsIn,
  allocationOf,
  denseLayout,
  type Loop,
  layoutIn,
  type Statement,
} from '../compiled/actions.js';
import { evaluateFallback, failAtIndex, timingOf } from '../compiled/running.js';
import type { Binding } from '../compiled/segment.js';
import type { FallbackCall } from '../compiled/steps.js';
import { type Device, USAGE } from './device.js';
import type { Dispatch, Queue } from './queue.js';
import type { ShaderCall } from './schedule.js';
import { WORD_BYTES } from './storage.js';
import { printWgsl, uniformWords } from './wgsl.js';

export interface Placed {
  readonly statements: readonly Statement<ShaderCall>[];
  readonly binding: Binding;
  placeOf(allocation: Allocation): GPUBuffer;
}

/** Dense elements in an allocation. */
interface Dense {
  readonly allocation: Allocation;
  readonly layout: Omit<OpenView, 'buffer'>;
}

export class Replay {
  /** That of the run at hand. */
  binding: Binding;
  readonly #actions: readonly Action<ShaderCall>[];
  readonly #dispatches = new Map<Action<ShaderCall>, Dispatch>();
  /** The sizes of all steps. */
  readonly #uniforms: GPUBuffer;
  readonly #uniformRanges: { readonly offset: number; readonly size: number }[] = [];
  /** Where shaders note an index that is out of range, if any of them takes indices. */
  readonly #failure: GPUBuffer | undefined;

  /** It allocates. `compile` must follow. */
  constructor(
    private readonly device: Device,
    private readonly queue: Queue,
    private readonly placed: Placed,
  ) {
    this.binding = placed.binding;
    this.#actions = actionsIn(placed.statements);
    const steps = this.#actions.map(({ step }) => step);
    const contents = steps.map((step, i) =>
      step.fallback ? [] : uniformWords(step.call.program, step.call.groups, steps.length - i),
    );
    let total = 0;
    for (const { length } of contents) {
      const size = roundUp(length * WORD_BYTES, device.handle.limits.minUniformBufferOffsetAlignment);
      this.#uniformRanges.push({ offset: total, size });
      total += size;
    }
    const words = new Int32Array(total / WORD_BYTES);
    for (const [i, own] of contents.entries()) words.set(own, this.#uniformRanges[i].offset / WORD_BYTES);
    this.#uniforms = device.allocate(total, USAGE.uniform | USAGE.copyTo);
    device.write(this.#uniforms, 0, words);
    if (steps.some((step) => !step.fallback && step.call.program.mayFail)) this.#failure = device.allocate(WORD_BYTES);
  }

  async compile(): Promise<void> {
    const { device, placed } = this;
    const launches = this.#actions.flatMap((action, i) => {
      const { step, allocations } = action;
      if (step.fallback) return [];
      const { program, buffers } = step.call;
      const memories = buffers.map(({ index }) => placed.placeOf(allocations[index].owner));
      const bound = [...new Set(memories)];
      const code = printWgsl(
        program,
        memories.map((memory) => bound.indexOf(memory)),
      );
      if (program.mayFail) bound.push(this.#failure as GPUBuffer);
      const resources = [{ buffer: this.#uniforms, ...this.#uniformRanges[i] }, ...bound.map((buffer) => ({ buffer }))];
      return [
        {
          action,
          groups: step.call.groups,
          code,
          entries: resources.map((resource, binding) => ({ binding, resource })),
        },
      ];
    });
    const pipelines = await Promise.all(launches.map(({ code }) => device.pipeline(code)));
    const { firstError } = device.checked(() =>
      launches.forEach(({ action, groups, entries }, i) => {
        const bindings = device.handle.createBindGroup({ layout: pipelines[i].getBindGroupLayout(0), entries });
        this.#dispatches.set(action, { pipeline: pipelines[i], bindings, grid: device.gridOf(groups) });
      }),
    );
    const error = await firstError;
    if (error) throw error;
  }

  write(allocation: Allocation, data: Tensor): void {
    this.queue.write(this.placed.placeOf(allocation.owner), this.device.storage.encode(data));
  }

  /** The model's constants lie in a form of their own on the GPU, and the host has them anyway. */
  async #read(wanted: readonly Dense[]): Promise<Tensor[]> {
    const computed = await this.#readBack(wanted.filter(({ allocation }) => !allocation.owner.data));
    return wanted.map(({ allocation: { owner }, layout }) => {
      if (!owner.data) return computed.shift() as Tensor;
      const { dtype, dims, offset } = layoutIn(this.binding.numbers, layout);
      const start = byteLength(dtype, offset);
      return tensorOfBytes(dtype, bytesOf(owner.data).subarray(start, start + byteLength(dtype, sizeOf(dims))), dims);
    });
  }

  /** It fails if a step before has. */
  async #readBack(wanted: readonly Dense[]): Promise<Tensor[]> {
    const { storage } = this.device;
    const { sizes, numbers } = this.binding;
    const layouts = wanted.map(({ layout }) => layoutIn(numbers, layout));
    const regions = layouts.map(({ dtype, dims, offset }, position) => ({
      buffer: this.placed.placeOf(wanted[position].allocation.owner),
      offset: storage.byteLength(dtype, dims.includes(0) ? 0 : offset),
      bytes: storage.byteLength(dtype, sizeOf(dims)),
    }));
    const flag = this.#failure ? [{ buffer: this.#failure, offset: 0, bytes: WORD_BYTES }] : [];
    const results = await this.queue.read([...flag, ...regions], (bytes, position) => {
      const layout = layouts[position - flag.length];
      if (layout) return [storage.decode(layout.dtype, bytes, layout.dims)];
      const [stepsLeft] = new Uint32Array(bytes.slice().buffer);
      return stepsLeft > 0 ? failAtIndex(this.#actions[this.#actions.length - stepsLeft], sizes) : [];
    });
    return results.flat();
  }

  /**
   * It waits only if something has to be read back: outputs, the inputs of a fallback, the condition of a loop, or whether
   * an index was bad.
   */
  *run(outputs: readonly Dense[], timings?: KernelTiming[]): Task<Tensor[]> {
    if (this.#failure) this.queue.clear(this.#failure);
    if (timings) yield* settled(this.queue.finish());
    yield* this.#runAll(this.placed.statements, timings);
    return outputs.length > 0 || this.#failure ? yield* settled(this.#read(outputs)) : [];
  }

  *#runAll(statements: readonly Statement<ShaderCall>[], timings?: KernelTiming[]): Task<void> {
    for (const statement of statements) {
      if ('body' in statement) {
        for (let trip = 0; yield* this.#goesOn(statement, trip); trip++) yield* this.#runAll(statement.body, timings);
        continue;
      }
      const { step } = statement;
      if (step.fallback) {
        yield* this.#fallBack(statement, step.fallback, timings);
        continue;
      }
      this.queue.dispatch(this.#dispatches.get(statement) as Dispatch);
      if (!timings) continue;
      const start = performance.now();
      yield* settled(this.queue.finish());
      timings.push(
        timingOf(statement, this.binding.numbers, {
          kernel: step.call.name,
          milliseconds: performance.now() - start,
          flops: step.call.flops,
        }),
      );
    }
  }

  *#goesOn({ trips, going }: Loop<ShaderCall>, trip: number): Task<boolean> {
    if (trips !== undefined) return trip < numberIn(this.binding.numbers, trips);
    const [flag] = yield* settled(this.#read([{ allocation: going, layout: denseLayout('bool', []) }]));
    return flag.data[0] !== 0;
  }

  *#fallBack(action: Action<ShaderCall>, call: FallbackCall, timings?: KernelTiming[]): Task<void> {
    const given = call.inputs.filter((view) => view !== undefined);
    const read = yield* settled(
      this.#read(given.map((view) => ({ allocation: allocationOf(action, view), layout: view }))),
    );
    const inputs = call.inputs.map((view) => view && read.shift());
    for (const [position, result] of evaluateFallback(call, this.binding.sizes, inputs, timings).entries())
      this.write(allocationOf(action, call.outputs[position]), result);
  }

  dispose(): void {
    for (const buffer of [this.#uniforms, this.#failure]) if (buffer) this.queue.free(buffer);
  }
}
