/** Files of tensors. A format's library loads when a file needs it. */
import { blamingLater, fail } from '../ir/errors.js';
import type { Tensor } from '../ir/tensor.js';
import { decodeTensor } from '../onnx/tensors.js';
import { decodeSafetensors } from '../train/formats/safetensors.js';
import { extensionOf, type FileSource, nameOf, openFile, titleOf, wholeOf } from './files.js';
import { decodeIdx, isIdx } from './formats/idx.js';
import { decodeJson } from './formats/json.js';
import { startsWith, ZIP_MAGIC } from './formats/magic.js';
import { decodeNpy, NPY_MAGIC } from './formats/npy.js';

/** After the eight bytes of its length, the header of safetensors is a JSON object. */
const isSafetensors = (bytes: Uint8Array): boolean => startsWith(bytes.subarray(4), [0, 0, 0, 0, 0x7b]);

/** Tensors by name, which is `''` in a format that has none. Gives nothing for a file of another kind. */
export async function decodeArrays(name: string, bytes: Uint8Array): Promise<ReadonlyMap<string, Tensor> | undefined> {
  const extension = extensionOf(name);
  if (extension === '.safetensors' || isSafetensors(bytes)) return decodeSafetensors(bytes).tensors;
  if (extension === '.json') return decodeJson(bytes);
  if (extension === '.pb') {
    const { name: key, tensor } = decodeTensor(bytes);
    return new Map([[key, tensor]]);
  }
  if (startsWith(bytes, ZIP_MAGIC) || extension === '.npz') return (await import('./formats/npz.js')).decodeNpz(bytes);
  if (startsWith(bytes, NPY_MAGIC) || extension === '.npy') return new Map([['', decodeNpy(bytes)]]);
  return isIdx(bytes) ? new Map([['', decodeIdx(bytes)]]) : undefined;
}

/** The tensors of an `.npz`, `.safetensors`, `.npy`, IDX, `.pb` or `.json` file. One without a name is `data`. */
export function readArrays(source: FileSource): Promise<Record<string, Tensor>> {
  return blamingLater(
    () => titleOf(nameOf(source)),
    async () => {
      const file = await openFile(source);
      const arrays =
        (await decodeArrays(file.name, await wholeOf(file))) ??
        fail('INVALID_FILE', 'it is no known file of tensors. For a table, use readTable().');
      return Object.fromEntries(Array.from(arrays, ([name, x]) => [name || 'data', x]));
    },
  );
}
