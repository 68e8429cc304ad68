import { CpuBackend } from '../backends/cpu/backend.js';
import { MOST_THREADS } from '../backends/cpu/device.js';
import { createReferenceBackend } from '../backends/reference/backend.js';
import { startWorkers } from '../backends/wasm/browser-workers.js';
import { createWasmDevice, type WasmOptions } from '../backends/wasm/device.js';
import { createWebGpuBackend } from '../backends/webgpu/backend.js';
import type { Backend, BackendFactory, BackendName, BackendOptions } from '../runtime/backend.js';

/** A browser counts hyperthreads and efficiency cores too. Past this many, only half are taken for full cores. */
const TRUSTED_CORES = 4;
/** Each worker costs the page some megabytes, so more than this have to be asked for. */
const MOST_DEFAULT_THREADS = 8;

function defaultThreads(): number {
  const cores = globalThis.navigator?.hardwareConcurrency ?? 1;
  return Math.min(cores, Math.max(TRUSTED_CORES, cores >> 1), MOST_DEFAULT_THREADS);
}

function wasm({ target, without }: BackendOptions, threading: WasmOptions = {}): Backend {
  return new CpuBackend('wasm', createWasmDevice({ ...threading, target: target as WasmOptions['target'] }), without);
}

export const BROWSER_BACKENDS: Partial<Record<BackendName, BackendFactory>> = {
  reference: createReferenceBackend,
  async wasm(options) {
    const threads = Math.min(options.threads ?? defaultThreads(), MOST_THREADS);
    const workers = threads > 1 && globalThis.crossOriginIsolated ? await startWorkers(threads - 1) : {};
    return wasm(options, { threads, ...workers });
  },
  webgpu: (options) => createWebGpuBackend(globalThis.navigator?.gpu, options, () => wasm(options)),
};
