/** Telling formats by their first bytes. */

export const startsWith = (bytes: Uint8Array, magic: readonly number[]): boolean =>
  magic.every((byte, i) => bytes[i] === byte);

export const GZIP_MAGIC = [0x1f, 0x8b, 8];
export const ZIP_MAGIC = [0x50, 0x4b, 3, 4];
export const PARQUET_MAGIC = [0x50, 0x41, 0x52, 0x31];
