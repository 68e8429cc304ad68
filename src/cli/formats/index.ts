/** Reading and writing files of tensors. A format's library loads when a file needs it. */
import '../../data/node.js';
import { decodeArrays } from '../../data/arrays.js';
import { extensionOf, fileOfBytes, openFile, wholeOf } from '../../data/files.js';
import type { CsvOptions } from '../../data/formats/csv-layout.js';
import { encodeJson } from '../../data/formats/json.js';
import { encodeNpy } from '../../data/formats/npy.js';
import { openRows, tableFormatOf } from '../../data/table.js';
import { blamingLater, fail, quote } from '../../ir/errors.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { encodeSafetensors, encodeTensor } from '../../toolkit.js';
import { writeFile } from '../files.js';
import type { Table } from './whole-table.js';

/** Tensors by name, which is `''` in a format that has none, or else a table. */
export type Contents = ReadonlyMap<string, Tensor> | Table;

export const WRITABLE = ['.npy', '.npz', '.pb', '.json', '.safetensors'];

export const readBytes = async (path: string): Promise<Uint8Array> => wholeOf(await openFile(path));

export function readContents(path: string, options: CsvOptions): Promise<Contents> {
  return blamingLater(
    () => quote(path),
    async () => {
      const bytes = await readBytes(path);
      const file = fileOfBytes(path, bytes);
      const isRecords = extensionOf(path) === '.json' && (await tableFormatOf(file, options.encoding));
      const arrays = isRecords ? undefined : await decodeArrays(path, bytes);
      if (arrays) return arrays;
      const format = (await tableFormatOf(file, options.encoding)) ?? 'csv';
      const { tableOfCsv, tableOfRows } = await import('./whole-table.js');
      return format === 'csv' ? tableOfCsv(bytes, options) : tableOfRows(await openRows(file, format, options));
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
  if (extension === '.npz')
    return writeFile(path, await (await import('../../data/formats/npz.js')).encodeNpz(tensors));
  if (extension === '.safetensors') return writeFile(path, encodeSafetensors({ tensors, metadata: {} }));
  const [[name, x]] = tensors;
  return writeFile(path, extension === '.pb' ? encodeTensor(x, name) : encodeNpy(x));
}
