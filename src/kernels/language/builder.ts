/** What the CPU's language adds to the shared statements: work items, pointers, and work across the lanes of a vector. */
import { Scalar } from '../../ir/scalar.js';
import type { Lowering } from './lower.js';
import { type Index, Pointer, type Span } from './pointer.js';
import type { CpuEffect, CpuSource, LoopProgram, Operation, Register } from './program.js';
import { type Local, StatementBuilder } from './statements.js';
import type { Target } from './target.js';

export interface Subroutine {
  readonly key: string;
  build(target: Target, link?: Link): LoopProgram;
}

/** A device's way to call a subroutine: it adds that call to the program. */
export type Link = (code: Lowering, subroutine: Subroutine, args: readonly Register[]) => void;

export class KernelBuilder extends StatementBuilder<CpuSource, CpuEffect> {
  readonly target: Target;
  /** The work items of this call. They must not depend on each other, nor their results on how they are split. */
  readonly begin: Scalar;
  readonly end: Scalar;
  /** Below the device's thread count, and different for calls that overlap. It picks scratch memory. */
  readonly thread: Scalar;
  readonly #code: Lowering;
  readonly #link: Link | undefined;

  constructor(code: Lowering, target: Target, link?: Link) {
    super(code);
    this.#code = code;
    this.#link = link;
    this.target = target;
    [this.begin, this.end, this.thread] = (['begin', 'end', 'thread'] as const).map((which) =>
      code.variable(code.define(code.target.index, false, { kind: 'range', which })),
    );
  }

  override let(value: Scalar): Scalar;
  override let(value: Pointer): Pointer;
  override let(value: Scalar | Pointer): Scalar | Pointer {
    return value instanceof Pointer ? value.withAddress(super.let(value.address)) : super.let(value);
  }

  /** For `defineSubroutine`. */
  callOrInline(subroutine: Subroutine, args: readonly (Scalar | Pointer)[], inline: () => void): void {
    const code = this.#code;
    const lower = (arg: Scalar | Pointer) => code.lower(arg instanceof Pointer ? arg.address : arg);
    if (this.#link) this.#link(code, subroutine, args.map(lower));
    else inline();
  }

  /** A mutable pointer. */
  cursor(initial: Pointer): Local<Pointer> {
    const address = this.local(initial.address);
    return { value: initial.withAddress(address.value), set: (pointer) => address.set(pointer.address) };
  }

  /** Covers a range with vectors, or with scalars if `lanes` is 1. The last span may be partly empty. */
  forSpans(from: Index, to: Index, lanes: number, body: (index: Scalar, span: Span) => void): void {
    const limit = this.let(this.index(to));
    this.for(from, limit, (index) => body(index, { lanes, count: limit.sub(index) }), lanes);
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

  /** Lane `i` of the result is lane `pick(i)` of the two vectors laid end to end. */
  shuffle(a: Scalar, b: Scalar, pick: (lane: number) => number): Scalar {
    const code = this.#code;
    const first = code.splat(code.lower(a));
    const second = code.splat(code.lower(b));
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

  #onLanes(operation: Operation, operands: readonly Scalar[]): Scalar {
    const code = this.#code;
    const vectors = operands.map((operand) => code.splat(code.lower(operand)));
    return code.variable(code.operate(operation, 'int32', true, vectors));
  }
}
