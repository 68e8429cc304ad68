/**
 * The statements that the languages of the CPU and the GPU share. Their expressions are `Scalar`s: one is a vector if any variable in it is, and
 * scalars that meet a vector are splatted. A load happens where it is written. Arithmetic happens at the first
 * statement that uses it, and so sees the values that locals have there: `let` pins it down.
 */
import type { DType } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import type { Lowering } from './lower.js';
import type { Index } from './pointer.js';
import type { Register } from './program.js';

export interface Local<T = Scalar> {
  readonly value: T;
  set(value: T | (T extends Scalar ? number : never)): void;
}

export class StatementBuilder<Sources, Effects> {
  readonly #code: Lowering<Sources, Effects>;

  constructor(code: Lowering<Sources, Effects>) {
    this.#code = code;
  }

  /** A number, or an integer of any type, as an index. */
  index(value: Index): Scalar {
    return value instanceof Scalar
      ? value.cast(this.#code.target.index)
      : Scalar.constant(value, this.#code.target.index);
  }

  /** Computes a value here and now. */
  let(value: Scalar): Scalar {
    return this.#code.variable(this.#copy(this.#code.lower(value)), value.type);
  }

  /** A mutable variable. It is a vector if its first value is, or if `lanes` is above 1. */
  local(initial: Scalar, lanes = 1): Local {
    const code = this.#code;
    const first = code.lower(initial);
    const local = this.#copy(lanes > 1 ? code.splat(first) : first);
    return {
      value: code.variable(local, initial.type, true),
      set(value) {
        const source = code.lower(initial.like(value));
        if (source.type !== local.type || (source.vector && !local.vector)) {
          throw new Error(`A kernel assigns a value of another type or width to a ${local.type} local.`);
        }
        code.assign(local, local.vector ? code.splat(source) : source);
      },
    };
  }

  if(condition: Scalar, yes: () => void, no: () => void = () => {}): void {
    const code = this.#code;
    code.emit({ kind: 'if', condition: this.#condition(condition), yes: code.block(yes), no: code.block(no) });
  }

  /** The condition is an expression over locals, tested before each round. */
  while(condition: Scalar, body: () => void): void {
    this.if(condition, () => this.doWhile(body, condition));
  }

  /** The same, but the first round always runs. */
  doWhile(body: () => void, condition: Scalar): void {
    let again!: Register;
    const block = this.#code.block(() => {
      body();
      again = this.#condition(condition);
    });
    this.#code.emit({ kind: 'repeat', body: block, condition: again });
  }

  /** Counts up from `from` to below `to`. */
  for(from: Index, to: Index, body: (index: Scalar) => void, step: Index = 1): void {
    const limit = this.let(this.index(to));
    const stride = this.let(this.index(step));
    const counter = this.local(this.index(from));
    this.while(counter.value.less(limit), () => {
      body(this.let(counter.value));
      counter.set(counter.value.add(stride));
    });
  }

  /** Makes the run fail, for an index out of range. A CPU stops here. A GPU goes on, and must stay in bounds all the same. */
  failIf(condition: Scalar): void {
    this.if(condition, () => this.#code.emit({ kind: 'fail' }));
  }

  /** The vector of these scalars, one for each lane. A single scalar stays as it is. */
  pack(scalars: readonly Scalar[]): Scalar {
    if (scalars.length === 1) return scalars[0];
    const lanes = scalars.map((scalar) => this.#code.lower(scalar));
    return this.#code.variable(this.#code.operate('pack', lanes[0].type, true, lanes), scalars[0].type);
  }

  lane(vector: Scalar, lane: number): Scalar {
    return this.#code.variable(this.#code.lane(this.#code.lower(vector), lane), vector.type);
  }

  /** Splits a flat row-major position into one coordinate for each of `dims`. */
  unravel(position: Scalar, dims: readonly Index[]): Scalar[] {
    const coordinates: Scalar[] = [];
    let rest = position;
    for (const size of dims.slice(1).reverse()) {
      const quotient = this.let(rest.div(size));
      coordinates.unshift(this.let(rest.sub(quotient.mul(size))));
      rest = quotient;
    }
    return dims.length === 0 ? [] : [rest, ...coordinates];
  }

  /** The offset of an element: the sum of its coordinates times their strides. */
  offset(coordinates: readonly Scalar[], strides: readonly Index[]): Scalar {
    return coordinates.reduce((sum, coordinate, axis) => sum.add(coordinate.mul(strides[axis])), this.index(0));
  }

  zero(type: DType): Scalar {
    return Scalar.constant(0, type);
  }

  #copy(source: Register): Register {
    return this.#code.operate('copy', source.type, source.vector, [source]);
  }

  #condition(condition: Scalar): Register {
    const register = this.#code.lower(condition);
    if (register.vector || register.type !== 'bool') throw new Error('A kernel branches on what is no scalar bool.');
    return register;
  }
}
