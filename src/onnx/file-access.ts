/** Files on disk, which the entry point hands in where there are any. Each method throws coded errors. */
import { fail } from '../ir/errors.js';
import type { ModelBytes } from './codec.js';

/** A file, a URL or bytes, to be read in parts. */
export interface RangeReader {
  /** Gives a buffer of its own, with fewer bytes than asked for if the data ends before. */
  read(offset: number, length: number): Promise<Uint8Array>;
  close?(): Promise<void>;
}

export interface FileToWrite {
  readonly path: string;
  readonly chunks: Iterable<Uint8Array>;
}

export interface FileAccess {
  pathOf(fileUrl: URL): string;
  nameOf(path: string): string;
  /** The path of a relative `location` in the folder of `path`. */
  beside(path: string, location: string): string;
  read(path: string, signal?: AbortSignal): Promise<Uint8Array>;
  /** The same for a model, with its large weights apart. */
  readModel(path: string, signal?: AbortSignal): Promise<ModelBytes>;
  open(path: string): Promise<RangeReader>;
  /** Opens a regular file in or below the folder of `path`, and follows no link out of there. */
  openBeside(path: string, location: string): Promise<RangeReader>;
  isFolder(path: string): Promise<boolean>;
  /** With any folders above it. One that is there is left alone. */
  makeFolder(path: string): Promise<void>;
  /** Replaces no file until all are written in full. */
  write(files: readonly FileToWrite[]): Promise<void>;
  /** Fails as `write` would for this path, and leaves a file that is there alone. */
  tryWriting(path: string): Promise<void>;
}

let provided: FileAccess | undefined;

export function provideFileAccess(access: FileAccess): void {
  provided = access;
}

const hasFileAccess = (): boolean => provided !== undefined;
export const fileAccess = (): FileAccess =>
  provided ?? fail('IO_ERROR', 'there is no file system here. Load from a URL or bytes, and save with encodeModel().');

/** A path or a URL. Without a file system, all text is a URL, relative to the page. */
export function locate(place: string | URL): string | URL {
  if (typeof place === 'string' && hasFileAccess() && !/^(https?|file|data|blob):/i.test(place)) return place;
  const base = globalThis.location?.href;
  if (!URL.canParse(place, base)) fail('INVALID_ARGUMENT', `${JSON.stringify(place)} is no valid URL.`);
  const url = new URL(place, base);
  return url.protocol === 'file:' && hasFileAccess() ? fileAccess().pathOf(url) : url;
}
