/** What a trace is made of: steps, each with the memory that its buffers stand for. */

import type { DType } from '../../ir/dtype.js';
import type { Op } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import type { OpenView, Unpack } from '../../kernels/schedule.js';
import { numberIn, type Size } from '../../kernels/sizes/tape.js';
import { stridesIn } from '../../kernels/views.js';
import { contentKey } from '../../ops/keys.js';
import type { State, Variable } from '../../runtime/backend.js';
import { bufferOf, CONSTANT, type Step } from './steps.js';

/** Memory, before it has a place. */
export class Allocation {
  /** The contents of a constant of the graph. */
  data: Tensor | undefined = undefined;
  /** Set if it is a variable's memory. */
  variable: Variable | State | undefined = undefined;
  /** Set if it is computed right into other memory. */
  alias: Allocation | undefined = undefined;
  /** Set if it is a row that each trip of a loop picks anew. That memory holds its address. */
  addressIn: Allocation | undefined = undefined;
  /** Set if it holds every element of a constant, in another order. */
  packingOf: { readonly source: Allocation; readonly unpack: Unpack } | undefined = undefined;
  /** Set on a constant that follows from sizes alone, and so serves few traces. */
  isTable = false;
  /** For working memory: its position in the memory plan's list. */
  index = -1;

  constructor(
    readonly bytes: Size,
    readonly level: number,
    /** Equal for allocations that hold the same. Those of constants hold for all plans of a backend. */
    readonly key: string,
  ) {}

  /** The allocation whose memory this one is. */
  get owner(): Allocation {
    return this.alias ? this.alias.owner : this;
  }

  /** Whether it gets its place anew for each run. */
  get isWorking(): boolean {
    return this.level !== CONSTANT && !this.variable;
  }

  /** A constant of one element, which a recipe may write into its launch. */
  get literal(): Tensor | undefined {
    return this.data?.size === 1 ? this.data : undefined;
  }
}

/** A view without its buffer. */
export interface Layout extends Omit<OpenView, 'buffer'> {
  readonly key: string;
}

export const layoutOf = ({ dtype, offset, dims, strides }: Omit<OpenView, 'buffer'>): Layout => ({
  dtype,
  offset,
  dims,
  strides,
  key: `${dtype} ${offset} ${dims} ${strides}`,
});

/** The first `dims` of dense row-major memory that has `room`. */
export const denseLayout = (dtype: DType, dims: readonly Size[], room: readonly Size[] = dims): Layout =>
  layoutOf({ dtype, offset: 0, dims, strides: stridesIn(room) });

/** A dense layout in the numbers of one run. */
export const layoutIn = (numbers: Float64Array, { dtype, offset, dims }: Omit<OpenView, 'buffer'>) => ({
  dtype,
  offset: numberIn(numbers, offset),
  dims: dims.map((size) => numberIn(numbers, size)),
});

/** Where a value lies. Its level may be above its allocation's, as for a slice of a weight whose length is a run's. */
export interface Region {
  readonly allocation: Allocation;
  readonly layout: Layout;
  readonly level: number;
}

/** All that a recipe can tell of an operand. */
export function regionKey({ allocation: { literal, data }, layout, level }: Region): string {
  return `|${level}${layout.key}${literal ? contentKey(literal) : (data?.type ?? '')}`;
}

export interface Action<Call> {
  readonly step: Step<Call>;
  /** By the index of the step's buffers. */
  readonly allocations: readonly Allocation[];
  /** The ops whose work it is part of. */
  readonly ops: readonly Op[];
}

/** Its body runs for as long as the bool at the start of `going` is set. */
export interface Loop<Call> {
  readonly body: readonly Statement<Call>[];
  readonly going: Allocation;
  /** What it fills row by row. */
  readonly stacks: readonly Allocation[];
  /** Set if the sizes alone decide it. */
  readonly trips: Size | undefined;
}

export type Statement<Call> = Action<Call> | Loop<Call>;

export const allocationOf = ({ allocations }: Action<unknown>, view: OpenView): Allocation =>
  allocations[bufferOf(view).index].owner;

/** A row has no memory of its own: the step that locates it keeps its stack for the whole loop. */
export const touchedBy = (action: Action<unknown>): Allocation[] =>
  action.step.touches.map(({ view }) => {
    const allocation = allocationOf(action, view);
    return allocation.addressIn ?? allocation;
  });

export const writtenBy = (action: Action<unknown>): Allocation[] =>
  action.step.touches.flatMap(({ view, access }) => (access === 'read' ? [] : allocationOf(action, view)));

export function actionsIn<Call>(statements: readonly Statement<Call>[]): Action<Call>[] {
  return statements.flatMap((statement) => ('body' in statement ? actionsIn(statement.body) : statement));
}
