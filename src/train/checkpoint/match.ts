/** Whether a checkpoint is from this model and this setup. */
import { computeType, isFloat } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { scramble } from '../../ir/random.js';
import { sameShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf } from '../../ir/tensor-tools.js';
import { formatType, tensorType, typeOfData } from '../../ir/value-type.js';
import { floatViewOf } from '../../passes/float-compute.js';
import { isAdapterSum } from '../../passes/lora.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { type Cell, cellName, type Setup } from '../step/setup.js';
import { BEST, type Saved } from './state.js';

/** What has to be the same on resuming, beyond the stored tensors: a fact's name, and its value. */
type Facts = Readonly<Record<string, unknown>>;

/** Ops that loading and saving may add or drop, and that so say nothing about a model. */
const PLUMBING = /^(Identity|Cast|Shape|Reshape|Flatten|Squeeze|Unsqueeze)$/;
const HASH_OF = 'the hash of the frozen weight ';
const HASHES = new WeakMap<Tensor, string>();

/** Every version of the format has this one. */
function hashOf(x: Tensor): string {
  const known = HASHES.get(x);
  if (known) return known;
  const bytes = bytesOf(x);
  let hash = 0;
  for (let i = 0; i < bytes.length; i++) hash = scramble(hash + bytes[i] + 1);
  HASHES.set(x, hash.toString(16));
  return hash.toString(16);
}

const methodOf = ({ optimizer, accumulate }: Setup): Facts => ({ 'the optimizer': optimizer, accumulate });

function nodeCountsOf(model: AnyModel): Facts {
  const counts: Record<string, number> = {};
  for (const { definition } of model.graph.ops) {
    const key = `the number of ${definition.type} nodes`;
    if (!PLUMBING.test(definition.type)) counts[key] = (counts[key] ?? 0) + 1;
  }
  return counts;
}

export function factsOf(setup: Setup): Facts {
  const frozen = [...setup.model.parameters].filter(([name]) => !setup.cells.has(name));
  const hashes = frozen.map(([name, x]) => [HASH_OF + quote(name), hashOf(x)]);
  return { ...methodOf(setup), ...nodeCountsOf(setup.model), ...Object.fromEntries(hashes) };
}

function refuse(difference: string): never {
  fail('CHECKPOINT_MISMATCH', `it is from another model or setup: ${difference}.`);
}

function compare(here: Facts, there: Facts, keys: Iterable<string>): void {
  for (const key of keys) {
    if (here[key] !== there[key]) refuse(`${key} is ${there[key] ?? 'none'} there, and ${here[key] ?? 'none'} here`);
  }
}

export function checkMethod(setup: Setup, there: Facts): void {
  const here = methodOf(setup);
  compare(here, there, Object.keys(here));
}

/** Version 0.1 made a quantized model compute in floats when it added adapters, and counted those nodes. */
function nodeCountsLike(model: AnyModel, there: Facts): Facts {
  const fits = (counts: Facts) => Object.keys(counts).every((key) => counts[key] === there[key]);
  const own = nodeCountsOf(model);
  if (fits(own) || !model.graph.ops.some(isAdapterSum)) return own;
  const inFloats = nodeCountsOf(floatViewOf(model).model);
  return fits(inFloats) ? inFloats : own;
}

/** Which constants count as weights differs between versions, so the checkpoint says which to compare. */
export function checkModel(setup: Setup, there: Facts): void {
  const here: Record<string, unknown> = { ...methodOf(setup), ...nodeCountsLike(setup.model, there) };
  for (const { name, constant } of setup.model.graph.constants) {
    const key = HASH_OF + quote(name);
    if (key in there) here[key] = hashOf(constant as Tensor);
  }
  compare(here, there, Object.keys({ ...here, ...there }));
}

export function checkTensors({ model, cells, kept, held }: Setup, { state, tensors }: Saved): void {
  const wanted = new Map<string, Pick<Cell, 'type' | 'dims'>>(kept.map((name) => [name, cells.get(name) as Cell]));
  for (const name of state.untrained) {
    const constant = model.values.get(name)?.constant;
    if (!constant || !isFloat(constant.type)) refuse(`it has ${quote(name)}, which the model lacks`);
    wanted.set(name, { type: computeType(constant.type), dims: constant.dims });
  }
  if (state.position?.best) {
    for (const name of [...held, ...state.untrained]) wanted.set(cellName(name, BEST), wanted.get(name) as Cell);
  }
  for (const [name, { type, dims }] of wanted) {
    const x = tensors.get(name) ?? refuse(`it lacks ${quote(name)}`);
    if (x.type !== type || !sameShape(x.dims, dims)) {
      refuse(`${quote(name)} is ${formatType(typeOfData(x))} there, and ${formatType(tensorType(type, dims))} here`);
    }
  }
  for (const name of tensors.keys()) if (!wanted.has(name)) refuse(`it has ${quote(name)}, which is not trained here`);
}
