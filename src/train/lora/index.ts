/** LoRA: adding adapters, keeping them in small files of their own, swapping them, and merging them into their weights. */
import { blamingLater, fail, quote } from '../../ir/errors.js';
import type { Model } from '../../ir/model.js';
import { checkKeys } from '../../ir/options.js';
import type { Tensor } from '../../ir/tensor.js';
import { fileAccess } from '../../onnx/file-access.js';
import { isLoraPart, LORA_PARTS, withAdapters } from '../../passes/lora.js';
import { withAdaptersInWeights } from '../../passes/lora-merge.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { decodeSafetensors, readBytes } from '../formats/safetensors.js';
import { bake } from '../models/bake.js';
import { type KeyOptions, renamerOf } from '../pytorch/state-dict.js';
import { checkCount, checkNumber } from '../settings.js';
import { type Selection, selectSome, weightsIn } from '../weights/selection.js';
import type { AdapterContents } from './contents.js';
import { encodeOwnFormat, readOwnFormat } from './own-format.js';
import { CONFIG_FILE, encodePeft, type PeftFiles, readPeft, WEIGHTS_FILE } from './peft.js';
import { withAdaptersInLevels } from './requantize.js';
import { chooseSites } from './sites.js';
import { changedBetween, feedsFor, withSwappable } from './swap.js';

const DEFAULT_RANK = 8;

interface Swappable {
  /** Lets each run bring another adapter, from `adapterFeeds`. A saved model then lists the adapter among its inputs. */
  readonly swappable?: boolean;
}

export interface LoraOptions extends Swappable {
  /** Among the weights of MatMul, Gemm and Conv nodes: all but fixed tables by default. It also sees the nodes' names. */
  readonly weights?: Selection;
  /** 8 by default. */
  readonly rank?: number;
  /** The adapter's product is multiplied by `alpha / rank`. It is `rank` by default. */
  readonly alpha?: number;
  /** The share of each adapter's input that a trainer drops. It is 0 by default. */
  readonly dropout?: number;
  readonly seed?: number;
}

/**
 * Adds two small weights, `W.lora_a` and `W.lora_b`, beside each chosen weight `W`. Train them with `trainable: /lora/`.
 * The outputs are unchanged at first. A quantized layer stays quantized, with its adapter beside it in floats.
 */
export function addLora<In, Out>(model: Model<In, Out>, options: LoraOptions = {}): Model<In, Out> {
  checkKeys('addLora', options, ['weights', 'rank', 'alpha', 'dropout', 'seed', 'swappable']);
  const { weights = () => true, rank = DEFAULT_RANK, alpha = rank, dropout = 0, seed } = options;
  const size = {
    rank: checkCount('rank', rank),
    scale: checkNumber('alpha', alpha, 'a number above 0') / rank,
    dropout: checkNumber('dropout', dropout, 'at least 0 and below 1'),
  };
  const adapted = withAdapters(model, new Map(chooseSites(model, weights).map(({ name }) => [name, size])), seed);
  return options.swappable ? withSwappable(adapted, []) : adapted;
}

interface EncodeOptions extends KeyOptions {
  /** Other weights to go with the adapters, such as a head. */
  readonly include?: Selection;
}

function includedIn(model: AnyModel, { include }: EncodeOptions): string[] {
  if (!model.graph.constants.some(({ name }) => isLoraPart(name)))
    fail('INVALID_ARGUMENT', 'The model has no adapters. Add them with addLora().');
  return include ? selectSome('include', include, weightsIn(model)) : [];
}

/** The model's adapters alone, as one safetensors file under the model's own names. */
export function encodeAdapter(
  model: Model<unknown, unknown>,
  options: Pick<EncodeOptions, 'include'> = {},
): Uint8Array<ArrayBuffer> {
  checkKeys('encodeAdapter', options, ['include']);
  return encodeOwnFormat(model, includedIn(model, options));
}

/** The model's adapters in PEFT's layout: the contents of its two files, by their names. */
export function encodePeftAdapter(
  model: Model<unknown, unknown>,
  options: EncodeOptions = {},
): PeftFiles<Uint8Array<ArrayBuffer>> {
  checkKeys('A PEFT adapter', options, ['include', 'rename']);
  return encodePeft(model, includedIn(model, options), renamerOf(options));
}

/** Writes the model's adapters into a folder, which PEFT's `from_pretrained` and `applyAdapter` read. */
export async function savePeftAdapter(
  model: Model<unknown, unknown>,
  folder: string,
  options: EncodeOptions = {},
): Promise<void> {
  if (typeof folder !== 'string' || folder === '')
    fail('INVALID_ARGUMENT', 'savePeftAdapter needs the path of a folder.');
  const files = Object.entries(encodePeftAdapter(model, options));
  await fileAccess().makeFolder(folder);
  await fileAccess().write(files.map(([name, bytes]) => ({ path: `${folder}/${name}`, chunks: [bytes] })));
}

/** The path or the bytes of what `encodeAdapter` gave, or a PEFT adapter's folder or files. */
export type AdapterSource = string | Uint8Array | PeftFiles;

async function peftFilesIn(source: AdapterSource): Promise<PeftFiles | undefined> {
  if (source instanceof Uint8Array) return undefined;
  if (typeof source !== 'string') {
    if ([CONFIG_FILE, WEIGHTS_FILE].every((name) => source?.[name as keyof PeftFiles] instanceof Uint8Array))
      return source;
    fail('INVALID_ARGUMENT', `give a path, a Uint8Array, or one for each of ${CONFIG_FILE} and ${WEIGHTS_FILE}.`);
  }
  const files = fileAccess();
  const weights = (await files.isFolder(source)) ? `${source}/${WEIGHTS_FILE}` : source;
  if (files.nameOf(weights) !== WEIGHTS_FILE) return undefined;
  const bytes = await files.read(weights);
  // A file of our own may have been given that name.
  if (decodeSafetensors(bytes).metadata.format?.startsWith('onnxgrad')) return undefined;
  return { [CONFIG_FILE]: await files.read(files.beside(weights, CONFIG_FILE)), [WEIGHTS_FILE]: bytes };
}

/** Reads an adapter for a model, and blames the file for what `work` finds wrong. */
function withAdapterFor<T>(
  model: AnyModel,
  source: AdapterSource,
  options: KeyOptions,
  work: (contents: AdapterContents) => T,
): Promise<T> {
  return blamingLater(
    () => `cannot apply the adapter${typeof source === 'string' ? ` ${quote(source)}` : ''}`,
    async () => {
      const peft = await peftFilesIn(source);
      if (peft) return work(readPeft(model, peft, renamerOf(options)));
      return work(readOwnFormat(model, decodeSafetensors(await readBytes(source as string | Uint8Array))));
    },
  );
}

/** The model with an adapter that was trained on it, or on another export of it. */
export async function applyAdapter<In, Out>(
  model: Model<In, Out>,
  source: AdapterSource,
  options: KeyOptions & Swappable = {},
): Promise<Model<In, Out>> {
  checkKeys('applyAdapter', options, ['rename', 'swappable']);
  return withAdapterFor(model, source, options, ({ adapters, withOthers }) => {
    const weights = [...adapters].flatMap(([name, { down, up }]): [string, Tensor][] => [
      [name + LORA_PARTS.down, down],
      [name + LORA_PARTS.up, up],
    ]);
    const adapted = withAdapters(model, adapters).withParameters(new Map(weights));
    const whole = withOthers(adapted);
    return options.swappable ? withSwappable(whole, changedBetween(adapted, whole)) : whole;
  });
}

/**
 * Feeds that put another adapter in the place of a swappable model's, for the runs that get them. The base stays
 * loaded and packed. The adapter may have fewer sites and a lower rank.
 */
export async function adapterFeeds(
  model: Model<unknown, unknown>,
  source: AdapterSource,
  options: KeyOptions = {},
): Promise<Record<string, Tensor>> {
  checkKeys('adapterFeeds', options, ['rename']);
  return withAdapterFor(model, source, options, (contents) => feedsFor(model, contents));
}

interface MergeOptions {
  /** Rounds each quantized weight again, so that its layer keeps its form and size. Otherwise it becomes floats. */
  readonly requantize?: boolean;
}

/** Adds each adapter into its weight, so that it no longer costs anything to run. Other layers stay as they are. */
export async function mergeLora<In, Out>(model: Model<In, Out>, options: MergeOptions = {}): Promise<Model<In, Out>> {
  checkKeys('mergeLora', options, ['requantize']);
  const all = withAdaptersInWeights(model);
  if (all.merged.size === 0) fail('INVALID_ARGUMENT', 'The model has no adapters to merge.');
  const rest = options.requantize ? withAdaptersInWeights(await withAdaptersInLevels(model, all)) : all;
  return bake(rest.model, rest.merged);
}
