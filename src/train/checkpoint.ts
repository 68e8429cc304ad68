/** All that a trainer needs to go on as if it had never stopped, as one safetensors file. */
import { fail, quote } from '../ir/errors.js';
import { scramble } from '../ir/random.js';
import { sameShape } from '../ir/shape.js';
import type { Tensor } from '../ir/tensor.js';
import { bytesOf } from '../ir/tensor-tools.js';
import { formatType, tensorType, typeOfData } from '../ir/value-type.js';
import type { Task } from '../runtime/task.js';
import type { Position, Progress } from './fit.js';
import type { Learner } from './learner.js';
import { checkFormat, decodeSafetensors, encodeSafetensors, parseObject } from './safetensors.js';
import { type Cell, cellName, type Setup } from './setup.js';

const FORMAT = 'onnxgrad checkpoint';
const VERSION = 1;

/** What has to be the same on resuming, beyond the stored tensors: a fact's name, and its value. */
type Facts = Readonly<Record<string, string | number>>;

/** Ops that loading and saving may add or drop, and that so say nothing about a model. */
const PLUMBING = /^(Identity|Cast|Shape|Reshape|Flatten|Squeeze|Unsqueeze)$/;
const FACTS = new WeakMap<Setup, Facts>();

function hashOf(x: Tensor): string {
  const bytes = bytesOf(x);
  let hash = 0;
  for (let i = 0; i < bytes.length; i++) hash = scramble(hash + bytes[i] + 1);
  return hash.toString(16);
}

function factsOf(setup: Setup): Facts {
  const known = FACTS.get(setup);
  if (known) return known;
  const facts: Record<string, string | number> = { 'the optimizer': setup.optimizer, accumulate: setup.accumulate };
  for (const { definition } of setup.model.graph.ops) {
    const key = `the number of ${definition.type} nodes`;
    if (!PLUMBING.test(definition.type)) facts[key] = Number(facts[key] ?? 0) + 1;
  }
  for (const [name, x] of setup.model.parameters) {
    if (!setup.cells.has(name)) facts[`the hash of the frozen weight ${quote(name)}`] = hashOf(x);
  }
  FACTS.set(setup, facts);
  return facts;
}

export function* encodeCheckpoint(
  learner: Learner,
  { position, bestWeights }: Progress,
): Task<Uint8Array<ArrayBuffer>> {
  const tensors = yield* learner.read(learner.kept);
  for (const [name, x] of bestWeights ?? []) tensors.set(cellName(name, 'best'), x);
  const { steps, seed, setup } = learner;
  const [state, facts] = [{ steps, seed, position }, factsOf(setup)].map((part) => JSON.stringify(part));
  return encodeSafetensors({ tensors, metadata: { format: FORMAT, version: String(VERSION), state, facts } });
}

const refuse = (difference: string): never =>
  fail('CHECKPOINT_MISMATCH', `it is from another model or setup: ${difference}.`);

function checkTensors(wanted: ReadonlyMap<string, Cell>, stored: ReadonlyMap<string, Tensor>): void {
  for (const [name, { type, dims }] of wanted) {
    const x = stored.get(name) ?? refuse(`it lacks ${quote(name)}`);
    if (x.type !== type || !sameShape(x.dims, dims)) {
      refuse(`${quote(name)} is ${formatType(typeOfData(x))} there, and ${formatType(tensorType(type, dims))} here`);
    }
  }
  for (const name of stored.keys()) if (!wanted.has(name)) refuse(`it has ${quote(name)}, which is not trained here`);
}

function checkFacts(here: Facts, there: Record<string, unknown>, keys: Iterable<string>): void {
  for (const key of keys) {
    if (here[key] !== there[key]) refuse(`${key} is ${there[key] ?? 'none'} there, and ${here[key] ?? 'none'} here`);
  }
}

function isPosition(position: Partial<Position> | null): position is Position {
  const lists = [position?.epochs, position?.totals?.sums, position?.totals?.weights];
  return Number.isSafeInteger(position?.batch) && lists.every(Array.isArray);
}

/** Checks all of it before it changes anything. */
export function restoreCheckpoint(learner: Learner, progress: Progress, bytes: Uint8Array): void {
  const file = decodeSafetensors(bytes);
  checkFormat(file, FORMAT, VERSION);
  const { setup } = learner;
  const { steps, seed, position } = parseObject(file.metadata.state, "the checkpoint's state") as {
    steps: number;
    seed: number;
    position?: Position;
  };
  if (
    !(
      Number.isSafeInteger(steps) &&
      steps >= 0 &&
      Number.isFinite(seed) &&
      (position === undefined || isPosition(position))
    )
  ) {
    fail('INVALID_FILE', "the checkpoint's state is damaged.");
  }
  const [here, there] = [factsOf(setup), parseObject(file.metadata.facts, "the checkpoint's description")];
  const cellOf = (name: string) => setup.cells.get(name) as Cell;
  const best = position?.best ? setup.held.map((name) => [name, cellName(name, 'best')]) : [];
  checkFacts(here, there, ['the optimizer', 'accumulate']);
  checkTensors(
    new Map([
      ...learner.kept.map((name) => [name, cellOf(name)] as const),
      ...best.map(([name, key]) => [key, cellOf(name)] as const),
    ]),
    file.tensors,
  );
  checkFacts(here, there, Object.keys({ ...here, ...there }));

  learner.write(file.tensors);
  Object.assign(learner, { steps, seed });
  progress.position = position;
  progress.bestWeights = position?.best && new Map(best.map(([name, key]) => [name, file.tensors.get(key) as Tensor]));
}
