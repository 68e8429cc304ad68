/** Tensors whose bytes are in another file than the model. */
import { byteLength } from '../ir/dtype.js';
import { fail, quote } from '../ir/errors.js';
import type { RangeReader } from './file-access.js';
import type { ModelProto, TensorProto } from './messages.js';
import { EXTERNAL_LOCATION, headerOf } from './tensors.js';
import { tensorsOf } from './walk.js';

/** As many requests as a browser sends to one server at a time. */
const READS_AT_ONCE = 6;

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
  // The first read goes alone, because it shows whether a server serves ranges.
  const [first, ...rest] = parts.toSorted((a, b) => Math.sign(b.length) - Math.sign(a.length));
  await read(first);
  const queue = rest.values();
  let failure: unknown;
  const work = async () => {
    for (const part of queue) if (!failure) await read(part);
  };
  await Promise.all(Array.from({ length: READS_AT_ONCE }, () => work().catch((error) => (failure ??= error))));
  if (failure) throw failure;
}
