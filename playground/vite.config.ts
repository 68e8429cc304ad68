import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vite';

/** They make the page cross-origin isolated, which threads need. */
const headers = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };

export default defineConfig({
  base: './',
  resolve: { alias: { onnxgrad: fileURLToPath(new URL('../src/browser.ts', import.meta.url)) } },
  worker: { format: 'es' },
  build: {
    target: 'es2023',
    // The library is one large chunk by design, and compressing MNIST only to report its size is slow.
    chunkSizeWarningLimit: 1000,
    reportCompressedSize: false,
    // MNIST's files have no extension, and Windows allows no name that ends in a dot.
    rolldownOptions: { output: { assetFileNames: 'assets/[hash]-[name][extname]' } },
  },
  server: { host: '127.0.0.1', headers },
  preview: { host: '127.0.0.1', headers },
});
