/** `onnxgrad/data` for Node. It hands in the file system, and `sharp` for pictures. */
import { open, readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { fail, OnnxgradError } from '../ir/errors.js';
import { fileOfBytes } from './files.js';
import { type FolderEntry, type ImageSize, type OpenFile, provideHost } from './host.js';

export * from './api.js';

/** One call of the system reads less. */
const LARGEST_READ = 2 ** 31;

function refuse(cause: NodeJS.ErrnoException): never {
  const message = cause.code === 'ENOENT' ? 'there is no such file.' : `cannot read it: ${cause.message}.`;
  throw new OnnxgradError('IO_ERROR', message, { cause });
}

async function readPart(path: string, offset: number, length: number): Promise<Uint8Array> {
  if (length >= LARGEST_READ) fail('LIMIT_EXCEEDED', 'it is past the 2 GiB that a file of this kind may have.');
  const bytes = new Uint8Array(length);
  const handle = await open(path).catch(refuse);
  try {
    for (let done = 0; done < length; ) {
      const { bytesRead } = await handle.read(bytes, done, length - done, offset + done).catch(refuse);
      done += bytesRead || fail('IO_ERROR', 'it became shorter while it was read.');
    }
    return bytes;
  } finally {
    await handle.close();
  }
}

async function openPath(path: string): Promise<OpenFile> {
  const stats = await stat(path).catch(refuse);
  if (stats.isDirectory()) fail('IO_ERROR', 'it is a folder, where a file is needed.');
  // A pipe can be read only once.
  if (!stats.isFile()) return fileOfBytes(path, await readFile(path).catch(refuse));
  const { size } = stats;
  return { name: path, size, read: (offset, length) => readPart(path, offset, Math.min(length, size - offset)) };
}

async function list(folder: string): Promise<FolderEntry[]> {
  const entries: FolderEntry[] = [];
  for (const entry of await readdir(folder, { withFileTypes: true }).catch(refuse)) {
    const path = join(folder, entry.name);
    // A link that leads nowhere is reported when it is read.
    const target = entry.isSymbolicLink() ? await stat(path).catch(() => entry) : entry;
    entries.push({ name: entry.name, path, isFolder: target.isDirectory() });
  }
  return entries;
}

async function decodeImage(bytes: Uint8Array, { width, height }: ImageSize): Promise<Uint8Array> {
  const { default: sharp } = await import('sharp').catch((cause) => {
    const message = 'pictures need the package sharp, which does not load. Install it with: npm install sharp';
    throw new OnnxgradError('BACKEND_UNAVAILABLE', message, { cause });
  });
  try {
    // Warnings, which fail it by default, are common in photos that every viewer shows.
    return await sharp(bytes, { failOn: 'error' })
      .rotate()
      .flatten({ background: 'white' })
      .resize(width, height, { fit: 'cover' })
      .toColourspace('srgb')
      .raw({ depth: 'uchar' })
      .toBuffer();
  } catch (cause) {
    const [reason] = (cause as Error).message.split('\n');
    throw new OnnxgradError('INVALID_FILE', `it is damaged, or no picture of a known format (${reason}).`, { cause });
  }
}

provideHost({ open: openPath, list, decodeImage });
