/** From a path, a `Blob` or bytes to pieces of bytes and of text. */
import { fail, OnnxgradError, quote } from '../ir/errors.js';
import { GZIP_MAGIC, startsWith } from './formats/magic.js';
import { host, type OpenFile } from './host.js';

/** A file: its path in Node, its URL in a browser, a `File` or `Blob`, or its bytes. */
export type FileSource = string | Blob | Uint8Array;

/** Small enough for the rows of a piece to be collected while they are young. */
const PIECE_BYTES = 2 ** 18;

export const nameOf = (source: FileSource): string =>
  typeof source === 'string' ? source : ((source as Partial<File>).name ?? '');

/** What a message calls a file. */
export const titleOf = (name: string): string => (name ? quote(name) : 'The data');

/** In lower case, with its dot, and from before `.gz`. */
export const extensionOf = (name: string): string =>
  /\.[^./\\]*$/.exec(name.replace(/\.gz$/i, ''))?.[0].toLowerCase() ?? '';

export const fileOfBytes = (name: string, bytes: Uint8Array): OpenFile => ({
  name,
  size: bytes.length,
  read: async (offset, length) => bytes.subarray(offset, offset + length),
});

export const fileOfBlob = (name: string, blob: Blob): OpenFile => ({
  name,
  size: blob.size,
  read: async (offset, length) => new Uint8Array(await blob.slice(offset, offset + length).arrayBuffer()),
});

export async function openFile(source: FileSource): Promise<OpenFile> {
  if (typeof source === 'string') return host().open(source);
  if (source instanceof Uint8Array) return fileOfBytes('', source);
  if (source instanceof Blob) return fileOfBlob(nameOf(source), source);
  return fail('INVALID_ARGUMENT', 'give a path, a File, a Blob or a Uint8Array.');
}

async function* rawPieces(file: OpenFile): AsyncGenerator<Uint8Array> {
  for (let offset = 0; offset < file.size; offset += PIECE_BYTES) yield await file.read(offset, PIECE_BYTES);
}

async function* unpackedPieces(file: OpenFile): AsyncGenerator<Uint8Array> {
  const pieces = rawPieces(file);
  const packed = new ReadableStream({
    async pull(stream) {
      const { done, value } = await pieces.next();
      if (done) stream.close();
      else stream.enqueue(value);
    },
  });
  try {
    yield* packed.pipeThrough(new DecompressionStream('gzip'));
  } catch (error) {
    if (error instanceof OnnxgradError) throw error;
    fail('INVALID_FILE', `cannot unpack it: ${(error as Error).message || 'it is cut short or damaged'}.`);
  }
}

const isPacked = async (file: OpenFile): Promise<boolean> =>
  startsWith(await file.read(0, GZIP_MAGIC.length), GZIP_MAGIC);

/** All of a file, unpacked if it is gzipped. */
export async function wholeOf(file: OpenFile): Promise<Uint8Array> {
  if (!(await isPacked(file))) return file.read(0, file.size);
  const pieces: Uint8Array[] = [];
  for await (const piece of unpackedPieces(file)) pieces.push(piece);
  const bytes = new Uint8Array(pieces.reduce((size, { length }) => size + length, 0));
  let next = 0;
  for (const piece of pieces) {
    bytes.set(piece, next);
    next += piece.length;
  }
  return bytes;
}

/** Gives a function that decodes piece after piece, and the end for no piece. */
export function textDecoder(encoding = 'utf-8'): (piece?: Uint8Array) => string {
  let decoder: TextDecoder;
  try {
    decoder = new TextDecoder(encoding, { fatal: true });
  } catch {
    fail('INVALID_ARGUMENT', `there is no encoding ${quote(encoding)}.`);
  }
  return (piece) => {
    try {
      return decoder.decode(piece, { stream: !!piece });
    } catch {
      const advice = 'Save it as UTF-8 ("CSV UTF-8" in Excel), or give --encoding, such as windows-1252 or utf-16le.';
      return fail('INVALID_FILE', `it is no text in ${encoding}. ${advice}`);
    }
  };
}

/** A file's text in pieces, unpacked if it is gzipped, and with line feeds alone. */
export async function* textOf(file: OpenFile, encoding?: string): AsyncGenerator<string> {
  const decode = textDecoder(encoding);
  let endedInReturn = false;
  for await (const piece of (await isPacked(file)) ? unpackedPieces(file) : rawPieces(file)) {
    const text = decode(piece);
    yield text.slice(endedInReturn && text.startsWith('\n') ? 1 : 0).replace(/\r\n?/g, '\n');
    if (text) endedInReturn = text.endsWith('\r');
  }
  yield decode();
}
