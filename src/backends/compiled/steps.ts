/** A graph as a list of steps over buffers: what lowering makes, and what memory is planned for, on any device. */
import { byteLength, type DType } from '../../ir/dtype.js';
import type { Op } from '../../ir/graph.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import type { Access } from '../../kernels/language/index.js';
import type { View } from '../../kernels/schedule.js';
import { isDense, stridesIn } from '../../kernels/views.js';
import type { Variable } from '../../runtime/backend.js';

/** Memory, before it has a place. */
export class Buffer {
  /** The contents of a constant of the graph. */
  data: Tensor | undefined;
  /** Set if the buffer is a variable's memory. */
  variable: Variable | undefined;
  /** Whether its contents are known when planning: it is a constant, or is so far written only from such. */
  isConstant = true;

  constructor(readonly bytes: number) {}
}

export const bufferOf = (view: View): Buffer => view.buffer as Buffer;

export interface Touch {
  readonly view: View;
  readonly access: Access;
}

/** An op that has no kernel, to be evaluated on dense copies. */
export interface FallbackCall {
  readonly op: Op;
  readonly inputs: readonly (View | undefined)[];
  readonly outputs: readonly View[];
}

/** `Call` is the device's own description of a launch. */
export type Step<Call> = {
  readonly touches: readonly Touch[];
  /** The ops whose work it is part of. */
  readonly ops: readonly Op[];
  /** As in a schedule's `Work`. */
  readonly isPointwise?: boolean;
} & ({ readonly call: Call; readonly fallback?: undefined } | { readonly fallback: FallbackCall });

export const buffersRead = ({ touches }: Step<unknown>): Buffer[] =>
  touches.filter(({ access }) => access !== 'write').map(({ view }) => bufferOf(view));
export const buffersWritten = ({ touches }: Step<unknown>): Buffer[] =>
  touches.filter(({ access }) => access !== 'read').map(({ view }) => bufferOf(view));

/** Lists steps. A device's schedule extends it with its own way to launch. */
export abstract class Recorder<Call> {
  readonly steps: Step<Call>[] = [];
  /** The ops that are being lowered. */
  ops: readonly Op[] = [];
  readonly #copies = new Map<object, Map<string, View>>();

  /** Writes the elements of one view, broadcast, to another. */
  abstract copy(from: View, to: View): void;

  allocate(dtype: DType, dims: Dims, axisOrder?: readonly number[]): View {
    return {
      buffer: new Buffer(this.bytesFor(dtype, sizeOf(dims))),
      offset: 0,
      dims,
      strides: stridesIn(dims, axisOrder),
      dtype,
    };
  }

  constant(data: Tensor): View {
    const view = this.allocate(data.type, data.dims);
    bufferOf(view).data = data;
    return view;
  }

  /** A device that stores a type in another width says so here. */
  protected bytesFor(dtype: DType, count: number): number {
    return byteLength(dtype, count);
  }

  dense(view: View, axisOrder?: readonly number[]): View {
    const strides = stridesIn(view.dims, axisOrder);
    if (isDense(view, axisOrder)) return { ...view, strides };
    // The forward and the backward pass often ask for the same copy.
    const copies = this.#copies.get(view.buffer) ?? new Map<string, View>();
    const key = `${view.offset} ${view.dims} ${view.strides} ${strides}`;
    this.#copies.set(view.buffer, copies);
    if (!copies.has(key)) {
      const made = this.allocate(view.dtype, view.dims, axisOrder);
      this.copy(view, made);
      copies.set(key, made);
    }
    return { ...(copies.get(key) as View), dtype: view.dtype };
  }

  isConstant(view: View): boolean {
    return bufferOf(view).isConstant;
  }

  record(step: Step<Call>): void {
    this.steps.push(step);
    if (buffersRead(step).some(({ isConstant }) => !isConstant))
      for (const buffer of buffersWritten(step)) buffer.isConstant = false;
  }
}
