/** Steps whose buffers have their places, with pipelines and bind groups, ready to run again and again. */
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { roundUp } from '../../kernels/contraction/axes.js';
import type { View } from '../../kernels/schedule.js';
import type { KernelTiming } from '../../runtime/backend.js';
import { settled, type Task } from '../../runtime/task.js';
import { evaluateFallback, failAtIndex, timingOf } from '../compiled/running.js';
import { type Buffer, bufferOf, type Step } from '../compiled/steps.js';
import { type Device, USAGE } from './device.js';
import type { Dispatch, Queue } from './queue.js';
import { WORD_BYTES } from './storage.js';
import { moduleOf, type ShaderCall, uniformWords } from './wgsl/module.js';

export interface Placed {
  readonly steps: readonly Step<ShaderCall>[];
  placeOf(buffer: Buffer): GPUBuffer;
}

export class Replay {
  readonly #dispatches = new Map<Step<ShaderCall>, Dispatch>();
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
    const { steps } = placed;
    const contents = steps.map((step, i) => (step.fallback ? [] : uniformWords(step.call, steps.length - i)));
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
    if (steps.some((step) => !step.fallback && step.call.mayFail)) this.#failure = device.allocate(WORD_BYTES);
  }

  async compile(): Promise<void> {
    const { device, placed } = this;
    const launches = placed.steps.flatMap((step, i) => {
      if (step.fallback) return [];
      const { code, bound } = moduleOf(
        step.call,
        step.call.ports.map(({ buffer }) => placed.placeOf(buffer)),
      );
      if (step.call.mayFail) bound.push(this.#failure as GPUBuffer);
      const resources = [{ buffer: this.#uniforms, ...this.#uniformRanges[i] }, ...bound.map((buffer) => ({ buffer }))];
      return [{ step, code, entries: resources.map((resource, binding) => ({ binding, resource })) }];
    });
    const pipelines = await Promise.all(launches.map(({ code }) => device.pipeline(code)));
    const { verdict } = device.checked(() =>
      launches.forEach(({ step, entries }, i) => {
        const bindings = device.handle.createBindGroup({ layout: pipelines[i].getBindGroupLayout(0), entries });
        this.#dispatches.set(step, { pipeline: pipelines[i], bindings, grid: device.gridOf(step.call.groups) });
      }),
    );
    const error = await verdict;
    if (error) throw error;
  }

  /** The view must be dense, and start its buffer. */
  write(view: View, data: Tensor): void {
    this.queue.write(this.placed.placeOf(bufferOf(view)), this.device.storage.encode(data));
  }

  /** The views must be dense. It fails if a step before has. */
  async #read(views: readonly View[]): Promise<Tensor[]> {
    const { storage } = this.device;
    const { steps, placeOf } = this.placed;
    const regions = views.map((view) => ({
      buffer: placeOf(bufferOf(view)),
      offset: storage.byteLength(view.dtype, view.dims.includes(0) ? 0 : view.offset),
      bytes: storage.byteLength(view.dtype, sizeOf(view.dims)),
    }));
    const flag = this.#failure ? [{ buffer: this.#failure, offset: 0, bytes: WORD_BYTES }] : [];
    const results = await this.queue.read([...flag, ...regions], (bytes, position) => {
      const view = views[position - flag.length];
      if (view) return [storage.decode(view.dtype, bytes, view.dims)];
      const [stepsLeft] = new Uint32Array(bytes.slice().buffer);
      return stepsLeft > 0 ? failAtIndex(steps[steps.length - stepsLeft]) : [];
    });
    return results.flat();
  }

  /** It waits only if something has to be read back: outputs, the inputs of a fallback, or whether an index was bad. */
  *run(outputs: readonly View[], timings?: KernelTiming[]): Task<Tensor[]> {
    const { queue } = this;
    if (this.#failure) queue.clear(this.#failure);
    if (timings) yield* settled(queue.finish());
    for (const step of this.placed.steps) {
      if (step.fallback) {
        const { inputs, outputs: targets } = step.fallback;
        const read = yield* settled(this.#read(inputs.filter((view) => view !== undefined)));
        const results = evaluateFallback(
          step.fallback,
          inputs.map((view) => view && read.shift()),
          timings,
        );
        for (const [position, result] of results.entries()) this.write(targets[position], result);
        continue;
      }
      queue.dispatch(this.#dispatches.get(step) as Dispatch);
      if (!timings) continue;
      const start = performance.now();
      yield* settled(queue.finish());
      timings.push(timingOf(step, step.call.name, performance.now() - start, step.call.flops));
    }
    return outputs.length > 0 || this.#failure ? yield* settled(this.#read(outputs)) : [];
  }

  dispose(): void {
    for (const buffer of [this.#uniforms, this.#failure]) if (buffer) this.queue.free(buffer);
  }
}
