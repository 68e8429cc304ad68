/** Gets a model's bytes, and its external data, from wherever they are. */
import { discard } from '../ir/discard.js';
import { fail, OnnxgradError, quote } from '../ir/errors.js';
import type { Feeds, Model, Results } from '../ir/model.js';
import { encode, type ModelBytes } from './codec.js';
import { describeUrl, download, openUrl } from './download.js';
import { type ExternalPart, externalParts, readParts, stepsOf } from './external-data.js';
import { fileAccess, locate, type RangeReader } from './file-access.js';
import type { ModelProto } from './messages.js';
import { decodeModel, readAsUnknown, readModel } from './read-model.js';

/** A path, a URL, bytes or a `Blob`. */
export type DataSource = string | URL | ArrayBufferLike | ArrayBufferView | Blob;
/** Where a model comes from: any source of data, or a `ModelProto` of the package onnx-proto. */
export type ModelSource = DataSource | { readonly graph?: object | null };

/** Where `loadModel` finds external data, and how to watch or stop it. */
export interface LoadOptions {
  /** External data by the location that the model names. Without an entry, it is looked for beside the model. */
  readonly externalData?: Readonly<Record<string, DataSource>>;
  /** Called as bytes arrive. `total` is missing where it is not known, and grows if the model has external data. */
  readonly onProgress?: (progress: { readonly loaded: number; readonly total?: number }) => void;
  readonly signal?: AbortSignal;
}

/** A source, with text read as a path or a URL, and all that is in memory as bytes. */
type Located = string | URL | Uint8Array | Blob;

function locateData(source: unknown): Located | undefined {
  if (typeof source === 'string' || source instanceof URL) return locate(source);
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (/ArrayBuffer]$/.test(Object.prototype.toString.call(source))) return new Uint8Array(source as ArrayBuffer);
  return source instanceof Blob ? source : undefined;
}

function encodeMessage(source: unknown): Uint8Array {
  if (typeof source !== 'object' || !source || !('graph' in source) || 'parameters' in source) {
    fail('INVALID_ARGUMENT', 'loadModel() takes a path, a URL, bytes, a Blob or a ModelProto.');
  }
  // A message's own class knows the fields that ours keeps as bytes.
  const own = source.constructor as { encode?(message: object): { finish(): Uint8Array } } | undefined;
  try {
    return own?.encode?.(source).finish() ?? encode('ModelProto', source as ModelProto);
  } catch (cause) {
    throw new OnnxgradError('INVALID_ARGUMENT', `the object is no valid ModelProto: ${(cause as Error).message}`, {
      cause,
    });
  }
}

class Loading {
  #loaded = 0;
  #total: number | undefined;

  constructor(
    readonly source: Located,
    readonly options: LoadOptions,
  ) {}

  #advance(size: number): void {
    this.options.signal?.throwIfAborted();
    this.#loaded += size;
    // A server that ignores ranges also sends what lies between the tensors.
    const loaded = Math.min(this.#loaded, this.#total ?? Infinity);
    this.options.onProgress?.({ loaded, total: this.#total });
  }

  async #readBytes(): Promise<ModelBytes> {
    const { source } = this;
    const { signal } = this.options;
    if (source instanceof URL) {
      const onChunk = (size: number, total: number | undefined) => {
        this.#total = total;
        this.#advance(size);
      };
      return { bytes: await download(source, { signal, onChunk }) };
    }
    return typeof source === 'string'
      ? fileAccess().readModel(source, signal)
      : { bytes: new Uint8Array(await (source as Blob).arrayBuffer()) };
  }

  async #open(location: string, parts: readonly ExternalPart[]): Promise<RangeReader> {
    const { externalData = {}, signal } = this.options;
    const steps = stepsOf(location);
    const key = [location, steps.join('/')].find((one) => Object.hasOwn(externalData, one));
    let place: Located | undefined;
    if (key !== undefined) {
      place =
        locateData(externalData[key]) ??
        fail('INVALID_ARGUMENT', `externalData[${quote(key)}] is no path, URL, bytes or Blob.`);
    } else if (typeof this.source === 'string') {
      return this.#counting(await fileAccess().openBeside(this.source, steps.join('/')));
    } else if (this.source instanceof URL && this.source.host) {
      place = new URL(steps.map(encodeURIComponent).join('/'), this.source);
    } else {
      fail(
        'EXTERNAL_DATA',
        `it keeps data in ${quote(location)}. Pass that as { externalData: { ${quote(location)}: data } }.`,
      );
    }
    if (place instanceof URL) {
      const end = parts.reduce((last, { offset, length }) => Math.max(last, offset + length), 0);
      return openUrl(place, end, { signal, onChunk: (size) => this.#advance(size) });
    }
    if (typeof place === 'string') return this.#counting(await fileAccess().open(place));
    const data = place;
    return this.#counting({
      read: async (offset, length) =>
        data instanceof Blob
          ? new Uint8Array(await data.slice(offset, offset + length).arrayBuffer())
          : data.slice(offset, offset + length),
    });
  }

  #counting(reader: RangeReader): RangeReader {
    const read = async (offset: number, length: number) => {
      const bytes = await reader.read(offset, length);
      this.#advance(bytes.length);
      return bytes;
    };
    return { ...reader, read };
  }

  async #readFile(): Promise<ModelProto> {
    // Bytes are decoded before the first pause, so the caller may reuse them at once.
    const { bytes, weights }: ModelBytes =
      this.source instanceof Uint8Array ? { bytes: this.source } : await this.#readBytes();
    const file = decodeModel(bytes, weights);
    this.#total = bytes.length;
    this.#advance(bytes.length - this.#loaded);
    if (typeof this.source === 'string') discard(bytes.buffer);
    return file;
  }

  async run(): Promise<Model> {
    this.options.signal?.throwIfAborted();
    const file = await this.#readFile();
    let external: ReadonlyMap<string, readonly ExternalPart[]>;
    try {
      external = externalParts(file);
    } catch (error) {
      return readAsUnknown(file, error);
    }
    this.#total = [...external.values()].flat().reduce((total, { length }) => total + length, this.#loaded);
    for (const [location, parts] of external) {
      const reader = await this.#open(location, parts);
      try {
        await readParts(location, parts, reader);
      } finally {
        await reader.close?.();
      }
    }
    try {
      return readModel(file);
    } catch (error) {
      return readAsUnknown(file, error);
    }
  }
}

/** Reads an ONNX model. Ops that onnxgrad does not know are no error until the model is to run. */
export async function loadModel<In = Feeds, Out = Results>(
  source: ModelSource,
  options: LoadOptions = {},
): Promise<Model<In, Out>> {
  const located = locateData(source) ?? encodeMessage(source);
  try {
    return (await new Loading(located, options).run()) as Model<unknown, unknown> as Model<In, Out>;
  } catch (error) {
    const subject =
      typeof located === 'string' ? quote(located) : located instanceof URL ? describeUrl(located) : 'the model';
    if (options.signal?.aborted)
      throw new OnnxgradError('ABORTED', `loading ${subject} was aborted.`, { cause: options.signal.reason });
    if (error instanceof RangeError && /allocation failed/.test(error.message)) {
      throw new OnnxgradError('OUT_OF_MEMORY', `cannot load ${subject}: there is not enough memory.`, { cause: error });
    }
    if (error instanceof OnnxgradError) error.message = `cannot load ${subject}: ${error.message}`;
    throw error;
  }
}
