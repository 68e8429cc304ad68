/** A GPU, with its limits and its pipelines. All backends on one `GPU` object share one, until it is lost. */
import { fail, OnnxgradError } from '../../ir/errors.js';
import { roundUp } from '../../kernels/sizes/arithmetic.js';
import { RecentMap } from '../../runtime/recent.js';
import { Storage, WORD_BYTES } from './storage.js';

/** The flags of the WebGPU specification. Node has no globals for them. */
export const USAGE = { mapRead: 0x1, copyFrom: 0x4, copyTo: 0x8, uniform: 0x40, storage: 0x80 } as const;
/** Several large models' worth. Plans keep their own alive. */
const MOST_PIPELINES = 4096;
/** Holds one element of any type, which a shader may load before it finds it out of bounds. */
const LEAST_BUFFER_BYTES = 8;

/** A device gets only the default of each limit, unless it asks for the adapter's. */
const RAISED_LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxStorageBuffersPerShaderStage',
  'maxComputeWorkgroupsPerDimension',
] as const;

const opened = new WeakMap<GPU, Promise<Device>>();

export class Device {
  readonly storage: Storage;
  /** Of a buffer that a shader can bind whole. */
  readonly mostBytes: number;
  /** Set once the device is lost. */
  loss: OnnxgradError | undefined;
  readonly #pipelines = new RecentMap<string, Promise<GPUComputePipeline>>(MOST_PIPELINES);

  private constructor(
    readonly handle: GPUDevice,
    onLoss: () => void,
  ) {
    this.storage = new Storage(handle.features.has('shader-f16'));
    this.mostBytes = Math.min(handle.limits.maxBufferSize, handle.limits.maxStorageBufferBindingSize);
    handle.lost.then(({ message }) => {
      this.loss = new OnnxgradError(
        'DEVICE_LOST',
        `The GPU was lost, with all that it held (${message.trim()}). Create the executor or trainer anew.`,
      );
      onLoss();
    });
  }

  static of(gpu: GPU): Promise<Device> {
    const forget = () => opened.delete(gpu);
    const device = opened.get(gpu) ?? Device.#open(gpu, forget);
    opened.set(gpu, device);
    device.catch(forget);
    return device;
  }

  static async #open(gpu: GPU, onLoss: () => void): Promise<Device> {
    const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' });
    if (!adapter) fail('BACKEND_UNAVAILABLE', 'webgpu finds no adapter: there is no GPU, or no driver for it.');
    const handle = await adapter
      .requestDevice({
        requiredFeatures: adapter.features.has('shader-f16') ? ['shader-f16'] : [],
        requiredLimits: Object.fromEntries(RAISED_LIMITS.map((name) => [name, adapter.limits[name]])),
      })
      .catch(({ message }: Error) => fail('BACKEND_UNAVAILABLE', `webgpu cannot open the GPU: ${message}`));
    return new Device(handle, onLoss);
  }

  /** Whether there was memory for it shows only in a `checked` around this. */
  allocate(bytes: number, usage: number = USAGE.storage | USAGE.copyFrom | USAGE.copyTo): GPUBuffer {
    const size = roundUp(Math.max(bytes, LEAST_BUFFER_BYTES), WORD_BYTES);
    if (size > this.mostBytes)
      fail(
        'LIMIT_EXCEEDED',
        `A tensor needs ${size} bytes, but this GPU's buffers hold at most ${this.mostBytes}. Use a smaller batch.`,
      );
    return this.handle.createBuffer({ size, usage });
  }

  /** An empty write is valid, but ends the whole process in Deno. */
  write(buffer: GPUBuffer, offset: number, data: Uint8Array | Int32Array): void {
    if (data.byteLength > 0) this.handle.queue.writeBuffer(buffer, offset, data as Uint8Array<ArrayBuffer>);
  }

  /** WebGPU reports errors later, and only if asked. `firstError` is the first error of the calls in `work`, if any. */
  checked<T>(work: () => T): { result: T; firstError: Promise<OnnxgradError | undefined> } {
    if (this.loss) throw this.loss;
    const { handle } = this;
    // Lack of memory comes first, as it makes later calls invalid.
    const kinds = ['out-of-memory', 'internal', 'validation'] as const;
    for (const kind of kinds.toReversed()) handle.pushErrorScope(kind);
    let result: T;
    let errors: Promise<(GPUError | null)[]>;
    try {
      result = work();
    } finally {
      errors = Promise.all(kinds.map(() => handle.popErrorScope().catch(() => null)));
    }
    const firstError = errors.then(([memory, ...others]) => {
      const refusal = others.find(Boolean);
      if (memory)
        return new OnnxgradError('OUT_OF_MEMORY', `The GPU is out of memory. Use a smaller batch. ${memory.message}`);
      return refusal
        ? new OnnxgradError('BACKEND_UNAVAILABLE', `The GPU refused its work: ${refusal.message}`)
        : this.loss;
    });
    return { result, firstError };
  }

  pipeline(code: string): Promise<GPUComputePipeline> {
    this.#pipelines.trim();
    return this.#pipelines.obtain(code, async () => {
      const { result: module, firstError } = this.checked(() => this.handle.createShaderModule({ code }));
      return this.handle
        .createComputePipelineAsync({ layout: 'auto', compute: { module } })
        .catch(async ({ message }: Error) => {
          throw (
            (await firstError) ??
            new OnnxgradError('BACKEND_UNAVAILABLE', `The GPU cannot compile a kernel: ${message}`)
          );
        });
    });
  }

  /** Spreads workgroups over three dimensions, as each has a limit. Shaders skip those that are too many. */
  gridOf(groups: number): [number, number, number] {
    const most = this.handle.limits.maxComputeWorkgroupsPerDimension;
    const z = Math.ceil(groups / most ** 2);
    const y = Math.ceil(groups / z / most);
    return [Math.ceil(groups / z / y), y, z];
  }
}
