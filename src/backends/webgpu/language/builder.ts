/** What the GPU's language adds to the shared statements. A body runs once in each thread of each workgroup. */
import type { DType } from '../../../ir/dtype.js';
import { fail } from '../../../ir/errors.js';
import type { Scalar } from '../../../ir/scalar.js';
import type { Lowering } from '../../../kernels/language/lower.js';
import type { Index } from '../../../kernels/language/pointer.js';
import { registerType } from '../../../kernels/language/program.js';
import { StatementBuilder } from '../../../kernels/language/statements.js';
import { unguarded } from '../../../kernels/math/marks.js';
import { type GpuEffect, type GpuSource, type Memory, type OnChip, WORKGROUP_SIZE } from './program.js';

export type GpuLowering = Lowering<GpuSource, GpuEffect>;

export interface OnChipArray {
  load(index: Index): Scalar;
  store(index: Index, value: Scalar): void;
}

export class GroupBuilder extends StatementBuilder<GpuSource, GpuEffect> {
  /** The number of the workgroup. */
  readonly group: Scalar;
  /** The number of the thread within it. */
  readonly thread: Scalar;
  readonly arrays: OnChip[] = [];
  readonly sizes: number[] = [];
  mayFail = false;
  readonly #code: GpuLowering;

  constructor(code: GpuLowering) {
    super(code);
    this.#code = code;
    this.group = code.variable(code.define('int32', false, { kind: 'builtin', which: 'group' }));
    this.thread = code.variable(code.define('int32', false, { kind: 'builtin', which: 'thread' }));
  }

  /** A value that is no part of the code, so that one pipeline serves all shapes. */
  argument(words: readonly number[], type: DType): Scalar {
    const slot = this.sizes.length;
    this.sizes.push(...words);
    return this.#code.variable(this.#code.define(registerType(type), false, { kind: 'argument', slot }), type);
  }

  size(value: number): Scalar {
    if (value !== (value | 0)) fail('LIMIT_EXCEEDED', `A GPU counts in 32 bits, and cannot reach ${value}.`);
    return this.argument([value], 'int32');
  }

  /** Of a position that is not negative. Unsigned division is the cheaper one. */
  divide(position: Scalar, by: Index): { quotient: Scalar; remainder: Scalar } {
    const divisor = this.index(by);
    const quotient = this.let(unguarded(position.cast('uint32').div(divisor.cast('uint32'))).cast('int32'));
    return { quotient, remainder: position.sub(quotient.mul(divisor)) };
  }

  /** The workgroup's coordinates in a grid, whose first axis counts fastest. */
  positionIn(grid: readonly number[]): Scalar[] {
    let rest = this.group;
    return grid.map((size) => {
      const { quotient, remainder } = this.divide(rest, this.size(size));
      rest = quotient;
      return this.let(remainder);
    });
  }

  /** Gives one thread to each item. No barrier may be inside, as the last group has threads that stay out. */
  forItems(count: number, body: (item: Scalar) => void): void {
    const item = this.let(this.group.mul(WORKGROUP_SIZE).add(this.thread));
    this.if(item.less(this.size(count)), () => body(item));
  }

  array(space: OnChip['space'], type: DType, length: number, vector = false): OnChipArray {
    const memory = { space, type: registerType(type), vector, length };
    this.arrays.push(memory);
    return {
      load: (index) => this.loadFrom(memory, index, type),
      store: (index, value) => this.storeTo(memory, index, value),
    };
  }

  /** Waits until all threads of the workgroup are here, and have finished their stores to its arrays. */
  barrier(): void {
    this.#code.emit({ kind: 'barrier' });
  }

  override failIf(condition: Scalar): void {
    this.mayFail = true;
    super.failIf(condition);
  }

  protected loadFrom(memory: Memory, at: Index, type: DType): Scalar {
    const code = this.#code;
    const index = code.lower(this.index(at));
    const vector = memory.space !== 'buffer' && memory.vector;
    return code.variable(code.define(registerType(type), vector, { kind: 'load', memory, index }), type);
  }

  protected storeTo(memory: Memory, at: Index, value: Scalar): void {
    const code = this.#code;
    code.emit({ kind: 'store', memory, index: code.lower(this.index(at)), source: code.lower(value) });
  }
}
