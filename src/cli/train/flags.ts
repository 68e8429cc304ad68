/** The flags of `onnxgrad train`. */
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { RunOptions } from '../../node.js';
import * as read from '../arguments.js';
import type { DataFlags } from '../data/examples.js';

export const OPTIMIZERS = ['adam', 'adamw', 'sgd', 'rmsprop', 'adagrad', 'lamb'] as const;
export const LOSSES = ['cross-entropy', 'binary-cross-entropy', 'mse', 'l1', 'huber'] as const;
const AUGMENTATIONS = ['crop', 'flip', 'none'];

export interface TrainFlags extends DataFlags, Pick<RunOptions, 'backend' | 'threads'> {
  readonly data: readonly string[];
  readonly labels?: string;
  readonly validation?: readonly string[];
  readonly validationLabels?: string;
  readonly split?: number;
  readonly classes?: readonly string[];
  readonly text?: string;
  readonly tokenizer?: string;
  readonly maxLength?: number;
  readonly imageSize?: number;
  readonly augment?: readonly string[];
  readonly categorical?: readonly string[];
  readonly hidden?: readonly number[];
  readonly newHead?: boolean;
  readonly headLearningRate?: number;
  readonly loss?: string;
  readonly output?: string;
  readonly labelSmoothing?: number;
  readonly classWeights?: readonly number[];
  readonly ignoreLabel?: number;
  readonly epochs: number;
  readonly batchSize: number;
  readonly optimizer: (typeof OPTIMIZERS)[number];
  readonly learningRate?: number;
  readonly weightDecay?: number;
  readonly momentum?: number;
  readonly schedule: 'constant' | 'cosine';
  readonly warmUp?: number;
  readonly clipNorm?: number;
  readonly accumulate: number;
  readonly patience?: number;
  readonly shuffle: boolean;
  readonly seed: number;
  readonly trainable?: RegExp;
  readonly freeze?: RegExp;
  readonly also?: readonly string[];
  readonly trainingMode?: boolean;
  readonly dequantize?: boolean;
  readonly lora?: number;
  readonly loraWeights?: RegExp;
  readonly loraAlpha?: number;
  readonly requantize?: boolean;
  readonly out: string;
  readonly adapter?: string;
  readonly metrics?: string;
  readonly plot?: string;
  readonly checkpoint?: string;
  readonly checkpointEvery?: number;
  readonly resume?: boolean;
  readonly force?: boolean;
  readonly json?: boolean;
  readonly mpi?: boolean;
}

const USUAL = { epochs: 1, batchSize: 32, optimizer: 'adam', schedule: 'constant' } as const;

/** As they were typed. The defaults of some depend on the kind of data. */
export type GivenFlags = Omit<TrainFlags, keyof typeof USUAL> & Partial<TrainFlags>;

export const withDefaults = (given: GivenFlags, defaults: Partial<TrainFlags> = {}): TrainFlags => ({
  ...USUAL,
  ...defaults,
  ...given,
});

function augmentations(text: string): string[] {
  const names = read.list(text);
  if (names.every((name) => AUGMENTATIONS.includes(name))) return names;
  throw new InvalidArgumentError('It must be crop, flip, crop,flip or none.');
}

export function withTrainFlags(command: Command): Command {
  const { count, list, notNegative, pattern, positive } = read;
  command
    .optionsGroup('The data:')
    .requiredOption(
      '-d, --data <[name=]file...>',
      'a folder of pictures, CSV, JSON Lines, Parquet, .npy, .npz, .safetensors or IDX',
    )
    .option('-l, --labels <file>', 'the right answers, if --data does not hold them')
    .option('--target <list>', 'the columns, or the array, of --data that hold the right answers', list)
    .option('--text <column>', 'the column of text that the model reads')
    .option('--classes <list>', "the labels in the order of the model's classes (default: sorted)", list)
    .option('--validation <[name=]file...>', 'data to score after each epoch')
    .option('--validation-labels <file>', 'its right answers')
    .addOption(
      new Option(
        '--split <share>',
        'hold out this share for validation (default: 0.2 of raw tables, pictures and texts)',
      )
        .argParser(read.share)
        .conflicts('validation'),
    );
  read
    .withRawInputs(read.withPreparation(command))
    .option('--augment <list>', 'pictures: crop, flip, both or none (default: crop)', augmentations)
    .option('--categorical <list>', 'with no model: columns of digits that are categories', list)
    .optionsGroup('The loss:')
    .option('--loss <name>', `${LOSSES.join(', ')}, next-token, or a scalar of the model (default: by model and data)`)
    .option(
      '--output <name>',
      'the output or inner value to compare (default: the first output), or to put a new head on',
    )
    .option('--label-smoothing <share>', 'cross-entropy: the share spread over all classes', notNegative)
    .option('--class-weights <list>', 'cross-entropy: how much each class counts', (x) => list(x).map(notNegative))
    .option('--ignore-label <n>', 'cross-entropy: a label that does not count, such as -100', read.integer)
    .optionsGroup('The optimizer:')
    .option('-e, --epochs <n>', 'passes over the data (default: 1 for arrays, else by the data)', count)
    .option('-b, --batch-size <n>', 'rows in a batch (default: 32 for arrays, else by the data)', count)
    .addOption(
      new Option('--optimizer <name>', 'the update rule (default: adam for arrays, else adamw)').choices(OPTIMIZERS),
    )
    .option(
      '--lr, --learning-rate <x>',
      'the learning rate (default: 0.001 for Adam on arrays, else by the data)',
      positive,
    )
    .option('--head-learning-rate <x>', 'that of a new head (default: 0.01)', positive)
    .option('--weight-decay <x>', 'the weight decay', notNegative)
    .option('--momentum <x>', 'for sgd and rmsprop', notNegative)
    .addOption(
      new Option('--schedule <name>', 'of the learning rate (default: constant for arrays, else cosine)').choices([
        'constant',
        'cosine',
      ]),
    )
    .option('--warm-up <updates>', 'let the learning rate rise over this many updates', count)
    .option('--clip-norm <x>', 'scale gradients down to this joint norm', positive)
    .option('--accumulate <n>', 'update once in this many batches', count, 1)
    .option('--patience <epochs>', 'stop after this many epochs without a better loss, and keep the best', count)
    .option('--no-shuffle', 'keep the order of the rows')
    .option('--seed <n>', 'decides the order of the rows, Dropout, and new adapters', read.integer, 0)
    .optionsGroup('What is trained:')
    .option('--new-head', 'replace the last layer by one for the classes, or the number, of the data')
    .option('--hidden <list>', 'with no model: the sizes of the hidden layers (default: 128,64)', (x) =>
      list(x).map(count),
    )
    .option('--trainable <pattern>', 'only the weights whose names or module paths match', pattern)
    .option('--freeze <pattern>', 'not the weights whose names or module paths match', pattern)
    .option('--also <list>', 'constants to train although they are not taken for weights', list)
    .option('--training-mode', 'run every BatchNormalization and Dropout in training mode')
    .option('--dequantize', 'turn a quantized model into floats first')
    .option('--lora <rank>', 'train LoRA adapters of this rank, and merge them into the saved model', count)
    .option('--lora-weights <pattern>', 'adapt only the weights or nodes whose names match', pattern)
    .option('--lora-alpha <x>', 'scale the adapters by alpha / rank (default: the rank)', positive)
    .optionsGroup('What is written:')
    .requiredOption('-o, --out <file>', 'the trained model')
    .option('--requantize', 'merge LoRA adapters into quantized weights, where they would become floats')
    .option('--adapter <file>', 'the LoRA adapters alone, as safetensors')
    .option('--metrics <file>', "each epoch's scores, as .csv or .json")
    .option('--plot <file>', 'the loss, as .svg')
    .option('--checkpoint <file>', 'where to keep the checkpoint (default: beside --out, until the run is done)')
    .option('--checkpoint-every <batches>', 'how often, besides each minute, each epoch and on Ctrl-C', count)
    .option('--resume', 'go on from the checkpoint, if there is one')
    .option('--force', 'allow overwriting an input, or the checkpoint of an earlier run')
    .option('--json', 'report as JSON');
  return read.withBackend(command).option('--mpi', 'share each batch among the ranks that mpirun or srun has started');
}
