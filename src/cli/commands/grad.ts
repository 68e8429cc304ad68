/** `onnxgrad grad`: writes the gradient model. */
import { quote } from '../../ir/errors.js';
import { type DifferentiateOptions, differentiate, loadModel, saveModel } from '../../node.js';
import { formatPort } from '../data/examples.js';
import { EXIT } from '../exit-codes.js';
import { checkOutputs } from '../files.js';
import { type Terminal, table } from '../terminal.js';

interface GradFlags extends DifferentiateOptions {
  readonly out: string;
  readonly json?: boolean;
  readonly force?: boolean;
}

export async function grad(
  terminal: Terminal,
  path: string,
  { out, of, wrt, suffix, json, force }: GradFlags,
): Promise<number> {
  checkOutputs({ '--out': out }, [path], force);
  const backward = differentiate(await loadModel(path), { of, wrt, suffix });
  await saveModel(backward, out);
  const { inputs, outputs } = backward;
  if (json) terminal.json({ out, inputs, outputs });
  else {
    const rows = Object.entries({ takes: inputs, gives: outputs }).flatMap(([verb, ports]) =>
      ports.map((port) => [verb, port.name, formatPort(port)]),
    );
    terminal.print(`Saved ${quote(out)}.\n${table(rows)}`);
  }
  return EXIT.done;
}
