/** Keeps one copy of each constant for all plans of a backend: weights, and what is computed from them, such as panels. */
import { scramble } from '../../ir/random.js';
import type { Tensor } from '../../ir/tensor.js';
import { constantKey, identityOf, opKey } from '../../passes/keys.js';
import type { MemoryPlan } from './memory.js';
import { type Buffer, bufferOf, buffersRead, buffersWritten, type Step } from './steps.js';

/** 128 bits of hash, so that a key stays short however long the chain of steps behind it. */
function digest(text: string): string {
  const lanes = [1, 2, 3, 4];
  for (let i = 0; i < text.length; i++) {
    for (let lane = 0; lane < lanes.length; lane++)
      lanes[lane] = scramble(lanes[lane] + text.charCodeAt(i) + lanes[(lane + 1) % lanes.length]);
  }
  return lanes.map((lane) => lane.toString(36)).join('.');
}

export interface PoolDevice<Call, Block> {
  allocate(bytes: number, data?: Tensor): Block;
  free(block: Block): void;
  /** All of a call but the buffers that it touches. */
  callKey(call: Call): string;
}

export interface Borrowed<Call, Block> {
  readonly blocks: ReadonlyMap<Buffer, Block>;
  /** The steps that must run, in order, to fill the blocks that are new. */
  readonly steps: readonly Step<Call>[];
  /** To be called once they have: the new blocks are shared from then on, and those on the way to them are freed. */
  commit(): void;
  release(): void;
}

export class ConstantPool<Call, Block> {
  readonly #entries = new Map<string, { readonly block: Block; users: number }>();

  constructor(private readonly device: PoolDevice<Call, Block>) {}

  #keysOf(steps: readonly Step<Call>[]): (buffer: Buffer) => string {
    const keys = new Map<Buffer, string>();
    const keyOf = (buffer: Buffer) =>
      keys.get(buffer) ?? (buffer.data ? constantKey(buffer.data) : `new ${buffer.bytes}`);
    for (const step of steps) {
      const own = step.fallback
        ? (opKey(step.fallback.op, step.fallback.op.inputs) ?? identityOf(step))
        : this.device.callKey(step.call);
      const operands = step.touches.map(
        ({ view }) => `${keyOf(bufferOf(view))} ${view.offset} ${step.fallback ? view.dims : ''}`,
      );
      const key = digest(`${own} ${operands}`);
      for (const [position, buffer] of buffersWritten(step).entries())
        keys.set(buffer, `${key} ${position} ${buffer.bytes}`);
    }
    return keyOf;
  }

  /** With `lastingOnly`, the buffers on the way to the constants get no blocks: the caller finds room for them. */
  borrow({ once, constants }: MemoryPlan<Call>, lastingOnly = false): Borrowed<Call, Block> {
    const keyOf = this.#keysOf(once);
    // One buffer stands for all that hold the same, such as a weight's panels on each trip of an unrolled loop.
    const standIns = new Map(Array.from(constants, (buffer) => [keyOf(buffer), buffer]));
    const needed = new Set(standIns.values());
    const isNew = (buffer: Buffer) => !this.#entries.has(keyOf(buffer));
    const steps: Step<Call>[] = [];
    const written = new Set<Buffer>();
    for (const step of once.toReversed()) {
      const results = buffersWritten(step);
      // A step that runs anyway writes all its results anew, so their earlier writers have to run as well.
      if (!results.some((buffer) => written.has(buffer) || (needed.has(buffer) && isNew(buffer)))) continue;
      steps.push(step);
      for (const buffer of results) written.add(buffer);
      for (const buffer of buffersRead(step)) needed.add(buffer);
    }
    const blocks = new Map<Buffer, Block>();
    const own = new Set<Buffer>();
    const shared: string[] = [];
    const release = () => {
      for (const buffer of own) this.device.free(blocks.get(buffer) as Block);
      own.clear();
      for (const key of shared.splice(0)) this.#drop(key);
    };
    for (const buffer of new Set([...needed, ...written])) {
      const entry = written.has(buffer) ? undefined : this.#entries.get(keyOf(buffer));
      if (lastingOnly && !entry && !constants.has(buffer)) continue;
      try {
        blocks.set(buffer, entry?.block ?? this.device.allocate(buffer.bytes, buffer.data));
      } catch (error) {
        release();
        throw error;
      }
      if (!entry) own.add(buffer);
      else if (constants.has(buffer)) {
        entry.users++;
        shared.push(keyOf(buffer));
      }
    }
    for (const buffer of constants)
      if (!blocks.has(buffer)) blocks.set(buffer, blocks.get(standIns.get(keyOf(buffer)) as Buffer) as Block);
    const commit = () => {
      for (const buffer of own) {
        const [block, key] = [blocks.get(buffer) as Block, keyOf(buffer)];
        if (constants.has(buffer) && this.#entries.has(key)) continue;
        own.delete(buffer);
        if (constants.has(buffer)) {
          this.#entries.set(key, { block, users: 1 });
          shared.push(key);
        } else {
          this.device.free(block);
          blocks.delete(buffer);
        }
      }
    };
    return { blocks, steps: steps.reverse(), commit, release };
  }

  #drop(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry || --entry.users > 0) return;
    this.#entries.delete(key);
    this.device.free(entry.block);
  }
}
