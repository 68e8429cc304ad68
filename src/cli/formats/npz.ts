/** NumPy's format for several arrays: a zip archive of `.npy` files. */
import AdmZip from 'adm-zip';
import { blaming, fail, OnnxgradError, quote } from '../../ir/errors.js';
import type { Tensor } from '../../ir/tensor.js';
import { decodeNpy, encodeNpy } from './npy.js';

const ENDING = '.npy';

function unzip(bytes: Buffer): [string, Buffer][] {
  try {
    const entries = new AdmZip(bytes, { noSort: true }).getEntries();
    return entries.flatMap((entry) =>
      entry.entryName.endsWith(ENDING) ? [[entry.entryName.slice(0, -ENDING.length), entry.getData()]] : [],
    );
  } catch (cause) {
    throw new OnnxgradError('INVALID_FILE', `the archive is cut short or damaged (${(cause as Error).message}).`, {
      cause,
    });
  }
}

export function decodeNpz(bytes: Buffer): Map<string, Tensor> {
  const files = unzip(bytes);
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

export function encodeNpz(arrays: ReadonlyMap<string, Tensor>): Buffer {
  const archive = new AdmZip({ noSort: true });
  // Names such as "/layer/Add_output_0" are no paths, and `addFile` would tidy them as if they were.
  for (const [position, [name, x]] of [...arrays].entries())
    archive.addFile(String(position), encodeNpy(x)).entryName = name + ENDING;
  return archive.toBuffer();
}
