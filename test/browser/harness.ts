import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Browser } from 'playwright-core';
import { build, type PreviewServer, preview } from 'vite';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { launchChromium, SOFTWARE_GPU } from '../../scripts/chromium.mjs';

export const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 664 };

/** A folder that lasts as long as the test file. */
export function useFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-browser-'));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Gives a function that opens a page for the length of a test, and gathers its uncaught errors and its requests. */
export function useChromium() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium(SOFTWARE_GPU);
  });
  afterAll(() => browser?.close());
  return async (url, viewport = DESKTOP) => {
    const page = await browser.newPage({ viewport });
    onTestFinished(() => page.close());
    page.setDefaultTimeout(0);
    const [errors, requests] = [[], []];
    page.on('pageerror', ({ message }) => errors.push(message));
    page.on('request', (request) => requests.push(new URL(request.url()).pathname));
    await page.goto(url);
    return { page, errors, requests };
  };
}

/** Builds the playground, and serves it for the length of the test file. */
export function usePlayground() {
  const folder = useFolder();
  const open = useChromium();
  let server: PreviewServer;
  beforeAll(async () => {
    const config = { root: inRepository('playground'), logLevel: 'error', build: { outDir: join(folder, 'site') } };
    await build(config);
    server = await preview({ ...config, preview: { port: 0 } });
  });
  afterAll(() => server?.close());
  return {
    folder,
    server: () => server,
    open: (hash = '', viewport = DESKTOP) => open(server.resolvedUrls.local[0] + hash, viewport),
  };
}
