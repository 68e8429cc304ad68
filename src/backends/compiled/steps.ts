/** What kernel recipes ask for, as a list of steps over buffers, on any device. */

import type { DType } from '../../ir/dtype.js';
import type { Op } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import type { Access } from '../../kernels/language/index.js';
import type { OpenView, Unpack, View } from '../../kernels/schedule.js';
import { bytesIn, productOf } from '../../kernels/sizes/arithmetic.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { isDense, stridesIn } from '../../kernels/views.js';

/**
 * A level says how often something is computed. Each loop around it that changes it adds one to `EVERY_RUN`. A step
 * runs at the highest level of the memory that it touches, which lifts packing out of runs and out of loops alike.
 */
export const CONSTANT = 0;
/** Tables that follow from a run's sizes. They come first in each run, and all tasks share them. */
export const FROM_SIZES = 1;
export const EVERY_RUN = 2;

/** Memory, as the steps of one task know it. */
export class Buffer {
  /** The contents of a constant. */
  data: Tensor | undefined;
  /** The type of a constant that is given and not computed. Recipes see the contents of small ones only. */
  storedType: DType | undefined;
  level = CONSTANT;
  /** Set on a dense copy of another buffer. `layout` tells it from other copies of that one. */
  copyOf: { readonly source: Buffer; readonly layout: string } | undefined;
  /** Set if it holds the first bytes of another buffer, in another order. */
  packingOf: { readonly source: Buffer; readonly bytes: Size; readonly unpack: Unpack } | undefined;

  constructor(
    /** Its position among the buffers of its recorder. */
    readonly index: number,
    readonly bytes: Size,
  ) {}
}

export const bufferOf = (view: OpenView): Buffer => view.buffer as Buffer;

export interface Touch {
  readonly view: OpenView;
  readonly access: Access;
}

/** An op that has no kernel, to be evaluated on dense copies. */
export interface FallbackCall {
  /** Its shapes may have symbols. */
  readonly op: Op;
  readonly inputs: readonly (OpenView | undefined)[];
  readonly outputs: readonly OpenView[];
}

/** `Call` is the device's own description of a launch. */
export type Step<Call> = {
  readonly touches: readonly Touch[];
  /** As in a schedule's `Work`. */
  readonly isPointwise?: boolean;
  /** Set if its arguments have unknowns among them. */
  readonly isOpen?: boolean;
} & ({ readonly call: Call; readonly fallback?: undefined } | { readonly fallback: FallbackCall });

export const buffersRead = ({ touches }: Step<unknown>): Buffer[] =>
  touches.filter(({ access }) => access !== 'write').map(({ view }) => bufferOf(view));
export const buffersWritten = ({ touches }: Step<unknown>): Buffer[] =>
  touches.filter(({ access }) => access !== 'read').map(({ view }) => bufferOf(view));

/** Lists steps. A device's schedule extends it with its own way to launch. */
export abstract class Recorder<Call> {
  readonly steps: Step<Call>[] = [];
  readonly buffers: Buffer[] = [];
  /** The level of the run, or of the loop, that the steps are part of. */
  level = EVERY_RUN;
  readonly #copies = new Map<string, OpenView>();

  /** Writes the elements of one view, broadcast, to another. */
  abstract copy(from: OpenView, to: OpenView): void;

  /** All of a call but the buffers that it touches. */
  abstract callKey(call: Call): string;

  /** Writes a row of a stack. `position` is an int64 scalar, which the plan keeps in range. */
  abstract storeRow(row: OpenView, stack: OpenView, position: OpenView): void;

  /** Checks an index, and gives a scalar with the address of that slice. `access` is what other steps do to the slice. */
  locateRow?(stack: OpenView, axis: number, index: OpenView, access: 'read' | 'write'): OpenView;

  addBuffer(bytes: Size): Buffer {
    const buffer = new Buffer(this.buffers.length, bytes);
    this.buffers.push(buffer);
    return buffer;
  }

  allocate<U extends Size = number>(dtype: DType, dims: readonly Size<U>[], axisOrder?: readonly number[]): View<U> {
    const buffer = this.addBuffer(this.bytesFor(dtype, productOf(dims)));
    return { buffer, offset: 0, dims, strides: stridesIn(dims, axisOrder), dtype };
  }

  constant(data: Tensor): View {
    const view = this.allocate(data.type, data.dims);
    Object.assign(bufferOf(view), { data, storedType: data.type });
    return view;
  }

  /** A device that stores a type in another width says so here. */
  bytesFor(dtype: DType, count: Size): Size {
    return bytesIn(dtype, count);
  }

  dense<U extends Size = number>(view: View<U>, axisOrder?: readonly number[]): View<U> {
    const strides = stridesIn(view.dims, axisOrder);
    if (isDense(view, axisOrder)) return { ...view, strides };
    const source = bufferOf(view);
    const layout = `${view.offset} ${view.dims} ${view.strides} ${strides}`;
    let copy = this.#copies.get(`${source.index} ${layout}`);
    if (!copy) {
      copy = this.allocate(view.dtype, view.dims, axisOrder);
      this.copy(view, copy);
      bufferOf(copy).copyOf = { source, layout };
      this.#copies.set(`${source.index} ${layout}`, copy);
    }
    return { ...(copy as View<U>), dtype: view.dtype };
  }

  isConstant(view: OpenView): boolean {
    return bufferOf(view).level < this.level;
  }

  notePacking(source: OpenView, packed: OpenView, unpack: Unpack): void {
    const count = productOf(source.dims);
    bufferOf(packed).packingOf = { source: bufferOf(source), bytes: this.bytesFor(source.dtype, count), unpack };
  }

  record(step: Step<Call>): void {
    this.steps.push(step);
    raiseResults(step);
  }
}

export function levelOf({ touches, isOpen }: Step<unknown>): number {
  let level = isOpen ? FROM_SIZES : CONSTANT;
  for (const { view } of touches) level = Math.max(level, bufferOf(view).level);
  return level;
}

/** Gives what a step writes the step's level. Says whether that changed any. */
export function raiseResults(step: Step<unknown>): boolean {
  const level = levelOf(step);
  const lower = buffersWritten(step).filter((buffer) => buffer.level < level);
  for (const buffer of lower) buffer.level = level;
  return lower.length > 0;
}
