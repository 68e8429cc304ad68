/** Finds an adapter, and watches or changes what the backend does with it. */
import { expect, onTestFinished } from 'vitest';
import { createWebGpuBackend } from '../../src/backends/webgpu/backend.js';
import { NODE_BACKENDS } from '../../src/node/backends.js';
import { nodeGpu } from '../../src/node/gpu.js';
import { provideBackends } from '../../src/runtime/choose-backend.js';
import { expectClose, run } from '../ops/harness.js';

const gpu = await nodeGpu().catch(() => undefined);

/** `npm test` skips these tests where there is no adapter, but `npm run test:webgpu` fails. */
export const hasAdapter = Boolean(await gpu?.requestAdapter());
if (!hasAdapter && import.meta.env.MODE === 'webgpu') throw new Error('There is no adapter: see docs/webgpu.md.');

export async function expectAsReference(model, feeds, options = {}) {
  expectClose(await run(model, feeds, { backend: 'webgpu', fallback: false, ...options }), await run(model, feeds));
}

/** Makes `webgpu` use this GPU until the test ends. */
export function useGpu(other) {
  provideBackends({ webgpu: (options) => createWebGpuBackend(other, options, () => NODE_BACKENDS.wasm(options)) });
  onTestFinished(() => provideBackends(NODE_BACKENDS));
}

const STORAGE_USAGE = 0x80;

/** Native objects take no proxy as `this`. */
const overriding = (target, overrides) =>
  new Proxy(target, {
    get: (_, key) => overrides[key] ?? (typeof target[key] === 'function' ? target[key].bind(target) : target[key]),
  });

/**
 * Uses a device of its own that reports these limits, and counts what is asked of it. WebGPU gives no device less than
 * the default limits, so lower ones are checked here.
 */
export function watchGpu(limits = {}, source = gpu) {
  const seen = {
    submissions: 0,
    pipelines: 0,
    bindGroups: 0,
    buffers: 0,
    largestBuffer: 0,
    bytesRead: 0,
    isFull: false,
    device: undefined,
  };
  const within = (name, value) => expect(value, name).toBeLessThanOrEqual(limits[name] ?? Infinity);
  const counted =
    (counter, target, method, check = () => {}) =>
    (argument) => {
      seen[counter]++;
      check(argument);
      return target[method](argument);
    };
  const watchEncoder = (encoder) =>
    overriding(encoder, {
      copyBufferToBuffer(from, offset, to, at, length) {
        if (to.usage & 1) seen.bytesRead += length;
        encoder.copyBufferToBuffer(from, offset, to, at, length);
      },
      beginComputePass() {
        const pass = encoder.beginComputePass();
        return overriding(pass, {
          dispatchWorkgroups(...grid) {
            within('maxComputeWorkgroupsPerDimension', Math.max(...grid));
            pass.dispatchWorkgroups(...grid);
          },
        });
      },
    });
  const watchDevice = (device) => {
    seen.device = device;
    const kinds = [];
    return overriding(device, {
      limits: overriding(device.limits, limits),
      queue: overriding(device.queue, { submit: counted('submissions', device.queue, 'submit') }),
      createCommandEncoder: () => watchEncoder(device.createCommandEncoder()),
      createComputePipelineAsync: counted('pipelines', device, 'createComputePipelineAsync'),
      createBuffer: counted('buffers', device, 'createBuffer', ({ size, usage }) => {
        within('maxBufferSize', size);
        if (usage & STORAGE_USAGE) seen.largestBuffer = Math.max(seen.largestBuffer, size);
      }),
      createBindGroup: counted('bindGroups', device, 'createBindGroup', ({ entries }) =>
        within('maxStorageBuffersPerShaderStage', entries.length - 1),
      ),
      pushErrorScope(kind) {
        kinds.push(kind);
        device.pushErrorScope(kind);
      },
      async popErrorScope() {
        const isFaked = kinds.pop() === 'out-of-memory' && seen.isFull;
        return (await device.popErrorScope()) ?? (isFaked ? { message: 'It is full.' } : null);
      },
    });
  };
  useGpu({
    async requestAdapter() {
      const adapter = await source.requestAdapter();
      return overriding(adapter, { requestDevice: async (wanted) => watchDevice(await adapter.requestDevice(wanted)) });
    },
  });
  onTestFinished(() => seen.device?.destroy());
  return seen;
}
