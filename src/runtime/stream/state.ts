/** A stream's state, in the backend's memory. */
import type { DType } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { type Dims, formatShape, sameShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { resized } from '../../ir/tensor-tools.js';
import type { Backend, State, Variable } from '../backend.js';

/** An axis that has become too short grows by this factor, an empty one to at least this length, so that the state seldom moves. */
const GROWTH = 2;
const LEAST_ROOM = 64;

/** One carried value of one stream. */
export interface Contents {
  dims: Dims;
  storage: Variable;
}

const then = <T, U>(value: T | Promise<T>, next: (value: T) => U): U | Promise<U> =>
  value instanceof Promise ? value.then(next) : next(value);

/** What a plan knows a carried value by. All streams of an executor share it, and so share the plan. */
export class StatePort implements State {
  /** Those of the stream whose turn it is. */
  contents!: Contents;

  constructor(
    private readonly backend: Backend,
    readonly name: string,
    readonly type: DType,
  ) {}

  get dims(): Dims {
    return this.contents.dims;
  }

  get storage(): Variable {
    return this.contents.storage;
  }

  read(): Tensor | Promise<Tensor> {
    const { dims, storage } = this.contents;
    return then(storage.read(), (whole) => (sameShape(dims, whole.dims) ? whole : resized(whole, dims)));
  }

  reserve(dims: Dims): void | Promise<void> {
    const { contents, backend } = this;
    const { storage } = contents;
    if (dims.length !== storage.dims.length) {
      const shapes = `${formatShape(contents.dims)} to ${formatShape(dims)}`;
      fail('SHAPE_MISMATCH', `The carried value ${quote(this.name)} must keep its rank, but goes from ${shapes}.`);
    }
    if (dims.every((size, axis) => size <= storage.dims[axis])) return;
    const grown = (had: number, needed: number) => Math.max(GROWTH * needed, had === 0 ? LEAST_ROOM : 0);
    const room = storage.dims.map((had, axis) => (dims[axis] > had ? grown(had, dims[axis]) : had));
    return then(storage.read(), (whole) => {
      contents.storage = backend.createVariable(resized(whole, room));
      backend.freeVariable(storage);
    });
  }

  resize(dims: Dims): void {
    this.contents.dims = dims;
  }
}
