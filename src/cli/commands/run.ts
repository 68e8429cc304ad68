/** `onnxgrad run`: one run, from files to files. */

import { encodeJson } from '../../data/formats/json.js';
import { formatNumber } from '../../data/wording.js';
import { type Data, isMap } from '../../ir/tensor.js';
import { elementsOf } from '../../ir/tensor-tools.js';
import { formatType, typeOfData } from '../../ir/value-type.js';
import { Executor, loadModel, type RunOptions, Tensor } from '../../node.js';
import { type DataFlags, refuseMissing } from '../data/examples.js';
import { fittedTo, parseSources, readFeeds } from '../data/feeds.js';
import { EXIT } from '../exit-codes.js';
import { checkExtension, checkOutputs } from '../files.js';
import { checkRoom, WRITABLE, writeValues } from '../formats/index.js';
import { type Terminal, table } from '../terminal.js';

interface RunFlags extends DataFlags, Pick<RunOptions, 'backend' | 'threads'> {
  readonly input?: readonly string[];
  readonly output?: readonly string[];
  readonly out?: string;
  readonly json?: boolean;
  readonly force?: boolean;
}

const VALUES_SHOWN = 10;

function preview(x: Data): string {
  if (!(x instanceof Tensor)) return x ? `${isMap(x) ? x.size : x.length} items` : 'empty';
  const elements = elementsOf(x);
  const shown = Array.from({ length: Math.min(x.size, VALUES_SHOWN) }, (_, i) => elements[i]);
  const format = (one: number | bigint | string) =>
    typeof one === 'string'
      ? JSON.stringify(one)
      : typeof one === 'number' && !Number.isInteger(one)
        ? formatNumber(one)
        : one;
  return `${shown.map(format).join(' ')}${x.size > VALUES_SHOWN ? ' …' : ''}`;
}

export async function run(terminal: Terminal, path: string, flags: RunFlags): Promise<number> {
  const model = await loadModel(path);
  const sources = parseSources(model, flags.input);
  const outputs = flags.output ?? model.outputs.map(({ name }) => name);
  checkExtension('--out', flags.out, WRITABLE);
  checkOutputs({ '--out': flags.out }, [path, ...sources.map((source) => source.path)], flags.force);
  if (flags.out) checkRoom(flags.out, outputs);
  const notes: string[] = [];
  const feeds = await readFeeds(model, sources, flags, notes);
  for (const note of notes) terminal.note(note);
  for (const port of model.inputs)
    if (!feeds.has(port.name) && port.type !== 'optional') refuseMissing(port, '--input');

  const given = Object.fromEntries(feeds);
  const options = { backend: flags.backend, threads: flags.threads };
  const executor = await Executor.create(await fittedTo(model, given, options, (text) => terminal.note(text)), options);
  const results = await executor.run(given, { outputs }).finally(() => executor.dispose());
  const values = new Map<string, Data>(outputs.map((name) => [name, results[name]]));
  if (flags.out) await writeValues(flags.out, values);
  if (flags.json) terminal.out.write(encodeJson(values));
  else terminal.print(table(Array.from(values, ([name, x]) => [name, formatType(typeOfData(x)), preview(x)])));
  return EXIT.done;
}
