/** Ops that make a sequence, or read or change one of its items. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { range } from '../../ir/shape.js';
import { type Data, type Tensor, tensor } from '../../ir/tensor.js';
import { eitherType, tensorType, type ValueType } from '../../ir/value-type.js';
import { onlyElement } from '../control/if.js';
import { joinTypes } from '../control/subgraph.js';
import { zerosLikeData } from '../core/data-arithmetic.js';
import { FirstInputGradOp, forwardIn, type GradInputs, GradOp, gradOut, optional } from '../core/grad-op.js';
import { castTo, int64s, knownNumber, zerosLike } from '../core/shape-tools.js';

export const sequenceType = (element: ValueType): ValueType => ({ kind: 'sequence', element });

export function itemType(sequence: Value): ValueType {
  const { type } = sequence;
  if (type.kind === 'sequence') return type.element;
  return type.kind === 'unknown' ? type : fail('TYPE_MISMATCH', `${sequence} must be a sequence.`);
}

export const itemsIn = (data: Data): readonly Tensor[] =>
  Array.isArray(data) ? data : fail('TYPE_MISMATCH', 'its input must be a sequence.');

/** The items of a sequence that the graph itself put together. A plan uses them directly, and drops the sequence. */
export function knownItems(sequence: Value): readonly Value[] | undefined {
  const { producer } = sequence;
  if (isOp(producer, 'SequenceEmpty')) return [];
  return isOp(producer, 'SequenceConstruct') ? (producer.inputs as Value[]) : undefined;
}

/** `room` is 1 where the position after the last item counts too. That, or the last item, is the default. */
function resolve(position: number | undefined, length: number, room = 0): number {
  const at = position ?? length - 1 + room;
  if (at < -length || at >= length + room) {
    fail('INDEX_OUT_OF_RANGE', `position ${at} is out of range for a sequence of ${length}.`);
  }
  return at < 0 ? at + length : at;
}

/** The items and the position in them, where a plan knows both. */
function knownPlace(sequence: Value, position: Value | undefined, room = 0): [readonly Value[], number] | undefined {
  const items = knownItems(sequence);
  return items && (!position || position.known) && [items, resolve(knownNumber(position), items.length, room)];
}

/** A position counted from the start of a sequence of `length`, so that it means the same in a longer one. */
function fromStart(b: GraphBuilder, position: Value, length: Value): Value {
  const at = castTo(b, position, 'int64');
  return (knownNumber(position) ?? -1) >= 0 ? at : b.where(b.less(at, 0), b.add(at, length), at);
}

export class SequenceEmptyOp extends Op<typeof SequenceEmptyOp.definition> {
  static readonly definition = define({
    type: 'SequenceEmpty',
    since: [11],
    inputs: [],
    outputs: ['sequence: any'],
    attributes: { dtype: attribute.dtype('float32') },
    noGradient: true,
  });

  override setup(): ValueType[] {
    return [{ kind: 'sequence', element: tensorType(this.attrs.dtype), empty: true }];
  }

  override evaluate(): Data[] {
    return [[]];
  }
}

export class SequenceConstructOp extends Op<typeof SequenceConstructOp.definition> {
  static readonly definition = define({
    type: 'SequenceConstruct',
    since: [11],
    inputs: ['...items: T'],
    outputs: ['sequence: any'],
    types: { T: ANY },
  });

  override setup({ items }: Inputs<SequenceConstructOp>): ValueType[] {
    return [sequenceType(items.map(({ type }) => type).reduce(eitherType))];
  }

  override evaluate({ items }: Tensors<SequenceConstructOp>): Data[] {
    return [items];
  }

  override getGradOps(): GradOp[] {
    return [new SequenceConstructGradOp(this)];
  }
}

class SequenceConstructGradOp extends GradOp {
  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override gradOutToNonGradIn(): number[] {
    return range(0, this.forward.inputs.length);
  }

  override expand(b: GraphBuilder, { dy }: GradInputs<SequenceConstructGradOp>): Value[] {
    return this.gradOutToNonGradIn().map((at) => b.sequenceAt(dy, at));
  }
}

export class SequenceLengthOp extends Op<typeof SequenceLengthOp.definition> {
  static readonly definition = define({
    type: 'SequenceLength',
    since: [11],
    inputs: ['sequence: any'],
    outputs: ['length: int64'],
    noGradient: true,
  });

  override setup({ sequence }: Inputs<SequenceLengthOp>): ValueType[] {
    itemType(sequence);
    return [tensorType('int64', [])];
  }

  override specialize(b: GraphBuilder, { sequence }: Inputs<SequenceLengthOp>): Value[] | undefined {
    const items = knownItems(sequence);
    return items && [int64s(b, items.length)];
  }

  override evaluate({ sequence }: Tensors<SequenceLengthOp>): Data[] {
    return [tensor(itemsIn(sequence).length, 'int64')];
  }
}

export class SequenceAtOp extends Op<typeof SequenceAtOp.definition> {
  static readonly definition = define({
    type: 'SequenceAt',
    since: [11],
    inputs: ['sequence: any', 'position: I'],
    outputs: ['item: any'],
    types: { I: INDEX },
  });

  override setup({ sequence }: Inputs<SequenceAtOp>): ValueType[] {
    return [itemType(sequence)];
  }

  override specialize(_b: GraphBuilder, { sequence, position }: Inputs<SequenceAtOp>): Value[] | undefined {
    const place = knownPlace(sequence, position);
    return place && [place[0][place[1]]];
  }

  override evaluate({ sequence, position }: Tensors<SequenceAtOp>): Data[] {
    const items = itemsIn(sequence);
    return [items[resolve(onlyElement(position), items.length)]];
  }

  override getGradOps(): GradOp[] {
    return [new SequenceAtGradOp(this)];
  }
}

class SequenceAtGradOp extends FirstInputGradOp {
  override gradInputInfo() {
    return { dy: gradOut(0), sequence: forwardIn(0), position: forwardIn(1) };
  }

  override expand(b: GraphBuilder, { dy, sequence, position }: GradInputs<SequenceAtGradOp>): Value[] {
    const at = fromStart(b, position, b.sequenceLength(sequence));
    return [b.sequenceInsert(b.sequenceErase(zerosLikeData(b, sequence), at), dy, at)];
  }
}

export class SequenceInsertOp extends Op<typeof SequenceInsertOp.definition> {
  static readonly definition = define({
    type: 'SequenceInsert',
    since: [11],
    inputs: ['sequence: any', 'item: T', 'position?: I'],
    outputs: ['longer: any'],
    types: { T: ANY, I: INDEX },
  });

  override setup({ sequence, item }: Inputs<SequenceInsertOp>): ValueType[] {
    joinTypes(itemType(sequence), item.type);
    return [joinTypes(sequence.type, sequenceType(item.type))];
  }

  override specialize(b: GraphBuilder, { sequence, item, position }: Inputs<SequenceInsertOp>): Value[] | undefined {
    const place = knownPlace(sequence, position, 1);
    return place && [b.sequenceConstruct(place[0].toSpliced(place[1], 0, item))];
  }

  override evaluate({ sequence, item, position }: Tensors<SequenceInsertOp>): Data[] {
    const items = itemsIn(sequence);
    return [items.toSpliced(resolve(position && onlyElement(position), items.length, 1), 0, item)];
  }

  override getGradOps(): GradOp[] {
    return [new SequenceInsertGradOp(this)];
  }
}

class SequenceInsertGradOp extends GradOp {
  override gradInputInfo() {
    return { dy: gradOut(0), position: optional(forwardIn(2)) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0, 1];
  }

  override expand(b: GraphBuilder, { dy, position }: GradInputs<SequenceInsertGradOp>): Value[] {
    const at = position ? fromStart(b, position, b.sub(b.sequenceLength(dy), 1)) : -1;
    return [b.sequenceErase(dy, at), b.sequenceAt(dy, at)];
  }
}

export class SequenceEraseOp extends Op<typeof SequenceEraseOp.definition> {
  static readonly definition = define({
    type: 'SequenceErase',
    since: [11],
    inputs: ['sequence: any', 'position?: I'],
    outputs: ['shorter: any'],
    types: { I: INDEX },
  });

  override setup({ sequence }: Inputs<SequenceEraseOp>): ValueType[] {
    return [sequenceType(itemType(sequence))];
  }

  override specialize(b: GraphBuilder, { sequence, position }: Inputs<SequenceEraseOp>): Value[] | undefined {
    const place = knownPlace(sequence, position);
    if (!place) return undefined;
    const [items, at] = place;
    return [
      items.length > 1 ? b.sequenceConstruct(items.toSpliced(at, 1)) : b.sequenceEmpty({ dtype: items[0].dtype }),
    ];
  }

  override evaluate({ sequence, position }: Tensors<SequenceEraseOp>): Data[] {
    const items = itemsIn(sequence);
    return [items.toSpliced(resolve(position && onlyElement(position), items.length), 1)];
  }

  override getGradOps(): GradOp[] {
    return [new SequenceEraseGradOp(this)];
  }
}

class SequenceEraseGradOp extends FirstInputGradOp {
  override gradInputInfo() {
    return { dy: gradOut(0), sequence: forwardIn(0), position: optional(forwardIn(1)) };
  }

  override expand(b: GraphBuilder, { dy, sequence, position }: GradInputs<SequenceEraseGradOp>): Value[] {
    const at = position && fromStart(b, position, b.sequenceLength(sequence));
    return [b.sequenceInsert(dy, zerosLike(b, b.sequenceAt(sequence, at ?? -1)), at)];
  }
}

export const ITEM_OPS = [
  SequenceEmptyOp,
  SequenceConstructOp,
  SequenceLengthOp,
  SequenceAtOp,
  SequenceInsertOp,
  SequenceEraseOp,
] as const;
