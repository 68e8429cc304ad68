import { defineConfig } from 'vitest/config';

export default defineConfig({
  // A test may have to run the C compiler on an empty cache, on a busy machine.
  test: {
    include: ['test/**/*.test.ts'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    isolate: false,
    maxWorkers: '100%',
  },
});
