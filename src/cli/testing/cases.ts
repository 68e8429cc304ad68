/** Folders in ONNX's backend-test layout: `model.onnx`, and `test_data_set_N` with `input_N.pb` and `output_N.pb`. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { blamingLater, fail, quote } from '../../ir/errors.js';
import type { Model, Port } from '../../ir/model.js';
import type { Data } from '../../ir/tensor.js';
import { decodeData, decodeTensor, parseObject } from '../../toolkit.js';
import { statOf } from '../files.js';
import { readBytes } from '../formats/index.js';
import type { Tolerance } from './compare.js';

export const MODEL_FILE = 'model.onnx';
const ONNX_TOLERANCE: Tolerance = { rtol: 1e-3, atol: 1e-7 };

function entriesOf(folder: string) {
  try {
    return readdirSync(folder, { withFileTypes: true }).sort((a, b) =>
      a.name.localeCompare(b.name, 'en', { numeric: true }),
    );
  } catch (error) {
    return fail('IO_ERROR', `cannot list ${quote(folder)}: ${(error as Error).message}.`);
  }
}

/** A link is followed to a case, but no further, so that a circle of links ends. */
export function findCases(folder: string): string[] {
  const isCase = (path: string) => !!statOf(join(path, MODEL_FILE));
  if (isCase(folder)) return [folder];
  return entriesOf(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() || isCase(path) ? findCases(path) : [];
  });
}

export function dataSetsOf(folder: string): string[] {
  const sets = entriesOf(folder).filter(({ name }) => /^test_data_set_\d+$/.test(name));
  return sets.length > 0 ? sets.map(({ name }) => name) : fail('INVALID_DATA', 'it has no test_data_set_N folder.');
}

export async function toleranceOf(folder: string): Promise<Tolerance> {
  const path = join(folder, 'data.json');
  const { rtol, atol } = statOf(path) ? parseObject(String(await readBytes(path)), 'data.json') : ONNX_TOLERANCE;
  return {
    rtol: typeof rtol === 'number' ? rtol : ONNX_TOLERANCE.rtol,
    atol: typeof atol === 'number' ? atol : ONNX_TOLERANCE.atol,
  };
}

/** Files go to ports by position. One past the ports overrides the initializer that it names. */
export async function readValues(
  folder: string,
  prefix: 'input' | 'output',
  ports: Model['inputs'],
): Promise<Map<string, Data>> {
  const values = new Map<string, Data>();
  for (const { name: file } of entriesOf(folder)) {
    const position = new RegExp(`^${prefix}_(\\d+)\\.pb$`).exec(file)?.[1];
    if (!position) continue;
    const port: Port | undefined = ports[Number(position)];
    await blamingLater(
      () => file,
      async () => {
        const bytes = await readBytes(join(folder, file));
        const kind = port?.type === 'sequence' || port?.type === 'optional' ? port.type : 'tensor';
        values.set(port?.name ?? decodeTensor(bytes).name, decodeData(bytes, kind));
      },
    );
  }
  return values;
}
