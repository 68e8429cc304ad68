/** From flags to what `Trainer.create` takes. */
import { fail, quote, suggest } from '../../ir/errors.js';
import type { Dim } from '../../ir/shape.js';
import {
  adagrad,
  adam,
  adamw,
  addLora,
  cosineDecay,
  lamb,
  type Model,
  rmsprop,
  sgd,
  type TrainerOptions,
  warmUp,
} from '../../node.js';
import { adaptable, LORA_PARTS, select, selectAmongAll, weightsIn } from '../../toolkit.js';
import type { GivenFlags, TrainFlags } from './flags.js';
import { HEAD_WEIGHTS } from './head.js';

const MAKERS = { adam, adamw, sgd, lamb, rmsprop, adagrad };
/** The optimizers' own defaults, which a schedule has to be told. */
const RATES = { adam: 1e-3, adamw: 1e-3, sgd: 1e-3, lamb: 1e-3, rmsprop: 1e-2, adagrad: 1e-2 };

const HEAD_RATE = 1e-2;
/** Fine-tuning takes this many epochs, or more, up to the most, where little data would give too few updates. */
const EPOCHS = 3;
const MOST_EPOCHS = 20;
const LEAST_UPDATES = 36;
const WARM_UP_SHARE = 0.1;

export const headRateOf = (flags: TrainFlags): number => flags.headLearningRate ?? HEAD_RATE;
export const rateOf = (flags: TrainFlags): number => flags.learningRate ?? RATES[flags.optimizer];

/** Refuses flags that would have no effect. */
export function checkFlags(flags: GivenFlags): void {
  if (!flags.lora && (flags.adapter || flags.loraWeights || flags.loraAlpha))
    fail('INVALID_ARGUMENT', '--adapter, --lora-weights and --lora-alpha need --lora.');
  if (flags.requantize && (!flags.lora || flags.dequantize || flags.newHead))
    fail(
      'INVALID_ARGUMENT',
      '--requantize needs --lora, and a model that stays quantized: no --dequantize or --new-head.',
    );
  if (flags.momentum !== undefined && flags.optimizer !== 'sgd' && flags.optimizer !== 'rmsprop')
    fail('INVALID_ARGUMENT', `--momentum is for sgd and rmsprop, not ${flags.optimizer ?? 'adam'}.`);
  if (flags.headLearningRate && !flags.newHead) fail('INVALID_ARGUMENT', '--head-learning-rate needs --new-head.');
  if (flags.validationLabels && !flags.validation) fail('INVALID_ARGUMENT', '--validation-labels needs --validation.');
}

/** With `--lora`, the model with adapters. A new head gets none, nor does a last layer with `vocabulary` outputs. */
export function withAdapters(model: Model, flags: GivenFlags, vocabulary?: Dim): Model {
  const { lora: rank, loraAlpha: alpha, seed } = flags;
  if (rank) {
    const sites = adaptable(model).filter(({ projection }) => !projection);
    const last = sites.at(-1)?.op;
    const sparesLast = flags.newHead || (typeof vocabulary === 'number' && last?.inputs[1]?.dims.includes(vocabulary));
    const inner = sites.slice(0, sparesLast ? -1 : undefined).map(({ name }) => name);
    const weights = flags.loraWeights ?? (sparesLast ? [...new Set(inner)] : undefined);
    return addLora(model, { rank, alpha, weights, seed });
  }
  if (model.parameters.size === 0 && !flags.also) {
    const advice = flags.dequantize ? '' : ' If it is quantized, give --dequantize or --lora.';
    fail('NOTHING_TO_TRAIN', `There is nothing to train: the model has no float weights.${advice}`);
  }
  return model;
}

/** The defaults for a model that is trained already. The rates are for Adam and AdamW. */
export function fineTuning(
  given: GivenFlags,
  rows: number,
  usual: { batchSize: number; rates: { weights: number; adapters: number } },
): Partial<TrainFlags> {
  const batchSize = given.batchSize ?? usual.batchSize;
  const perEpoch = Math.ceil(rows / batchSize) / given.accumulate;
  const epochs = given.epochs ?? Math.min(Math.max(Math.ceil(LEAST_UPDATES / perEpoch), EPOCHS), MOST_EPOCHS);
  const isAdam = (given.optimizer ?? 'adamw').startsWith('adam');
  const learningRate = isAdam ? usual.rates[given.lora ? 'adapters' : 'weights'] : undefined;
  const warmUp = Math.floor(epochs * perEpoch * WARM_UP_SHARE);
  return { batchSize, epochs, optimizer: 'adamw', learningRate, schedule: 'cosine', warmUp, clipNorm: 1 };
}

export const isAdapter = (name: string): boolean => name.endsWith(LORA_PARTS.down) || name.endsWith(LORA_PARTS.up);

function trainableOf(model: Model, { trainable, freeze, also = [], lora, newHead }: TrainFlags): string[] {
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
    ...(newHead ? HEAD_WEIGHTS : []),
    ...select('--also', also, choices),
  ]);
  if (freeze) for (const name of matching('--freeze', freeze)) chosen.delete(name);
  return choices.allowed.filter((name) => chosen.has(name));
}

export function trainerOptions(model: Model, flags: TrainFlags, batches: number): Omit<TrainerOptions, 'loss'> {
  const { weightDecay, momentum, clipNorm, accumulate, trainingMode, seed, backend, threads } = flags;
  const rising = flags.warmUp ?? 0;
  const updates = Math.ceil((flags.epochs * batches) / accumulate);
  const scheduled = (rate: number) => {
    const decayed = flags.schedule === 'cosine' ? cosineDecay(rate, { updates: Math.max(1, updates - rising) }) : rate;
    return rising > 0 ? warmUp(decayed, { updates: rising }) : decayed;
  };
  const settings = {
    learningRate: scheduled(rateOf(flags)),
    ...(flags.newHead && { groups: [{ parameters: HEAD_WEIGHTS, learningRate: scheduled(headRateOf(flags)) }] }),
    ...(weightDecay !== undefined && { weightDecay }),
    ...(momentum !== undefined && { momentum }),
  };
  return {
    optimizer: MAKERS[flags.optimizer](settings),
    trainable: trainableOf(model, flags),
    ...{ clipNorm, accumulate, trainingMode, seed, backend, threads },
  };
}
