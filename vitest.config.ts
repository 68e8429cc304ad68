import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (file: string): string => fileURLToPath(new URL(`src/${file}`, import.meta.url));

export default defineConfig({
  // So that the examples run on the sources, with no build.
  resolve: {
    alias: [
      { find: /^onnxgrad$/, replacement: source('node.ts') },
      { find: /^onnxgrad\/extend$/, replacement: source('extend.ts') },
    ],
  },
  // Some tests run a C compiler or a whole training, and the machine may be busy.
  test: {
    include: ['test/**/*.test.ts'],
    setupFiles: ['test/setup.ts'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    isolate: false,
    maxWorkers: '100%',
  },
});
