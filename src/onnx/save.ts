import { fail, quote } from '../ir/errors.js';
import type { Model } from '../ir/model.js';
import { checkKeys } from '../ir/options.js';
import { encode, LARGEST_MESSAGE } from './codec.js';
import { moveDataOut, rawDataOf, stepsOf } from './external-data.js';
import { fileAccess, locate } from './file-access.js';
import type { ModelProto } from './messages.js';
import { tensorsOf } from './walk.js';
import { writeModel } from './write-model.js';

/** How `saveModel` lays out its files. */
export interface SaveOptions {
  /**
   * Writes the larger tensors to a second file: `true` for the model's name plus `.data`, or a path relative to the
   * model's folder. A model above 2 GiB always gets one.
   */
  readonly externalData?: boolean | string;
}

function encodeIfItFits(file: ModelProto): Uint8Array<ArrayBuffer> | undefined {
  const weights = tensorsOf(file).reduce((size, proto) => size + (rawDataOf(proto)?.length ?? 0), 0);
  const bytes = weights <= LARGEST_MESSAGE ? encode('ModelProto', file) : undefined;
  return bytes && bytes.length <= LARGEST_MESSAGE ? bytes : undefined;
}

/** A model as the bytes of an ONNX file, with all its data inside. */
export function encodeModel(model: Model<unknown, unknown>): Uint8Array<ArrayBuffer> {
  return (
    encodeIfItFits(writeModel(model)) ??
    fail(
      'LIMIT_EXCEEDED',
      'the model is above the 2 GiB that one ONNX file holds. saveModel() writes it with external data.',
    )
  );
}

/** Writes a model as an ONNX file. A file that is there already is replaced only once the new one is whole. */
export async function saveModel(
  model: Model<unknown, unknown>,
  destination: string | URL,
  options: SaveOptions = {},
): Promise<void> {
  checkKeys('saveModel', options, ['externalData']);
  const { externalData } = options;
  if (!['undefined', 'boolean', 'string'].includes(typeof externalData))
    fail('INVALID_ARGUMENT', 'externalData must be true, false or the path of the second file.');
  const files = fileAccess();
  const path = typeof destination === 'string' || destination instanceof URL ? locate(destination) : undefined;
  if (typeof path !== 'string' || path === '')
    fail('INVALID_ARGUMENT', 'saveModel() takes a model, and then a path or a file: URL.');
  const file = writeModel(model);
  const whole = externalData ? undefined : encodeIfItFits(file);
  if (whole) return files.write([{ path, chunks: [whole] }]);

  const location = stepsOf(typeof externalData === 'string' ? externalData : `${files.nameOf(path)}.data`).join('/');
  if (location.toLowerCase() === files.nameOf(path).toLowerCase()) {
    fail('INVALID_ARGUMENT', `the external data cannot go to ${quote(location)}, which is the model's own file.`);
  }
  const { rest, chunks } = moveDataOut(file, location);
  const bytes =
    encodeIfItFits(rest) ?? fail('LIMIT_EXCEEDED', 'the model is above 2 GiB even without its larger tensors.');
  const data = chunks.length > 0 ? [{ path: files.beside(path, location), chunks }] : [];
  return files.write([...data, { path, chunks: [bytes] }]);
}
