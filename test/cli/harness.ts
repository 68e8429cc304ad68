import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { afterAll } from 'vitest';
import { main } from '../../src/cli/program.js';
import { Terminal } from '../../src/cli/terminal.js';
import { encodeModel, GraphBuilder, type Model, tensor } from '../../src/node.js';

/** A folder for the tests of one file. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-cli-'));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  const at = (name: string) => join(folder, name);
  const put = (name: string, content: string | Uint8Array) => {
    writeFileSync(at(name), content);
    return at(name);
  };
  return { folder, at, put, putModel: (name: string, model: Model<unknown, unknown>) => put(name, encodeModel(model)) };
}

export async function command(args: string[], isTTY = false) {
  const text = { out: '', err: '' };
  const stream = (name: 'out' | 'err') => {
    const write = (chunk: Buffer, _: string, done: () => void) => {
      text[name] += chunk;
      done();
    };
    return Object.assign(new Writable({ write }), { isTTY, columns: 100 });
  };
  const code = await main(args, new Terminal(stream('out'), stream('err')));
  return { code, ...text };
}

export const onnxgrad = (...args: string[]) => command(args);
/** The JSON of a command that has to succeed. */
export async function reported(name: string, ...args: string[]) {
  const { code, out, err } = await onnxgrad(name, '--json', ...args);
  if (code !== 0) throw new Error(err);
  return JSON.parse(out);
}
export const REFERENCE = ['--backend', 'reference'];

/** One matrix product from rows of `shape` to `outputs` values. */
export function linear(shape: number[], outputs: number, last?: 'softmax' | 'sigmoid') {
  const b = new GraphBuilder();
  const size = shape.reduce((product, dim) => product * dim);
  const weights = Array.from({ length: size }, (_, i) =>
    Array.from({ length: outputs }, (_, j) => Math.sin(i * 3 + j) / 9),
  );
  const y = b.matMul(b.flatten(b.input('x', 'float32', ['batch', ...shape])), b.parameter('w', tensor(weights)));
  return b.build({ scores: last ? b[last](y) : y });
}

export const SPECIES = ['setosa', 'versi color', 'virginica'];
/** Three numbers and a class for each row. */
export const FLOWERS = Array.from({ length: 12 }, (_, i) => [(i % 3) + 0.25, 1000.5 + i, i / 4 - 1, i % 3]);
export const flowerLines = (delimiter = ',', spell = (x: number) => String(x)) => [
  ['length', 'weight', 'offset', 'species'].join(delimiter),
  ...FLOWERS.map((row) => [...row.slice(0, 3).map(spell), SPECIES[row[3]]].join(delimiter)),
];
