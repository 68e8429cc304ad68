import { REQUIRED } from '../../ir/attributes.js';
import type { Repetition } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { type Graph, graphAttribute, Op, type Value } from '../../ir/graph.js';
import type { Dim } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';

/**
 * A loop in a plan, which the backend runs by itself. It takes the carried values and then the captures, and gives the
 * last carried values and then the stacks. Its body takes the same, and gives a row for each stack.
 */
export class RepeatOp extends Op<typeof RepeatOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'Repeat',
    since: [1],
    inputs: ['...values: any'],
    outputs: ['...results: any'],
    attributes: { body: graphAttribute(REQUIRED) },
  });

  readonly carriedCount: number;
  readonly limit: Dim | undefined;
  readonly isCounted: boolean;
  readonly reversed: readonly boolean[];

  constructor(body: Graph, { carried, limit, isCounted, reversed }: Repetition) {
    super({ body });
    this.carriedCount = carried.length;
    this.limit = limit;
    this.isCounted = isCounted;
    this.reversed = reversed;
  }

  get body(): Graph {
    return this.attrs.body;
  }

  override setup({ values }: { values: readonly Value[] }): ValueType[] {
    const rows = this.body.outputs.slice(this.carriedCount);
    return [
      ...values.slice(0, this.carriedCount).map(({ type }) => type),
      ...rows.map(({ dtype, shape }) => tensorType(dtype, [this.limit as Dim, ...shape])),
    ];
  }
}
