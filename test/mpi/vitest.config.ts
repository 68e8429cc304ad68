import { defineConfig } from 'vitest/config';

/** These tests need Open MPI, MPICH and a current build. Each job takes every core, so they run one at a time. */
export default defineConfig({
  test: { include: ['test/mpi/*.mpi.ts'], testTimeout: 300_000, hookTimeout: 600_000, fileParallelism: false },
});
