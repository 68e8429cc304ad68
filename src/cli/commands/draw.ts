/** `onnxgrad draw`: a picture of a model, of its gradient, or of its training step. */

import { extensionOf } from '../../data/files.js';
import { loadModel, type Model, Trainer } from '../../node.js';
import { diagramOf } from '../../pictures/diagram.js';
import { toDot } from '../../pictures/dot.js';
import type { Folding } from '../../pictures/folding.js';
import { gradientToShow } from '../../pictures/gradient.js';
import { EXIT } from '../exit-codes.js';
import { checkExtension, checkOutputs, writeFile } from '../files.js';
import { standInLoss } from '../stand-in-loss.js';
import type { Terminal } from '../terminal.js';

interface DrawFlags extends Folding {
  readonly out?: string;
  readonly format?: 'svg' | 'dot';
  readonly show: 'model' | 'grad' | 'step';
  readonly force?: boolean;
}

async function stepOf(model: Model): Promise<Model> {
  const trainer = await Trainer.create(model, { loss: standInLoss(model), backend: 'reference' });
  return (await trainer.exportStep().finally(() => trainer.dispose())).model;
}

export async function draw(terminal: Terminal, path: string, flags: DrawFlags): Promise<number> {
  if (!flags.format) checkExtension('--out', flags.out, ['.svg', '.dot', '.gv']);
  checkOutputs({ '--out': flags.out }, [path], flags.force);
  const model = await loadModel(path);
  const subject = flags.show === 'step' ? await stepOf(model) : flags.show === 'grad' ? gradientToShow(model) : model;
  const diagram = diagramOf(subject, model, flags);
  const format = flags.format ?? (flags.out && extensionOf(flags.out) !== '.svg' ? 'dot' : 'svg');
  const text = format === 'dot' ? toDot(diagram) : (await import('../../pictures/svg.js')).toSvg(diagram);
  if (flags.out) await writeFile(flags.out, text);
  else terminal.out.write(text);
  return EXIT.done;
}
