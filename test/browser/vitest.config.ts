import { defineConfig } from 'vitest/config';

// These tests need Chromium and a build, so their names keep them out of `npm test`.
export default defineConfig({
  test: { include: ['test/browser/*.browser.ts'], testTimeout: 240_000, hookTimeout: 240_000, fileParallelism: false },
});
