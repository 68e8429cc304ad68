/** Saves the trained model, with all that `predict` needs. */
import { encodeAdapter, mergeLora, saveModel, type Tensor, type Trainer } from '../../node.js';
import { CLASSES_KEY } from '../data/examples.js';
import { writeFile } from '../files.js';
import { encodeTask, TASK_KEY } from '../task.js';
import { isAdapter } from './settings.js';
import type { TrainingSpec } from './spec.js';

function metadataFor({ goal, task, metadata, flags }: TrainingSpec): Record<string, string | undefined> {
  const answer = goal.answer && { kind: goal.answer.kind, output: goal.answer.output };
  // The classes of a head that was replaced go with it.
  const classes = (goal.classes || flags.newHead) && { [CLASSES_KEY]: goal.classes && JSON.stringify(goal.classes) };
  return { ...metadata, ...classes, [TASK_KEY]: encodeTask({ ...task, answer }) };
}

export async function save(job: TrainingSpec, trainer: Trainer): Promise<void> {
  const { flags, whole } = job;
  const part = await trainer.snapshot();
  const trained =
    whole?.withParameters(new Map(trainer.trainable.map((name) => [name, part.value(name).constant as Tensor]))) ??
    part;
  if (flags.adapter) {
    const others = trainer.trainable.filter((name) => !isAdapter(name));
    await writeFile(flags.adapter, encodeAdapter(trained, others.length > 0 ? { include: others } : {}));
  }
  await saveModel(
    (flags.lora ? await mergeLora(trained, { requantize: flags.requantize }) : trained).withMetadata(metadataFor(job)),
    flags.out,
  );
}
