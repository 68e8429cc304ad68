/** NumPy's format for several arrays: a zip archive of `.npy` files. */
import { Uint8ArrayReader, Uint8ArrayWriter, ZipReader, ZipWriter } from '@zip.js/zip.js/lib/zip-core-native.js';
import { blaming, fail, OnnxgradError, quote } from '../../ir/errors.js';
import type { Tensor } from '../../ir/tensor.js';
import { decodeNpy, encodeNpy } from './npy.js';

const ENDING = '.npy';

async function unzip(bytes: Uint8Array): Promise<[string, Uint8Array][]> {
  const files: [string, Uint8Array][] = [];
  try {
    const archive = new ZipReader(new Uint8ArrayReader(bytes), { useWebWorkers: false, checkCrc32: true });
    // Names such as "/layer/Add_output_0" are no paths, and nothing is written under them.
    for (const entry of await archive.getEntries({ filenameValidation: 'tolerant' })) {
      if (entry.directory || !entry.filename.endsWith(ENDING)) continue;
      files.push([entry.filename.slice(0, -ENDING.length), await entry.getData(new Uint8ArrayWriter())]);
    }
    return files;
  } catch (cause) {
    throw new OnnxgradError('INVALID_FILE', `the archive is cut short or damaged (${(cause as Error).message}).`, {
      cause,
    });
  }
}

export async function decodeNpz(bytes: Uint8Array): Promise<Map<string, Tensor>> {
  const files = await unzip(bytes);
  if (files.length === 0) fail('INVALID_FILE', 'it is a zip archive without arrays. Save a workbook as CSV.');
  return new Map(
    files.map(([name, file]) => [
      name,
      blaming(
        () => quote(name),
        () => decodeNpy(file),
      ),
    ]),
  );
}

export async function encodeNpz(arrays: ReadonlyMap<string, Tensor>): Promise<Uint8Array> {
  const archive = new ZipWriter(new Uint8ArrayWriter(), { useWebWorkers: false });
  for (const [name, x] of arrays) await archive.add(name + ENDING, new Uint8ArrayReader(encodeNpy(x)));
  return archive.close();
}
