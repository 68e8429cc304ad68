/** Weights to and from PyTorch, as a state dict in a safetensors file. */
import { isFloat } from '../../ir/dtype.js';
import { blamingLater, fail, listLines, quote } from '../../ir/errors.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { Model } from '../../ir/model.js';
import { checkKeys } from '../../ir/options.js';
import { formatShape, sameShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { sameData } from '../../ir/tensor-tools.js';
import { type AnyModel, renameConstants, rewriteModel } from '../../passes/rewrite-model.js';
import { decodeSafetensors, encodeSafetensors, readBytes } from '../formats/safetensors.js';
import { withDots } from './modules.js';
import { assemble, cutOut, type Piece } from './pieces.js';
import { FOLDED, isStatistic, type Reading, readingsOf } from './readings.js';

export interface KeyOptions {
  /** Gives the key in the file for each key of the model, such as `(key) => 'bert.' + key`. */
  readonly rename?: (key: string) => string;
}

/** A model with the weights of a state dict, and what did not match. */
export interface LoadedStateDict<In, Out> {
  readonly model: Model<In, Out>;
  /** The model's keys that the file lacks. Those weights are as they were. */
  readonly missing: readonly string[];
  /** The file's float tensors that have no place in the model. */
  readonly unexpected: readonly string[];
}

export function renamerOf({ rename = (key) => key }: KeyOptions): (key: string) => string {
  if (typeof rename !== 'function') fail('INVALID_ARGUMENT', 'rename must be a function from a key to a key.');
  return (key) => rename(key) ?? key;
}

export interface Match {
  /** The readings that the file has, each in the form that it has it in. */
  readonly found: ReadonlyMap<Reading, readonly Piece[]>;
  readonly absent: readonly Reading[];
  readonly unexpected: readonly string[];
  /** A line for each tensor of the wrong shape. */
  readonly misfits: readonly string[];
}

export function matchStateDict(readings: readonly Reading[], tensors: ReadonlyMap<string, Tensor>): Match {
  const found = new Map<Reading, readonly Piece[]>();
  const misfits = new Set<string>();
  const used = new Set<string>();
  for (const reading of readings) {
    const form = reading.forms.find((pieces) => pieces.every(({ key }) => tensors.has(key)));
    if (!form) continue;
    found.set(reading, form);
    for (const { key, dims } of form) {
      const given = tensors.get(key) as Tensor;
      used.add(key);
      if (!isFloat(given.type) || !sameShape(given.dims, dims))
        misfits.add(`${quote(key)} is ${given.type}${formatShape(given.dims)} there, and ${formatShape(dims)} here`);
    }
  }
  return {
    found,
    absent: readings.filter((reading) => !found.has(reading)),
    // Counters and position ids are no weights.
    unexpected: [...tensors].filter(([key, x]) => !used.has(key) && isFloat(x.type)).map(([key]) => key),
    misfits: [...misfits],
  };
}

/** Gives these nodes constants of their own, in place of one that they shared with others. */
function untied<In, Out>(model: Model<In, Out>, contents: ReadonlyMap<Reading, Tensor>): Model<In, Out> {
  const byNode = new Map<Op, Reading[]>();
  for (const reading of contents.keys()) byNode.set(reading.use.op, [...(byNode.get(reading.use.op) ?? []), reading]);
  const added = new Map<string, Value>();
  const { graph, details } = rewriteModel(model, {
    op(op, inputs, b) {
      const readings = byNode.get(op);
      if (!readings) return undefined;
      const own = [...inputs];
      for (const reading of readings) {
        const { use, ownName } = reading;
        const value = added.get(ownName) ?? b.adopt(contents.get(reading) as Tensor);
        added.set(ownName, Object.assign(value, { isParameter: !isStatistic(use), known: undefined }));
        const moves = use.moves.filter((move) => !isOp(move, 'Identity'));
        own[use.position] = moves.reduce((moved, move) => b.copy(move, [moved])[0], value);
      }
      return b.copy(op, own);
    },
  });
  // The names are free only now that the Identity nodes that had them are gone.
  renameConstants(graph, new Map(Array.from(added, ([name, value]) => [value.name, name])));
  return new Model(graph, details);
}

/**
 * The model with what was found. `kept` are readings that must keep their values, even if another node's reading of
 * their constant changes. A constant that has to hold two values is split.
 */
export function withMatched<In, Out>(
  model: Model<In, Out>,
  { found }: Match,
  tensors: ReadonlyMap<string, Tensor>,
  kept: readonly Reading[],
): Model<In, Out> {
  const values = new Map(kept.map((reading) => [reading, reading.constant.constant as Tensor]));
  for (const [reading, pieces] of found) {
    const { dtype, dims } = reading.constant;
    values.set(
      reading,
      assemble(dtype, dims, pieces, ({ key }) => tensors.get(key) as Tensor),
    );
  }
  // A constant goes to the reading that it is named after.
  const isNamesake = ({ constant, ownName }: Reading) => ownName === withDots(constant.name);
  const changes = new Map<string, Tensor>();
  const others = new Map<Reading, Tensor>();
  for (const [reading, data] of [...values].sort(([x], [y]) => Number(isNamesake(y)) - Number(isNamesake(x)))) {
    const earlier = changes.get(reading.constant.name);
    if (!earlier) changes.set(reading.constant.name, data);
    else if (!sameData(earlier, data)) others.set(reading, data);
  }
  const changed = [...changes].filter(([name, data]) => data !== model.value(name).constant);
  return (others.size > 0 ? untied(model, others) : model).withParameters(new Map(changed));
}

function checkModel(subject: string, model: AnyModel): void {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', `${subject} needs a model, from loadModel or build.`);
}

const keysOf = (readings: readonly Reading[]): string[] => [
  ...new Set(readings.flatMap(({ forms }) => forms[0].map(({ key }) => key))),
];

function refuse({ misfits, unexpected }: Match, missing: readonly string[]): never {
  const section = (title: string, lines: readonly string[]) =>
    lines.length > 0 ? `\n${title}:${listLines(lines)}` : '';
  const sections = [
    section('Of another shape', misfits),
    section('Missing from the file', missing.map(quote)),
    section('Not in the model', unexpected.map(quote)),
  ];
  const advice = missing.some((key) => key.endsWith(FOLDED))
    ? 'The exporter has folded BatchNorms into convolutions: export without constant folding and optimization.'
    : 'If only names differ, give "rename". To load a part of it, give { strict: false }.';
  return fail('CHECKPOINT_MISMATCH', `it does not fit the model. ${advice}${sections.join('')}`);
}

/**
 * Loads a PyTorch state dict, from the path or the bytes of a safetensors file, by module paths. It transposes, packs and
 * converts as the model needs. Keys that are missing or unexpected are an error, unless `strict` is false.
 */
export async function loadStateDict<In, Out>(
  model: Model<In, Out>,
  source: string | Uint8Array,
  options: KeyOptions & { readonly strict?: boolean } = {},
): Promise<LoadedStateDict<In, Out>> {
  checkModel('loadStateDict', model);
  checkKeys('loadStateDict', options, ['rename', 'strict']);
  const readings = readingsOf(model, renamerOf(options));
  return blamingLater(
    () => `cannot load the state dict${typeof source === 'string' ? ` ${quote(source)}` : ''}`,
    async () => {
      const { tensors } = decodeSafetensors(await readBytes(source));
      const match = matchStateDict(readings, tensors);
      const { found, absent, unexpected, misfits } = match;
      const loaded = new Set(Array.from(found.keys(), ({ constant }) => constant));
      // A file has a tied matrix once. Vectors are shared only because an exporter found them equal.
      const isTied = ({ constant }: Reading) => loaded.has(constant) && constant.rank > 1;
      const lacking = absent.filter((reading) => !reading.isOptional && !isTied(reading));
      const missing = keysOf(lacking);
      const differs = missing.length > 0 || unexpected.length > 0;
      if (misfits.length > 0 || found.size === 0 || (differs && options.strict !== false)) refuse(match, missing);
      return { model: withMatched(model, match, tensors, lacking), missing, unexpected };
    },
  );
}

/** The tensors that PyTorch has for these readings. */
export function stateDictOf(readings: readonly Reading[]): Map<string, Tensor> {
  const tensors = new Map<string, Tensor>();
  for (const { constant, forms } of readings) {
    for (const piece of forms[0])
      if (!tensors.has(piece.key)) tensors.set(piece.key, cutOut(constant.constant as Tensor, piece));
  }
  return tensors;
}

/** The model's weights and running statistics as a safetensors file, under PyTorch's keys and in its layouts. */
export function encodeStateDict(model: Model<unknown, unknown>, options: KeyOptions = {}): Uint8Array<ArrayBuffer> {
  checkModel('encodeStateDict', model);
  checkKeys('encodeStateDict', options, ['rename']);
  const isBuffer = ({ name }: Value) => /^[\w.]+\.[a-z_]+$/.test(name);
  const readings = readingsOf(model, renamerOf(options)).filter((one) => !one.isOptional || isBuffer(one.constant));
  return encodeSafetensors({ tensors: stateDictOf(readings), metadata: { format: 'pt' } });
}
