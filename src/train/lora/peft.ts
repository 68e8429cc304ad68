/** Adapters in PEFT's layout, which goes by PyTorch's modules, and so fits every export of a model. */
import { isFloat } from '../../ir/dtype.js';
import { fail, listLines, quote } from '../../ir/errors.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { type Dims, formatShape, sameShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { adaptable, attributesOf, dropoutBefore, LORA_PARTS, type Site, shapesAt } from '../../passes/lora.js';
import { PACKED_NAME, type Projection } from '../../passes/packed-projections.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { sourceOf } from '../../passes/stored.js';
import { decodeSafetensors, encodeSafetensors, parseObject } from '../formats/safetensors.js';
import { fromGenai, isFromGenai, moduleOf } from '../pytorch/modules.js';
import { assemble, columns, cutOut, type Piece, plain } from '../pytorch/pieces.js';
import { readingsOf } from '../pytorch/readings.js';
import { matchStateDict, stateDictOf, withMatched } from '../pytorch/state-dict.js';
import type { AdapterContents, AdapterTensors } from './contents.js';
import { type PeftTarget, readPeftConfig, writePeftConfig } from './peft-config.js';

export const CONFIG_FILE = 'adapter_config.json';
export const WEIGHTS_FILE = 'adapter_model.safetensors';

/** The two files of an adapter in PEFT's layout. */
export type PeftFiles<Bytes = Uint8Array> = Readonly<Record<typeof CONFIG_FILE | typeof WEIGHTS_FILE, Bytes>>;

type Rename = (key: string) => string;

const PREFIX = 'base_model.model.';
const DOWN = '.lora_A.weight';
const UP = '.lora_B.weight';

/** The module of each site that has one. `rename` takes keys, so it is asked for that of the module's weight. */
function modulesOf(sites: readonly Site[], rename: Rename): Map<Site, string> {
  const translate = isFromGenai(sites.map(({ name }) => name)) ? fromGenai : (key: string) => key;
  const modules = new Map<Site, string>();
  for (const site of sites) {
    const source = sourceOf(site.op.inputs[1] as Value);
    const whole = moduleOf(site.op, source.name, source.uses.length > 1);
    const module = whole?.replace(PACKED_NAME, site.projection?.name ?? PACKED_NAME);
    if (module) modules.set(site, rename(translate(`${module}.weight`)).replace(/\.weight$/, ''));
  }
  return modules;
}

/** PEFT has a Linear's two weights the other way round, and a convolution's as they are here. */
const pieceFor = (op: Op, key: string, dims: Dims, part?: Projection): Piece =>
  isOp(op, 'Conv') ? plain(key, dims) : columns(key, dims, part?.start, part?.end);

/** PEFT's first convolution is not grouped, and ours is. */
const isGrouped = ({ op }: Site): boolean => attributesOf(op).group !== 1;

export function encodePeft(
  model: AnyModel,
  others: readonly string[],
  rename: Rename,
): PeftFiles<Uint8Array<ArrayBuffer>> {
  const sites = adaptable(model);
  const modules = modulesOf(sites, rename);
  const included = new Set(others);
  const saved = stateDictOf(readingsOf(model, rename).filter(({ constant }) => included.has(constant.name)));
  const tensors = new Map(Array.from(saved, ([key, x]) => [PREFIX + key, x]));
  const targets = new Map<string, PeftTarget>();
  const written = new Set<string>();
  for (const site of sites) {
    const { op, name } = site;
    const [down, up, scale] = Object.values(LORA_PARTS).map((end) => model.values.get(name + end));
    if (!down || !up || !scale || written.has(name)) continue;
    written.add(name);
    // An adapter on all of a packed weight is three with one first weight.
    const parts = site.projection ? [] : sites.filter((other) => other.op === op && other.projection);
    for (const part of parts.length > 0 ? parts : [site]) {
      const module = modules.get(part) ?? fail('UNKNOWN_NAME', `Nothing in the model tells the module of ${op}.`);
      if (isGrouped(site)) fail('UNSUPPORTED_OP', `PEFT has no adapter like that of the grouped ${op}.`);
      if (targets.has(module)) fail('NAME_CLASH', `${quote(module)} would have two adapters, and PEFT has one.`);
      const pieces = [
        [down, pieceFor(op, PREFIX + module + DOWN, down.dims)],
        [up, pieceFor(op, PREFIX + module + UP, up.dims, part === site ? undefined : part.projection)],
      ] as const;
      for (const [value, piece] of pieces) tensors.set(piece.key, cutOut(value.constant as Tensor, piece));
      const factor = numbersOf(scale.constant as Tensor)[0] * attributesOf(op).alpha;
      targets.set(module, { module, rank: pieces[0][1].dims[0], scale: factor, dropout: dropoutBefore(down) });
    }
  }
  if (targets.size === 0) fail('INVALID_ARGUMENT', 'The model has no adapters. Add them with addLora().');
  const savedModules = new Set(Array.from(saved.keys(), (key) => key.slice(0, key.lastIndexOf('.'))));
  const config = writePeftConfig([...targets.values()], [...savedModules]);
  return {
    [CONFIG_FILE]: new TextEncoder().encode(`${JSON.stringify(config, null, 2)}\n`),
    [WEIGHTS_FILE]: encodeSafetensors({ tensors, metadata: { format: 'pt' } }),
  };
}

/** Gives a line about what is wrong, if the tensors do not fit the site. */
function tensorsAt(site: Site, module: string, file: ReadonlyMap<string, Tensor>) {
  const { op } = site;
  const givenDown = file.get(module + DOWN);
  const givenUp = file.get(module + UP);
  if (!givenDown || !givenUp) return `${quote(module)} has only one of its two weights`;
  if (isGrouped(site)) return `${quote(module)} is a grouped convolution, whose adapter has another form here`;
  const rank = givenDown.dims[0] || 1;
  const shapes = shapesAt(site, rank);
  const convert = (given: Tensor, dims: Dims) => {
    const piece = pieceFor(op, module, dims);
    if (!isFloat(given.type) || !sameShape(given.dims, piece.dims))
      return `${quote(module)} has a weight of ${formatShape(given.dims)} there, and needs ${formatShape(piece.dims)} here`;
    return assemble((op.inputs[1] as Value).dtype, dims, [piece], () => given);
  };
  const down = convert(givenDown, shapes.down);
  const up = convert(givenUp, shapes.up);
  if (typeof down === 'string') return down;
  return typeof up === 'string' ? up : { down, up, rank };
}

export function readPeft(model: AnyModel, files: PeftFiles, rename: Rename): AdapterContents {
  const settings = readPeftConfig(parseObject(new TextDecoder().decode(files[CONFIG_FILE]), CONFIG_FILE));
  const keyOf = (stored: string) =>
    (stored.startsWith(PREFIX) ? stored.slice(PREFIX.length) : stored).replace('.base_layer.', '.');
  const file = new Map(Array.from(decodeSafetensors(files[WEIGHTS_FILE]).tensors, ([key, x]) => [keyOf(key), x]));
  const endOf = (key: string) => [DOWN, UP].find((end) => key.endsWith(end));
  const others = new Map([...file].filter(([key]) => !endOf(key)));
  const variants = [...others.keys()].filter((key) => key.includes('.lora_'));
  if (variants.length > 0)
    fail('UNSUPPORTED_OP', `it is a variant that onnxgrad lacks, with:${listLines(variants.map(quote))}`);

  const sites = new Map(Array.from(modulesOf(adaptable(model), rename), ([site, module]) => [module, site]));
  const adapted = new Set([...file.keys()].flatMap((key) => (endOf(key) ? key.slice(0, -DOWN.length) : [])));
  if (adapted.size === 0) fail('INVALID_FILE', `${WEIGHTS_FILE} holds no LoRA weights.`);
  const adapters = new Map<string, AdapterTensors>();
  const differences: string[] = [];
  for (const module of adapted) {
    const site = sites.get(module);
    const found = site ? tensorsAt(site, module, file) : `the model has no module ${quote(module)}`;
    if (typeof found === 'string') differences.push(found);
    else if (site) {
      const scale = settings.scaleOf(module, found.rank) / attributesOf(site.op).alpha;
      adapters.set(site.name, { ...found, scale, dropout: settings.dropout });
    }
  }
  const { misfits, unexpected } = matchStateDict(readingsOf(model, rename), others);
  differences.push(...misfits, ...unexpected.map((key) => `the model has no weight ${quote(key)}`));
  if (differences.length > 0) {
    const [example] = sites.keys();
    const advice = example ? `Its modules are named like ${quote(example)}: if only names differ, give "rename".` : '';
    fail('CHECKPOINT_MISMATCH', `it does not fit the model. ${advice}${listLines(differences)}`);
  }
  return {
    adapters,
    withOthers(base) {
      if (others.size === 0) return base;
      // PEFT trains a copy of a saved module, so a weight that is tied to it stays as it is.
      const match = matchStateDict(readingsOf(base, rename), others);
      return withMatched(base, match, others, match.absent);
    },
  };
}
