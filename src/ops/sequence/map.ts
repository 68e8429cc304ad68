import { REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type EvaluateContext, graphAttribute, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { Data } from '../../ir/tensor.js';
import type { ValueType } from '../../ir/value-type.js';
import { appendLoop } from '../control/loop.js';
import { expectInputs, retyped } from '../control/subgraph.js';
import { mostUnrolledTrips } from '../control/unroll.js';
import type { FileNode } from '../core/upgrade.js';
import { itemsIn, itemType, knownItems, sequenceType } from './items.js';

type MapInputs<T> = { readonly first: T; readonly others: readonly T[]; readonly all: readonly T[] };

const isSequence = ({ type }: Value): boolean => type.kind === 'sequence';
const typeInBody = (value: Value): ValueType => (isSequence(value) ? itemType(value) : value.type);

/** Runs a body on each item of some sequences. An input that is a tensor goes to the body as it is. */
export class SequenceMapOp extends Op<typeof SequenceMapOp.definition> {
  static readonly definition = define({
    type: 'SequenceMap',
    since: [17],
    inputs: ['first: any', '...others: any'],
    outputs: ['...sequences: any'],
    attributes: { body: graphAttribute(REQUIRED) },
    method: false,
  });

  static subgraphInputs({ inputs }: FileNode, declared: readonly ValueType[]): ValueType[] {
    return declared.map((type, at) => (inputs[at] ? typeInBody(inputs[at]) : type));
  }

  override setup({ first, others, all }: MapInputs<Value>): ValueType[] {
    const { body } = this.attrs;
    itemType(first);
    expectInputs(body, 1 + others.length);
    if (others.some((value) => !value)) fail('INVALID_GRAPH', 'none of its inputs may be left out.');
    const own = [first, ...others].map((value) => ({ type: typeInBody(value) }));
    return retyped(body, [...own, ...this.capturedBy(body, all)]).outputs.map(({ type }) => sequenceType(type));
  }

  override specialize(b: GraphBuilder, { first, others, all }: MapInputs<Value>): Value[] | undefined {
    const { body } = this.attrs;
    const own = [first, ...others];
    const length = knownItems(first)?.length ?? 0;
    const fits = (value: Value) => !isSequence(value) || knownItems(value)?.length === length;
    if (length === 0 || length > mostUnrolledTrips(b, body) || !own.every(fits)) return undefined;
    const rows = range(0, length).map((at) =>
      b.inline(body, [...own.map((value) => knownItems(value)?.[at] ?? value), ...this.capturedBy(body, all)]),
    );
    return body.outputs.map((_, output) => b.sequenceConstruct(rows.map((row) => row[output])));
  }

  override evaluate({ first, others, all }: MapInputs<Data>, context: EvaluateContext): Data[] {
    const { body } = this.attrs;
    const { length } = itemsIn(first);
    if (others.some((other) => Array.isArray(other) && other.length !== length)) {
      fail('SHAPE_MISMATCH', `each of its sequences must have ${length} items, as the first has.`);
    }
    const rows = range(0, length).map((at) => {
      const own = [first, ...others].map((data): Data => (Array.isArray(data) ? data[at] : data));
      return context.runGraph(body, [...own, ...this.capturedBy(body, all)]);
    });
    return body.outputs.map((_, output) => rows.map((row) => row[output]));
  }

  override expand(b: GraphBuilder, { first, others, all }: MapInputs<Value>): Value[] {
    const { body } = this.attrs;
    const carried = body.outputs.map(({ dtype }) => b.sequenceEmpty({ dtype }));
    const types = body.outputs.map(({ type }) => sequenceType(type));
    return appendLoop(b, { trips: b.sequenceLength(first), carried, types }, (inner, [trip, going, ...lists]) => {
      const own = [first, ...others].map((value) => (isSequence(value) ? inner.sequenceAt(value, trip) : value));
      const items = inner.inline(body, [...own, ...this.capturedBy(body, all)]);
      return [going, ...lists.map((list, at) => inner.sequenceInsert(list, items[at]))];
    });
  }
}

/** What `sequenceMap` does with the items at one position. */
export type MapBody = (b: GraphBuilder, items: readonly Value[]) => readonly Value[];

export function sequenceMap(this: GraphBuilder, inputs: readonly Value[], body: MapBody): Value[] {
  return [...this.append(new SequenceMapOp({ body: this.subgraph(inputs.map(typeInBody), body) }), inputs)];
}
