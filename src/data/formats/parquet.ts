/** Reads Parquet, a row group at a time. */
import { parquetMetadataAsync, parquetRead, parquetSchema } from 'hyparquet/src/index.js';
import { compressors } from 'hyparquet-compressors';
import { OnnxgradError } from '../../ir/errors.js';
import type { OpenFile } from '../host.js';
import type { CsvOptions } from './csv-layout.js';
import type { Cell, RowSource } from './rows.js';

async function decoding<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof OnnxgradError) throw cause;
    throw new OnnxgradError('INVALID_FILE', `it cannot be read as Parquet (${(cause as Error).message}).`, { cause });
  }
}

/** As the same table would have it in JSON. */
function plain(cell: unknown): Cell {
  if (typeof cell === 'bigint') return Number.isSafeInteger(Number(cell)) ? Number(cell) : String(cell);
  if (cell instanceof Date) return cell.toJSON()?.replace('T00:00:00.000Z', '') ?? null;
  return cell ?? null;
}

export async function openParquet(opened: OpenFile, options: CsvOptions): Promise<RowSource> {
  const file = {
    byteLength: opened.size,
    slice: async (start: number, end = opened.size) => new Uint8Array(await opened.read(start, end - start)).buffer,
  };
  const metadata = await decoding(() => parquetMetadataAsync(file));
  return {
    columns: parquetSchema(metadata).children.map(({ element }) => element.name),
    unit: 'row',
    isText: false,
    decimalMark: () => options.decimal ?? 'point',
    async *pieces() {
      let rowStart = 0;
      for (const group of metadata.row_groups) {
        const rowEnd = rowStart + Number(group.num_rows);
        let rows: unknown[][] = [];
        const onComplete = (read: unknown[][]) => {
          rows = read;
        };
        await decoding(() => parquetRead({ file, metadata, compressors, rowStart, rowEnd, onComplete }));
        yield rows.map((cells, i) => ({ number: rowStart + i + 1, cells: cells.map(plain) }));
        rowStart = rowEnd;
      }
    },
  };
}
