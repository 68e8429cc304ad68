/**
 * One backend's commands, in order. Nothing is submitted until something is read back. So a trainer's update, which
 * reads nothing back, goes to the GPU in one submission with the gradients of the next step.
 */
import { OnnxgradError } from '../../ir/errors.js';
import { roundUp } from '../../kernels/sizes/arithmetic.js';
import { type Device, USAGE } from './device.js';
import { WORD_BYTES } from './storage.js';

export interface Dispatch {
  readonly pipeline: GPUComputePipeline;
  readonly bindings: GPUBindGroup;
  readonly grid: readonly [number, number, number];
}

export interface Region {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly bytes: number;
}

type Command = Dispatch | ((encoder: GPUCommandEncoder) => void);

const MAP_MODE_READ = 0x1;

export class Queue {
  #commands: Command[] = [];
  /** Buffers to destroy once the commands that may use them are submitted. */
  #retired: GPUBuffer[] = [];
  #upload: GPUBuffer | undefined;
  #uploaded = 0;
  #download: GPUBuffer | undefined;
  #pendingErrors: Promise<OnnxgradError | undefined>[] = [];
  /** Once commands have failed, nobody knows what the variables hold. */
  #failure: OnnxgradError | undefined;

  constructor(private readonly device: Device) {}

  /** Runs WebGPU calls whose failure is the end of this backend. It shows at the next read. */
  critical<T>(work: () => T): T {
    if (this.#failure) throw this.#failure;
    const { result, firstError } = this.device.checked(work);
    this.#pendingErrors.push(firstError);
    return result;
  }

  dispatch(dispatch: Dispatch): void {
    this.#commands.push(dispatch);
  }

  clear(buffer: GPUBuffer): void {
    this.#commands.push((encoder) => encoder.clearBuffer(buffer));
  }

  /** A staging buffer of at least this size, which may be the old one. */
  #grown(old: GPUBuffer | undefined, bytes: number, usage: number): GPUBuffer {
    if (old && old.size >= bytes) return old;
    if (old) this.free(old);
    const size = Math.min(this.device.mostBytes, Math.max(bytes, 2 * (old?.size ?? 0)));
    return this.critical(() => this.device.allocate(size, usage | USAGE.copyTo));
  }

  /** It has taken the bytes when it returns. WebGPU's own write would overtake waiting commands, so then it is staged. */
  write(buffer: GPUBuffer, bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    if (this.#uploaded + bytes.length > this.device.mostBytes) this.submit();
    if (this.#commands.length === 0) {
      this.device.write(buffer, 0, bytes);
      return;
    }
    const offset = this.#uploaded;
    const { length } = bytes;
    const upload = this.#grown(this.#upload, offset + length, USAGE.copyFrom);
    [this.#upload, this.#uploaded] = [upload, offset + length];
    this.device.write(upload, offset, bytes);
    this.#commands.push((encoder) => encoder.copyBufferToBuffer(upload, offset, buffer, 0, length));
  }

  free(buffer: GPUBuffer): void {
    if (this.#commands.length === 0) buffer.destroy();
    else this.#retired.push(buffer);
  }

  submit(): void {
    if (this.#commands.length === 0) return;
    const { handle } = this.device;
    this.critical(() => {
      const encoder = handle.createCommandEncoder();
      let pass: GPUComputePassEncoder | undefined;
      for (const command of this.#commands.splice(0)) {
        if (typeof command === 'function') {
          pass?.end();
          pass = undefined;
          command(encoder);
          continue;
        }
        pass ??= encoder.beginComputePass();
        pass.setPipeline(command.pipeline);
        pass.setBindGroup(0, command.bindings);
        pass.dispatchWorkgroups(...command.grid);
      }
      pass?.end();
      handle.queue.submit([encoder.finish()]);
    });
    this.#uploaded = 0;
    for (const buffer of this.#retired.splice(0)) buffer.destroy();
  }

  /** Waits for some work of the GPU, and throws what has gone wrong so far. */
  async #settle(work: Promise<unknown>): Promise<void> {
    const [rejection, ...errors] = await Promise.all([
      work.then(
        () => undefined,
        (error: Error) => error,
      ),
      ...this.#pendingErrors.splice(0),
    ]);
    this.#failure ??= this.device.loss ?? errors.find(Boolean);
    // With no error of its own, only a loss stops a buffer from being mapped. Its report may still be on the way.
    if (rejection) this.#failure ??= new OnnxgradError('DEVICE_LOST', `The GPU was lost: ${rejection.message}`);
    if (this.#failure) throw this.#failure;
  }

  finish(): Promise<void> {
    this.submit();
    return this.#settle(this.device.handle.queue.onSubmittedWorkDone());
  }

  /** Submits, and gives what `take` makes of each region's bytes, which are gone when it returns. */
  async read<T>(regions: readonly Region[], take: (bytes: Uint8Array, position: number) => T): Promise<T[]> {
    const results: T[] = [];
    while (results.length < regions.length) {
      const copies: { region: Region; skipped: number; at: number; length: number }[] = [];
      let total = 0;
      for (const region of regions.slice(results.length)) {
        // Copies move whole words.
        const skipped = region.offset % WORD_BYTES;
        const length = roundUp(skipped + region.bytes, WORD_BYTES);
        if (copies.length > 0 && total + length > this.device.mostBytes) break;
        copies.push({ region, skipped, at: total, length });
        total += length;
      }
      const download = this.#grown(this.#download, total, USAGE.mapRead);
      this.#download = download;
      this.#commands.push((encoder) => {
        for (const { region, skipped, at, length } of copies)
          if (region.bytes > 0)
            encoder.copyBufferToBuffer(region.buffer, region.offset - skipped, download, at, length);
      });
      this.submit();
      await this.#settle(download.mapAsync(MAP_MODE_READ, 0, total));
      try {
        const mapped = download.getMappedRange(0, total);
        for (const { region, skipped, at } of copies)
          results.push(take(new Uint8Array(mapped, at + skipped, region.bytes), results.length));
      } finally {
        download.unmap();
      }
    }
    return results;
  }

  /** Commands that still wait are dropped, since nothing can read their results any more. */
  dispose(): void {
    this.#commands = [];
    for (const buffer of [...this.#retired.splice(0), this.#upload, this.#download]) buffer?.destroy();
  }
}
