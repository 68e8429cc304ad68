/** Reading and writing files of tensors. A format's library loads when a file needs it. */
import { readFile } from 'node:fs/promises';
import { gunzipSync } from 'node:zlib';
import { blamingLater, fail, quote } from '../../ir/errors.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { decodeTensor, encodeTensor } from '../../onnx/tensors.js';
import { decodeSafetensors, encodeSafetensors } from '../../train/safetensors.js';
import { extensionOf, writeFile } from '../files.js';
import type { CsvFlags, Table } from './csv.js';
import { decodeIdx, isIdx } from './idx.js';
import { decodeJson, encodeJson } from './json.js';
import { decodeNpy, encodeNpy, NPY_MAGIC } from './npy.js';

/** Tensors by name, which is `''` in a format that has none, or else a table. */
export type Contents = ReadonlyMap<string, Tensor> | Table;

export const WRITABLE = ['.npy', '.npz', '.pb', '.json', '.safetensors'];

const startsWith = (bytes: Buffer, magic: ArrayLike<number>) => Array.from(magic).every((byte, i) => bytes[i] === byte);
const GZIP_MAGIC = [0x1f, 0x8b, 8];
const ZIP_MAGIC = [0x50, 0x4b, 3, 4];

export async function readBytes(path: string): Promise<Buffer> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) =>
    fail('IO_ERROR', error.code === 'ENOENT' ? 'there is no such file.' : `cannot read it: ${error.message}.`),
  );
  try {
    return startsWith(bytes, GZIP_MAGIC) ? gunzipSync(bytes) : bytes;
  } catch (error) {
    return fail('INVALID_FILE', `cannot unpack it: ${(error as Error).message}.`);
  }
}

export function readContents(path: string, flags: CsvFlags): Promise<Contents> {
  return blamingLater(
    () => quote(path),
    async () => {
      const [bytes, extension] = [await readBytes(path), extensionOf(path)];
      if (extension === '.safetensors') return decodeSafetensors(bytes).tensors;
      if (extension === '.json') return decodeJson(bytes);
      if (extension === '.pb') {
        const { name, tensor } = decodeTensor(bytes);
        return new Map([[name, tensor]]);
      }
      if (startsWith(bytes, ZIP_MAGIC) || extension === '.npz') return (await import('./npz.js')).decodeNpz(bytes);
      if (startsWith(bytes, NPY_MAGIC) || extension === '.npy') return new Map([['', decodeNpy(bytes)]]);
      if (isIdx(bytes)) return new Map([['', decodeIdx(bytes)]]);
      return new (await import('./csv.js')).Table(bytes, flags);
    },
  );
}

export function checkRoom(path: string, names: readonly string[]): void {
  if (names.length > 1 && ['.npy', '.pb'].includes(extensionOf(path))) {
    fail(
      'INVALID_ARGUMENT',
      `${quote(path)} holds one tensor, not ${names.length}. Use .npz, or choose with --output.`,
    );
  }
}

export async function writeValues(path: string, values: ReadonlyMap<string, Data>): Promise<void> {
  const extension = extensionOf(path);
  if (extension === '.json') return writeFile(path, encodeJson(values));
  const tensors = new Map<string, Tensor>();
  for (const [name, x] of values) {
    tensors.set(
      name,
      x instanceof Tensor ? x : fail('TYPE_MISMATCH', `${quote(name)} is no tensor: write it as .json.`),
    );
  }
  if (extension === '.npz') return writeFile(path, (await import('./npz.js')).encodeNpz(tensors));
  if (extension === '.safetensors') return writeFile(path, encodeSafetensors({ tensors, metadata: {} }));
  const [[name, x]] = tensors;
  return writeFile(path, extension === '.pb' ? encodeTensor(x, name) : encodeNpy(x));
}
