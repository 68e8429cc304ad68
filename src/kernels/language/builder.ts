/**
 * The statements of the kernel language. Its expressions are `Scalar`s: one is a vector if any variable in it is, and
 * scalars that meet a vector are splatted. A load happens where it is written. Arithmetic happens at the first
 * statement that uses it, and so sees the values that locals have there: `let` pins it down.
 */
import type { DType } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import type { Lowering } from './lower.js';
import { type Index, Pointer, type Span } from './pointer.js';
import type { Operation, Register } from './program.js';
import type { Target } from './target.js';

export interface Local<T = Scalar> {
  readonly value: T;
  set(value: T | (T extends Scalar ? number : never)): void;
}

export class KernelBuilder {
  readonly target: Target;
  /** The work items of this call. They must not depend on each other, nor their results on how they are split. */
  readonly begin: Scalar;
  readonly end: Scalar;
  /** Below the device's thread count, and different for calls that overlap. It picks scratch memory. */
  readonly thread: Scalar;
  readonly #code: Lowering;

  constructor(code: Lowering) {
    this.#code = code;
    this.target = code.target;
    [this.begin, this.end, this.thread] = (['begin', 'end', 'thread'] as const).map((which) =>
      code.variable(code.define(code.target.index, false, { kind: 'range', which })),
    );
  }

  /** A number, or an integer of any type, as an index. */
  index(value: Index): Scalar {
    return value instanceof Scalar ? value.cast(this.target.index) : Scalar.constant(value, this.target.index);
  }

  /** Computes a value here and now. */
  let(value: Scalar): Scalar;
  let(value: Pointer): Pointer;
  let(value: Scalar | Pointer): Scalar | Pointer {
    if (value instanceof Pointer) return value.withAddress(this.let(value.address));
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
        code.emit({ kind: 'assign', local, source: local.vector ? code.splat(source) : source });
      },
    };
  }

  /** A mutable pointer. */
  cursor(initial: Pointer): Local<Pointer> {
    const address = this.local(initial.address);
    return { value: initial.withAddress(address.value), set: (pointer) => address.set(pointer.address) };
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
    const [limit, stride] = [this.let(this.index(to)), this.let(this.index(step))];
    const counter = this.local(this.index(from));
    this.while(counter.value.less(limit), () => {
      body(this.let(counter.value));
      counter.set(counter.value.add(stride));
    });
  }

  /** Covers a range with vectors, or with scalars if `lanes` is 1. The last span may be partly empty. */
  forSpans(from: Index, to: Index, lanes: number, body: (index: Scalar, span: Span) => void): void {
    const limit = this.let(this.index(to));
    this.for(from, limit, (index) => body(index, { lanes, count: limit.sub(index) }), lanes);
  }

  /** Stops the launch, and the program after it, with a failure. For an index out of range. */
  failIf(condition: Scalar): void {
    this.if(condition, () => this.#code.emit({ kind: 'fail' }));
  }

  /** 0, 1, 2 and so on across the lanes, as int32. */
  laneNumbers(lanes: number): Scalar {
    return this.pack(Array.from({ length: lanes }, (_, lane) => Scalar.constant(lane, 'int32')));
  }

  /** `value` in the lanes that the span counts, and `fill` in the others: what a reduction needs at a tail. */
  masked(value: Scalar, span: Span, fill: Scalar | number): Scalar {
    if (span.lanes === 1 || !span.count) return value;
    return this.laneNumbers(span.lanes).less(span.count.min(span.lanes).cast('int32')).select(value, fill);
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

  /** Lane `i` of the result is lane `pick(i)` of the two vectors laid end to end. */
  shuffle(a: Scalar, b: Scalar, pick: (lane: number) => number): Scalar {
    const code = this.#code;
    const [first, second] = [a, b].map((value) => code.splat(code.lower(value)));
    const lanes = Array.from({ length: this.target.lanes }, (_, lane) => pick(lane));
    return code.variable(code.define(first.type, true, { kind: 'shuffle', first, second, lanes }), a.type);
  }

  /** Folds the lanes into one scalar, in a fixed order. A scalar stays as it is. */
  reduce(value: Scalar, combine: (a: Scalar, b: Scalar) => Scalar): Scalar {
    let folded = this.let(value);
    if (!this.#code.lower(folded).vector) return folded;
    for (let distance = this.target.lanes / 2; distance >= 1; distance /= 2) {
      const partners = this.shuffle(folded, folded, (lane) => lane ^ distance);
      folded = combine(folded, partners);
    }
    return this.lane(folded, 0);
  }

  sum(value: Scalar): Scalar {
    return this.reduce(value, (a, b) => a.add(b));
  }

  max(value: Scalar): Scalar {
    return this.reduce(value, (a, b) => a.max(b));
  }

  min(value: Scalar): Scalar {
    return this.reduce(value, (a, b) => a.min(b));
  }

  /** Adds to each lane of `sums` the products of the two signed halves that `a` and `b` have in that lane. */
  dotPairs(a: Scalar, b: Scalar, sums: Scalar): Scalar {
    return sums.add(this.#onLanes('dotPairs', [a, b]));
  }

  /** The same for four bytes. Those of `b` are signed, and those of `a` are of the target's `byteDot`. */
  dotBytes(a: Scalar, b: Scalar, sums: Scalar): Scalar {
    return this.#onLanes('dotBytes', [a, b, sums]);
  }

  /** Transposes as many vectors as there are lanes. A single scalar stays as it is. */
  transpose(rows: readonly Scalar[]): Scalar[] {
    const lanes = rows.length;
    if (lanes === 1) return [...rows];
    // Shuffles within 128 bits are the cheap ones: two rounds of them transpose every 4 by 4 block.
    const interleave = (vectors: readonly Scalar[]) =>
      vectors.map((_, row) => {
        const upper = (row & ~3) + ((row & 3) >> 1);
        const pick = (lane: number) => (lane & 1) * lanes + (lane & ~3) + (row & 1) * 2 + ((lane & 3) >> 1);
        return this.shuffle(vectors[upper], vectors[upper + 2], pick);
      });
    let result = interleave(interleave(rows));
    for (let size = 4; size < lanes; size *= 2) {
      result = result.map((_, row, vectors) => {
        const pick = (lane: number) => (lane & size ? lanes : 0) + (lane & ~size) + (row & size);
        return this.shuffle(vectors[row & ~size], vectors[row | size], pick);
      });
    }
    return result;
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

  #onLanes(operation: Operation, operands: readonly Scalar[]): Scalar {
    const code = this.#code;
    const vectors = operands.map((operand) => code.splat(code.lower(operand)));
    return code.variable(code.operate(operation, 'int32', true, vectors));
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
