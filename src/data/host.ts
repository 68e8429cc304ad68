/** What differs between Node and the browser. The entry points hand it in. Each method throws coded errors. */

/** A file that can be read in parts, and more than once. */
export interface OpenFile {
  /** Its path or its name. Bytes have none. */
  readonly name: string;
  readonly size: number;
  read(offset: number, length: number): Promise<Uint8Array>;
}

export interface FolderEntry {
  readonly name: string;
  readonly path: string;
  readonly isFolder: boolean;
}

/** The size that a picture is brought to. */
export interface ImageSize {
  readonly width: number;
  readonly height: number;
}

export interface Host {
  open(path: string): Promise<OpenFile>;
  list(folder: string): Promise<FolderEntry[]>;
  /** Red, green and blue for each pixel: upright, on white, scaled to cover `size`, and cut to it around the centre. */
  decodeImage(bytes: Uint8Array, size: ImageSize): Promise<Uint8Array>;
}

let provided: Host;

export function provideHost(given: Host): void {
  provided = given;
}

export const host = (): Host => provided;
