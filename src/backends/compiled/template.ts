/** The steps of one form, for one set of operand layouts. All tasks that agree in those share them. */

import { scramble } from '../../ir/random.js';
import type { OpenView } from '../../kernels/schedule.js';
import { constantKey, identityOf, opKey } from '../../ops/keys.js';
import { type Layout, layoutOf, type Region } from './actions.js';
import {
  type Buffer,
  bufferOf,
  buffersWritten,
  FROM_SIZES,
  levelOf,
  type Recorder,
  raiseResults,
  type Step,
} from './steps.js';

/** What a buffer holds. Tasks whose operands have the same keys too would compute the same. */
export interface Contents {
  readonly key: string;
  /** The operands that it follows from, by position. */
  readonly operands: readonly number[];
}

export interface Template<Call> {
  /** Those that the steps need besides the operands' own, which come before them. */
  readonly buffers: readonly { readonly buffer: Buffer; readonly contents: Contents | undefined }[];
  readonly steps: readonly { readonly step: Step<Call>; readonly level: number; readonly writes: readonly number[] }[];
  readonly outputs: readonly { readonly buffer: number; readonly layout: Layout }[];
}

/** Longer keys are hashed, so that a key stays short however long the chain of steps behind it. */
const LONGEST_KEY = 96;

export function shortened(key: string): string {
  if (key.length <= LONGEST_KEY) return key;
  const lanes = [1, 2, 3, 4];
  for (let i = 0; i < key.length; i++) {
    for (let lane = 0; lane < lanes.length; lane++)
      lanes[lane] = scramble(lanes[lane] + key.charCodeAt(i) + lanes[(lane + 1) % lanes.length]);
  }
  return lanes.map((lane) => lane.toString(36)).join('.');
}

/** A buffer that several steps write has the highest of their levels, and that spreads to its readers. */
function settleLevels(steps: readonly Step<unknown>[]): void {
  for (let changed = true; changed; ) changed = steps.filter(raiseResults).length > 0;
}

/** Names each constant, and each table, by the steps that lead to it. */
function constantContents<Call>(s: Recorder<Call>, operandCount: number): Map<Buffer, Contents> {
  const steps = s.steps.filter((step) => levelOf(step) <= FROM_SIZES);
  const touched = steps.flatMap(({ touches }) => touches.map(({ view }) => bufferOf(view).index));
  const operands = [...new Set(touched.filter((index) => index < operandCount))];
  const found = new Map<Buffer, Contents>(
    operands.map((index, order) => [s.buffers[index], { key: `$${order}`, operands }]),
  );
  for (const buffer of s.buffers.slice(operandCount)) {
    if (buffer.level > FROM_SIZES) continue;
    found.set(buffer, { key: buffer.data ? constantKey(buffer.data) : `new ${buffer.bytes}`, operands: [] });
  }
  const contentsOf = (view: OpenView) => found.get(bufferOf(view)) as Contents;
  for (const step of steps) {
    const { fallback, touches } = step;
    const work = fallback ? (opKey(fallback.op, fallback.op.inputs) ?? identityOf(fallback)) : s.callKey(step.call);
    const touchKeys = touches.map(({ view }) => `${contentsOf(view).key} ${view.offset} ${fallback ? view.dims : ''}`);
    const key = shortened(`${work} ${touchKeys}`);
    const isDerived = touches.some(({ view }) => contentsOf(view).operands.length > 0);
    for (const [position, buffer] of buffersWritten(step).entries())
      found.set(buffer, { key: `${key} ${position} ${buffer.bytes}`, operands: isDerived ? operands : [] });
  }
  return found;
}

/** Runs recipes on stand-ins for the operands. The results that they allocate get at least `level`. */
export function recordTemplate<Call, S extends Recorder<Call>>(
  s: S,
  operands: readonly Region[],
  level: number,
  lower: (s: S, operands: readonly OpenView[]) => readonly OpenView[],
): Template<Call> {
  const views = operands.map(({ allocation, layout: { offset, dims, strides, dtype }, level }) => {
    const { bytes, literal, data } = allocation;
    const buffer = Object.assign(s.addBuffer(bytes), { level, data: literal, storedType: data?.type });
    return { buffer, offset, dims, strides, dtype };
  });
  const outputs = lower(s, views);
  for (const buffer of outputs.map(bufferOf)) {
    if (buffer.index >= operands.length) buffer.level = Math.max(buffer.level, level);
  }
  settleLevels(s.steps);
  const constants = constantContents(s, operands.length);
  const contentsOf = (buffer: Buffer): Contents | undefined => {
    const { copyOf } = buffer;
    // The forward and the backward pass often ask for the same copy.
    const isShared = buffer.level > FROM_SIZES && copyOf && copyOf.source.index < operands.length;
    return isShared
      ? { key: `${buffer.level} ${copyOf.layout}`, operands: [copyOf.source.index] }
      : constants.get(buffer);
  };
  return {
    buffers: s.buffers.slice(operands.length).map((buffer) => ({ buffer, contents: contentsOf(buffer) })),
    steps: s.steps.map((step) => ({
      step,
      level: levelOf(step),
      writes: buffersWritten(step).map(({ index }) => index),
    })),
    outputs: outputs.map((view) => ({ buffer: bufferOf(view).index, layout: layoutOf(view) })),
  };
}
