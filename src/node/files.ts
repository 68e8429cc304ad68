import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import { chmod, type FileHandle, mkdir, open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type ErrorCode, fail, OnnxgradError, quote } from '../ir/errors.js';
import { LARGEST_MESSAGE } from '../onnx/codec.js';
import type { FileAccess, FileToWrite, RangeReader } from '../onnx/file-access.js';
import { skimModel } from '../onnx/skim.js';

/** One call of the system reads less than 2 GiB. */
const LARGEST_READ = 2 ** 30;

function coded(code: ErrorCode, doing: string, cause: unknown): OnnxgradError {
  if (cause instanceof OnnxgradError) return cause;
  return new OnnxgradError(code, `cannot ${doing}: ${(cause as Error).message}.`, { cause });
}

/** Gives how many bytes there were. */
async function readInto(handle: FileHandle, target: Uint8Array, offset: number, signal?: AbortSignal): Promise<number> {
  let done = 0;
  while (done < target.length) {
    signal?.throwIfAborted();
    const { bytesRead } = await handle.read(target, done, Math.min(target.length - done, LARGEST_READ), offset + done);
    if (bytesRead === 0) break;
    done += bytesRead;
  }
  return done;
}

async function readRange(
  handle: FileHandle,
  offset: number,
  length: number,
  signal?: AbortSignal,
): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  const done = await readInto(handle, bytes, offset, signal);
  return done < length ? bytes.slice(0, done) : bytes;
}

async function openRanges(path: string): Promise<RangeReader> {
  const refuse = (cause: unknown) => Promise.reject(coded('EXTERNAL_DATA', 'read external data', cause));
  // Asked before opening, because opening a pipe waits for its writer.
  const stats = await stat(path).catch(refuse);
  if (!stats.isFile()) fail('EXTERNAL_DATA', `${quote(path)} is no regular file.`);
  const handle = await open(path).catch(refuse);
  return {
    read: (offset, length) =>
      readRange(handle, offset, Math.max(0, Math.min(length, stats.size - offset))).catch(refuse),
    close: () => handle.close(),
  };
}

async function openBeside(path: string, location: string): Promise<RangeReader> {
  const resolve = (one: string) =>
    realpath(one).catch((cause) => Promise.reject(coded('EXTERNAL_DATA', 'find external data', cause)));
  const target = await resolve(join(dirname(path), location));
  const isIn = (folder: string) => {
    const way = relative(folder, target);
    return way.split(sep)[0] !== '..' && !isAbsolute(way);
  };
  // In a download cache the model is a link too, and both files lie in the folder that it leads to.
  if (!isIn(await resolve(dirname(path))) && !isIn(dirname(await resolve(path)))) {
    fail('EXTERNAL_DATA', `${quote(location)} is a link that leads out of the model's folder.`);
  }
  return openRanges(target);
}

async function reading<T>(path: string, read: (handle: FileHandle, size: number) => Promise<T>): Promise<T> {
  let handle: FileHandle | undefined;
  try {
    const stats = await stat(path);
    if (!stats.isFile()) fail('IO_ERROR', 'it is no regular file.');
    if (stats.size > LARGEST_MESSAGE) fail('LIMIT_EXCEEDED', `it has ${stats.size} bytes, past ONNX's limit of 2 GiB.`);
    handle = await open(path);
    return await read(handle, stats.size);
  } catch (cause) {
    throw coded('IO_ERROR', 'read it', cause);
  } finally {
    await handle?.close();
  }
}

const draftFor = (path: string): string => join(dirname(path), `.${randomUUID()}.partial`);

/** The file that writing to `path` would replace. */
async function replacedBy(path: string): Promise<Stats | undefined> {
  const old = await stat(path).catch((cause) => (cause.code === 'ENOENT' ? undefined : Promise.reject(cause)));
  if (old ? !old.isFile() : path.endsWith(sep)) fail('IO_ERROR', `cannot write ${quote(path)}: it is no regular file.`);
  return old;
}

async function tryWriting(path: string): Promise<void> {
  const draft = draftFor(path);
  try {
    await replacedBy(path);
    // One byte, because a full disk still takes an empty file.
    await writeFile(draft, new Uint8Array(1), { flag: 'wx' });
  } catch (cause) {
    throw coded('IO_ERROR', `write ${quote(path)}`, cause);
  } finally {
    await Promise.allSettled([rm(draft, { force: true })]);
  }
}

async function write(files: readonly FileToWrite[]): Promise<void> {
  const drafts: [draft: string, path: string][] = [];
  try {
    for (const { path, chunks } of files) {
      const old = await replacedBy(path);
      const draft = draftFor(path);
      drafts.push([draft, path]);
      await writeFile(draft, chunks, { flag: 'wx', flush: true });
      if (old) await chmod(draft, old.mode);
    }
    for (const [draft, path] of drafts) await rename(draft, path);
  } catch (cause) {
    await Promise.allSettled(drafts.map(([draft]) => rm(draft, { force: true })));
    throw coded('IO_ERROR', `write ${files.map(({ path }) => quote(path)).join(' and ')}`, cause);
  }
}

export const NODE_FILES: FileAccess = {
  pathOf(url) {
    try {
      return fileURLToPath(url);
    } catch (cause) {
      throw coded('INVALID_ARGUMENT', `use ${quote(url.href)}`, cause);
    }
  },
  nameOf: basename,
  beside: (path, location) => join(dirname(path), location),
  read: (path, signal) => reading(path, (handle, size) => readRange(handle, 0, size, signal)),
  readModel: (path, signal) =>
    reading(path, (handle, size) =>
      skimModel(size, async (target, offset) => {
        if ((await readInto(handle, target, offset, signal)) < target.length)
          fail('IO_ERROR', 'it shrank while it was read.');
      }),
    ),
  open: openRanges,
  openBeside,
  isFolder: async (path) => (await stat(path).catch(() => undefined))?.isDirectory() ?? false,
  async makeFolder(path) {
    try {
      await mkdir(path, { recursive: true });
    } catch (cause) {
      throw coded('IO_ERROR', `make the folder ${quote(path)}`, cause);
    }
  },
  write,
  tryWriting,
};
