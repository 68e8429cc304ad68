/** The whole library, with a `native` backend whose kernels a C compiler builds. The benchmark holds ours against it. */
import { CpuBackend } from '../../../src/backends/cpu/backend.js';
import { provideBackends } from '../../../src/runtime/choose-backend.js';
import { createCDevice } from './device.js';

export * from '../../../src/node.js';

provideBackends({
  native: async ({ threads, without }) => new CpuBackend('native', await createCDevice({ threads }), without),
});
