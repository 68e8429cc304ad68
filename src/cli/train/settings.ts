/** From flags to what `Trainer.create` takes. */
import { fail, quote, suggest } from '../../ir/errors.js';
import {
  adagrad,
  adam,
  adamw,
  addLora,
  cosineDecay,
  dequantize,
  lamb,
  type Model,
  rmsprop,
  sgd,
  type TrainerOptions,
  warmUp,
} from '../../node.js';
import { LORA_PARTS } from '../../passes/lora.js';
import { select, selectAmongAll, weightsIn } from '../../train/selection.js';
import type { TrainFlags } from './flags.js';

const MAKERS = { adam, adamw, sgd, lamb, rmsprop, adagrad };
/** The optimizers' own defaults, which a schedule has to be told. */
const RATES = { adam: 1e-3, adamw: 1e-3, sgd: 1e-3, lamb: 1e-3, rmsprop: 1e-2, adagrad: 1e-2 };

export const rateOf = (flags: TrainFlags): number => flags.learningRate ?? RATES[flags.optimizer];

/** Refuses flags that would have no effect. */
export function checkFlags(flags: TrainFlags): void {
  if (!flags.lora && (flags.adapter || flags.loraWeights || flags.loraAlpha))
    fail('INVALID_ARGUMENT', '--adapter, --lora-weights and --lora-alpha need --lora.');
  if (flags.momentum !== undefined && flags.optimizer !== 'sgd' && flags.optimizer !== 'rmsprop')
    fail('INVALID_ARGUMENT', `--momentum is for sgd and rmsprop, not ${flags.optimizer}.`);
  if (flags.validationLabels && !flags.validation) fail('INVALID_ARGUMENT', '--validation-labels needs --validation.');
}

export async function prepareModel(loaded: Model, flags: TrainFlags): Promise<Model> {
  const model = flags.dequantize ? await dequantize(loaded) : loaded;
  const { lora: rank, loraAlpha: alpha, loraWeights: weights, seed } = flags;
  if (rank) return addLora(model, { rank, alpha, weights, seed });
  if (model.parameters.size === 0 && !flags.also) {
    const advice = flags.dequantize ? '' : ' If it is quantized, give --dequantize or --lora.';
    fail('NOTHING_TO_TRAIN', `There is nothing to train: the model has no float weights.${advice}`);
  }
  return model;
}

export const isAdapter = (name: string): boolean => name.endsWith(LORA_PARTS.down) || name.endsWith(LORA_PARTS.up);

function trainableOf(model: Model, { trainable, freeze, also = [], lora }: TrainFlags): string[] {
  const choices = weightsIn(model);
  const matching = (flag: string, pattern: RegExp): string[] => {
    const [found] = selectAmongAll(flag, pattern, choices);
    const weights = select(flag, pattern, choices);
    // To freeze what is fixed anyway does no harm.
    if (weights.length > 0 || (found && flag === '--freeze')) return weights;
    const advice = found
      ? `${quote(found)} is not taken for one: name it with --also.`
      : suggest(pattern.source, choices.usual);
    return fail('UNKNOWN_NAME', `${flag} ${quote(pattern.source)} matches no weight. ${advice}`);
  };
  const chosen = new Set([
    ...(lora ? choices.usual.filter(isAdapter) : []),
    ...(trainable ? matching('--trainable', trainable) : []),
    ...(lora || trainable ? [] : choices.usual),
    ...select('--also', also, choices),
  ]);
  if (freeze) for (const name of matching('--freeze', freeze)) chosen.delete(name);
  return choices.allowed.filter((name) => chosen.has(name));
}

export function trainerOptions(model: Model, flags: TrainFlags, batches: number): Omit<TrainerOptions, 'loss'> {
  const { weightDecay, momentum, clipNorm, accumulate, trainingMode, seed, backend, threads } = flags;
  const [rate, rising] = [rateOf(flags), flags.warmUp ?? 0];
  const updates = Math.ceil((flags.epochs * batches) / accumulate);
  const decayed = flags.schedule === 'cosine' ? cosineDecay(rate, { updates: Math.max(1, updates - rising) }) : rate;
  const settings = {
    learningRate: rising > 0 ? warmUp(decayed, { updates: rising }) : decayed,
    ...(weightDecay !== undefined && { weightDecay }),
    ...(momentum !== undefined && { momentum }),
  };
  return {
    optimizer: MAKERS[flags.optimizer](settings),
    trainable: trainableOf(model, flags),
    ...{ clipNorm, accumulate, trainingMode, seed, backend, threads },
  };
}
