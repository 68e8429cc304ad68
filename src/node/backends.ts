import { CpuBackend } from '../backends/cpu/backend.js';
import { availableCores } from '../backends/native/cores.js';
import { createNativeDevice, type NativeOptions } from '../backends/native/device.js';
import { createReferenceBackend } from '../backends/reference/backend.js';
import { createWasmDevice, type WasmOptions } from '../backends/wasm/device.js';
import { spawnNodeWorker } from '../backends/wasm/node-workers.js';
import type { Backend, BackendFactory, BackendName, BackendOptions } from '../runtime/backend.js';
import { nodeGpu } from './gpu.js';

function wasm({ threads = availableCores(), target, without }: BackendOptions): Backend {
  return new CpuBackend(
    'wasm',
    createWasmDevice({ threads, target: target as WasmOptions['target'], spawnWorker: spawnNodeWorker }),
    without,
  );
}

export const NODE_BACKENDS: Partial<Record<BackendName, BackendFactory>> = {
  reference: createReferenceBackend,
  async native({ threads, target, without }) {
    return new CpuBackend(
      'native',
      await createNativeDevice({ threads, target: target as NativeOptions['target'] }),
      without,
    );
  },
  wasm,
  async webgpu(options) {
    // Most programs never ask for it, and need not wait for its code.
    const { createWebGpuBackend } = await import('../backends/webgpu/backend.js');
    return createWebGpuBackend(await nodeGpu(), options, () => wasm(options));
  },
};
