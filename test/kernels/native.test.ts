import { chmodSync, mkdtempSync, readdirSync, rmSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import koffi from 'koffi';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { digest, KernelCache } from '../../src/backends/native/cache.js';
import { findCompiler } from '../../src/backends/native/compiler.js';
import { Toolchain } from '../../src/backends/native/toolchain.js';
import { defineKernel, writes } from '../../src/kernels/language/index.js';

let folder: string;
beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'onnxgrad-test-'));
});
afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(folder, { recursive: true });
});

const [key, otherKey] = ['a', 'b'].map(digest);
const library = Buffer.alloc(5000, 1);

describe('the kernel cache', () => {
  it('misses on a damaged library, and takes a new one', () => {
    const path = new KernelCache(folder).save([key], library) as string;
    expect(new KernelCache(folder).find(key)).toBe(path);
    truncateSync(path, 100);
    const cache = new KernelCache(folder);
    expect(cache.find(key)).toBeUndefined();
    cache.save([key], library);
    expect(cache.find(key)).toBe(path);
  });

  it('ignores a folder that others can write to', () => {
    new KernelCache(folder).save([key], library);
    chmodSync(folder, 0o777);
    const cache = new KernelCache(folder);
    expect([cache.find(key), cache.save([otherKey], library)]).toEqual([undefined, undefined]);
  });

  it('drops what was used longest ago, and no file but its own', () => {
    const cache = new KernelCache(folder, 10_000);
    cache.save([key], library);
    writeFileSync(join(folder, 'notes.txt'), 'mine');
    for (const name of readdirSync(folder)) utimesSync(join(folder, name), 1, 1);
    const kept = cache.save([otherKey], Buffer.alloc(5000, 2));
    cache.trim();
    expect([cache.find(key), cache.find(otherKey)]).toEqual([undefined, kept]);
    expect(readdirSync(folder)).toContain('notes.txt');
  });
});

describe('the toolchain', () => {
  const launches = [1, 2, 3].map((value) => ({
    kernel: defineKernel('put', `${value}`, { y: writes('int32') }, (_, { y }) => y.store(0, value)),
    ...{ args: [], count: 0, cost: 0 },
  }));
  const link = (cacheFolder: string, some = launches) =>
    new Toolchain(koffi, findCompiler(), new KernelCache(cacheFolder)).link('portable', some).size;

  it('reuses single kernels from an earlier batch', () => {
    link(folder);
    const save = vi.spyOn(KernelCache.prototype, 'save');
    expect(link(folder, launches.slice(1, 2))).toBe(1);
    expect(save).not.toHaveBeenCalled();
    save.mockRestore();
  });

  it('works where no cache can be written', () => {
    writeFileSync(join(folder, 'file'), '');
    expect(link(join(folder, 'file', 'cache'))).toBe(3);
  });

  it('says which compiler it tried', () => {
    vi.stubEnv('CC', join(folder, 'missing-cc'));
    expect(findCompiler).toThrow(/missing-cc/);
  });
});
