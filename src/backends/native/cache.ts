/**
 * Compiled kernels on disk. A library is named by the hash of its bytes, which shows damage before any of it runs.
 * Each kernel in it has a small file, named by the kernel's key, that holds this name. Files appear by renaming, so
 * processes can share the folder, and any file may be deleted at any time.
 */
import { createHash, randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { LIBRARY_SUFFIX } from './compiler.js';

const MOST_CACHE_BYTES = 256 * 2 ** 20;
/** Even the smallest file takes this much of a disk. */
const DISK_BLOCK_BYTES = 4096;
/** Listing the folder is slow, so only about one save in this many does it. */
const SAVES_PER_TRIM = 32;
/** Trimming removes nothing but these, whatever else is in the folder. */
const OWN_FILE = /^[0-9a-f]{32}\.(kernel|so|dylib)(\.[0-9a-f-]{36})?$/;

export const digest = (content: string | Uint8Array): string =>
  createHash('sha256').update(content).digest('hex').slice(0, 32);

/** The cache only saves time, so a file that cannot be used is a file that is not there. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export function defaultCacheFolder(): string | undefined {
  const { ONNXGRAD_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  if (ONNXGRAD_CACHE_DIR) return resolve(ONNXGRAD_CACHE_DIR);
  const usual = process.platform === 'darwin' ? 'Library/Caches' : '.cache';
  return attempt(() => resolve(XDG_CACHE_HOME || join(homedir(), usual), 'onnxgrad'));
}

/** Code is loaded from the folder, so nobody else may be able to write to it. */
function isPrivate(folder: string): boolean {
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { uid, mode } = fs.statSync(folder);
  return uid === process.getuid?.() && (mode & 0o022) === 0;
}

export const isUsableCache = (folder: string | undefined): boolean => !!folder && !!attempt(() => isPrivate(folder));

function publish(folder: string, name: string, content: string | Uint8Array): string {
  const path = join(folder, name);
  const draft = `${path}.${randomUUID()}`;
  fs.writeFileSync(draft, content, { mode: 0o700 });
  fs.renameSync(draft, path);
  return path;
}

/** Runs `use` with an empty private folder, and removes it afterwards. */
export function withScratchFolder<T>(use: (folder: string) => T): T {
  const folder = fs.mkdtempSync(join(tmpdir(), 'onnxgrad-'));
  try {
    return use(folder);
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

export class KernelCache {
  readonly #folder: string | undefined;
  readonly #verified = new Set<string>();

  constructor(
    folder: string | undefined,
    readonly mostBytes = MOST_CACHE_BYTES,
  ) {
    this.#folder = isUsableCache(folder) ? folder : undefined;
  }

  /** The path of an intact library that has the kernel. */
  find(key: string): string | undefined {
    const folder = this.#folder;
    if (!folder) return undefined;
    return attempt(() => {
      const entry = join(folder, `${key}.kernel`);
      const hash = fs.readFileSync(entry, 'utf8');
      const path = join(folder, hash + LIBRARY_SUFFIX);
      if (!this.#verified.has(path) && digest(fs.readFileSync(path)) !== hash) return undefined;
      this.#verified.add(path);
      for (const used of [entry, path]) attempt(() => fs.utimesSync(used, new Date(), new Date()));
      return path;
    });
  }

  /** Keeps a library for the kernels with these keys, and gives its path. Gives nothing if it cannot. */
  save(keys: readonly string[], library: Uint8Array): string | undefined {
    const folder = this.#folder;
    if (!folder) return undefined;
    return attempt(() => {
      const hash = digest(library);
      if (Number.parseInt(hash.slice(0, 4), 16) % SAVES_PER_TRIM === 0) this.trim();
      const path = publish(folder, hash + LIBRARY_SUFFIX, library);
      for (const key of keys) publish(folder, `${key}.kernel`, hash);
      return path;
    });
  }

  /** Removes the files that were used longest ago, until the rest fit. */
  trim(): void {
    const folder = this.#folder;
    if (!folder) return;
    const paths = fs.readdirSync(folder).flatMap((name) => (OWN_FILE.test(name) ? [join(folder, name)] : []));
    const files = paths.flatMap((path) => attempt(() => ({ path, stats: fs.statSync(path) })) ?? []);
    let bytes = 0;
    for (const { path, stats } of files.sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)) {
      bytes += Math.max(stats.size, DISK_BLOCK_BYTES);
      if (bytes > this.mostBytes) fs.rmSync(path, { force: true });
    }
  }
}
