/** Tensors whose bytes are in another file than the model. */
import { byteLength } from '../ir/dtype.js';
import { fail, quote } from '../ir/errors.js';
import { changed } from './codec.js';
import type { RangeReader } from './file-access.js';
import type { ModelProto, TensorProto } from './messages.js';
import { EXTERNAL_LOCATION, headerOf, NO_DATA } from './tensors.js';
import { mapTensors, tensorsOf } from './walk.js';

/** As many requests as a browser sends to one server at a time. */
const READS_AT_ONCE = 6;
/** Tied weights share a range, but a small file may not fill the memory that way. */
const MOST_REUSE = 64;
/** Smaller tensors, shapes among them, stay in the model, where shape inference can read them. */
const SMALLEST_EXTERNAL = 1024;
/** From this size a tensor starts on a page, so that a runtime can map it into memory. Windows has the largest pages. */
const SMALLEST_MAPPED = 2 ** 20;
const PAGE_ALIGNMENT = 2 ** 16;
const ELEMENT_ALIGNMENT = 64;

export interface ExternalPart {
  readonly tensor: TensorProto;
  readonly offset: number;
  readonly length: number;
}

/** The steps of a location, which has to stay inside the model's folder on every system. */
export function stepsOf(location: string): string[] {
  const steps = location.split(/[/\\]/).filter((step) => step !== '.' && step !== '');
  if (/^([/\\]|[a-z][a-z\d+.-]*:)|\0/i.test(location) || steps.includes('..') || steps.length === 0) {
    fail('EXTERNAL_DATA', `the location ${quote(location)} must be a relative path inside the model's folder.`);
  }
  return steps;
}

/** What a file has elsewhere, by location. */
export function externalParts(file: ModelProto): Map<string, ExternalPart[]> {
  const parts = new Map<string, ExternalPart[]>();
  for (const tensor of tensorsOf(file)) {
    if (tensor.dataLocation !== EXTERNAL_LOCATION) continue;
    const refuse = (problem: string) =>
      fail('EXTERNAL_DATA', `the external tensor ${quote(tensor.name ?? '')} ${problem}.`);
    const entries = new Map(tensor.externalData?.map(({ key, value }) => [key, value]));
    const { type, size } = headerOf(tensor);
    if (type === 'string') refuse('holds strings, which have no raw form');
    const length = byteLength(type, size);
    const offset = entries.get('offset') || '0';
    if (!/^\d{1,15}$/.test(offset)) refuse(`has the offset ${quote(offset)}`);
    // onnxruntime reads a length of 0 as "whatever the tensor takes".
    if (![0, length].includes(Number(entries.get('length') ?? 0))) {
      refuse(`takes ${length} bytes, but has the length ${quote(entries.get('length') ?? '')}`);
    }
    const location = entries.get('location') || refuse('has no location');
    if (!parts.has(location)) parts.set(location, []);
    parts.get(location)?.push({ tensor, offset: Number(offset), length });
  }
  return parts;
}

/** Makes these tensors ordinary ones. */
export async function readParts(location: string, parts: readonly ExternalPart[], reader: RangeReader): Promise<void> {
  const read = async ({ tensor, offset, length }: ExternalPart) => {
    const rawData = length > 0 ? await reader.read(offset, length) : new Uint8Array();
    if (rawData.length < length) {
      const range = `bytes ${offset} to ${offset + length}`;
      fail('EXTERNAL_DATA', `${quote(location)} is too short for the tensor ${quote(tensor.name ?? '')}, at ${range}.`);
    }
    Object.assign(tensor, { rawData, externalData: [], dataLocation: undefined });
  };
  const endOf = ({ offset, length }: ExternalPart) => (length > 0 ? offset + length : 0);
  const [last, ...rest] = parts.toSorted((a, b) => endOf(b) - endOf(a));
  if (parts.reduce((total, { length }) => total + length, 0) > MOST_REUSE * endOf(last)) {
    fail('LIMIT_EXCEEDED', `its tensors read ${quote(location)} more than the limit of ${MOST_REUSE} times over.`);
  }
  // The last range goes first and alone: it shows whether the data is whole, and whether a server serves ranges.
  await read(last);
  const queue = rest.reverse().values();
  let failure: unknown;
  const work = async () => {
    for (const part of queue) if (!failure) await read(part);
  };
  await Promise.all(Array.from({ length: READS_AT_ONCE }, () => work().catch((error) => (failure ??= error))));
  if (failure) throw failure;
}

/** The bytes of a tensor that could be external. Weights that came as a list of floats are still held as one. */
export function rawDataOf({ rawData, floatData }: TensorProto): Uint8Array | undefined {
  return floatData instanceof Float32Array
    ? new Uint8Array(floatData.buffer, floatData.byteOffset, floatData.byteLength)
    : rawData;
}

/** Splits a file into the chunks of its external data and the rest, without copying any tensor. */
export function moveDataOut(file: ModelProto, location: string): { rest: ModelProto; chunks: Uint8Array[] } {
  const chunks: Uint8Array[] = [];
  let end = 0;
  const tensor = (proto: TensorProto): TensorProto => {
    const bytes = rawDataOf(proto);
    if (!bytes || bytes.length < SMALLEST_EXTERNAL) return proto;
    const alignment = bytes.length < SMALLEST_MAPPED ? ELEMENT_ALIGNMENT : PAGE_ALIGNMENT;
    const offset = Math.ceil(end / alignment) * alignment;
    chunks.push(new Uint8Array(offset - end), bytes);
    end = offset + bytes.length;
    const externalData = Object.entries({ location, offset, length: bytes.length }).map(([key, value]) => ({
      key,
      value: String(value),
    }));
    return changed(proto, { ...NO_DATA, externalData, dataLocation: EXTERNAL_LOCATION });
  };
  return { rest: mapTensors(file, { tensor }), chunks };
}
