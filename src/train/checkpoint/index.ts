/** All that a trainer needs to go on as if it had never stopped, as one safetensors file. */
import { byteLength } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { LARGEST_MESSAGE } from '../../onnx/codec.js';
import { fileAccess } from '../../onnx/file-access.js';
import type { Task } from '../../runtime/task.js';
import { Hash } from '../formats/hash.js';
import {
  checkFormat,
  decodeSafetensors,
  encodeSafetensors,
  parseObject,
  type Safetensors,
} from '../formats/safetensors.js';
import type { Learner } from '../learner.js';
import type { Progress } from '../loop/progress.js';
import { type Cell, cellName, type Setup } from '../step/setup.js';
import { checkMethod, checkModel, checkTensors, factsOf } from './match.js';
import { BEST, parseState, type Saved, type SavedState } from './state.js';
import { fromVersion1 } from './version-1.js';

const FORMAT = 'onnxgrad checkpoint';
const VERSION = 2;

function checksumOf({ tensors, metadata }: Safetensors): string {
  const { version, state, facts } = metadata;
  return String(new Hash().addText(JSON.stringify([version, state, facts])).addNamed(tensors));
}

export function* encodeCheckpoint(learner: Learner, progress: Progress): Task<Uint8Array<ArrayBuffer>> {
  const { counters, seed, setup, store } = learner;
  const tensors = yield* store.read(setup.kept);
  const best = progress.bestWeights;
  // A constant may have become a variable after the best epoch.
  if (best) for (const name of setup.held) tensors.set(cellName(name, BEST), best.get(name) ?? store.initialOf(name));
  const state: SavedState = { ...counters, seed, position: progress.position, untrained: store.untrained };
  const metadata = {
    format: FORMAT,
    version: String(VERSION),
    state: JSON.stringify(state),
    facts: JSON.stringify(factsOf(store.base)),
  };
  return encodeSafetensors({ tensors, metadata: { ...metadata, checksum: checksumOf({ tensors, metadata }) } });
}

export function checkPath(path: string): void {
  if (typeof path !== 'string' || path === '') fail('INVALID_ARGUMENT', 'A checkpoint needs a path.');
}

/** Finds out, before there is work to lose, whether a checkpoint can be saved. A file at `path` is left alone. */
export async function tryCheckpoint(setup: Setup, path: string, keepsBest: boolean): Promise<void> {
  checkPath(path);
  let size = 0;
  for (const name of [...setup.kept, ...(keepsBest ? setup.held : [])]) {
    const { type, dims } = setup.cells.get(name) as Cell;
    size += byteLength(type, sizeOf(dims));
  }
  if (size > LARGEST_MESSAGE) {
    fail('LIMIT_EXCEEDED', `A checkpoint would have ${size} bytes, past the limit of 2 GiB. Train fewer weights.`);
  }
  await fileAccess().tryWriting(path);
}

function read(setup: Setup, bytes: Uint8Array): Saved {
  const file = decodeSafetensors(bytes);
  const version = checkFormat(file, FORMAT, VERSION);
  const { checksum } = file.metadata;
  // Version 1 has none, but damage can turn a 2 into a 1.
  if ((version > 1 || checksum !== undefined) && checksum !== checksumOf(file)) {
    fail('INVALID_FILE', 'it is damaged: its contents do not have the checksum that they were saved with.');
  }
  const state = parseObject(file.metadata.state, "the checkpoint's state");
  const facts = parseObject(file.metadata.facts, "the checkpoint's description");
  checkMethod(setup, facts);
  const saved =
    version === 1 ? fromVersion1(setup, state, file.tensors) : { state: parseState(state), tensors: file.tensors };
  checkTensors(setup, saved);
  checkModel(setup, facts);
  return saved;
}

/** Checks all of it before it changes anything. */
export function restoreCheckpoint(learner: Learner, progress: Progress, bytes: Uint8Array): void {
  const { store } = learner;
  const { base } = store;
  const { state, tensors } = read(base, bytes);
  const { seed, position, untrained, ...counters } = state;
  store.restore(new Map([...base.kept, ...untrained].map((name) => [name, tensors.get(name) as Tensor])));
  learner.counters = counters;
  learner.seed = seed;
  progress.position = position;
  progress.bestWeights =
    position?.best &&
    new Map([...base.held, ...untrained].map((name) => [name, tensors.get(cellName(name, BEST)) as Tensor]));
}
