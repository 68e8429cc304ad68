/** The rows that a loop reads and writes, one at each trip. */
import type { DType } from '../ir/dtype.js';
import { repeat } from '../ir/shape.js';
import { checked, slicesCost } from './gather.js';
import { defineKernel, hasVectors, reads, updates, writes } from './language/index.js';
import type { OpenView, Schedule } from './schedule.js';
import { productOf } from './sizes/arithmetic.js';
import { asBits } from './views.js';

const storeRowKernel = (type: DType) =>
  defineKernel(
    'storeRow',
    type,
    { row: reads(type), position: reads('int64'), stack: writes(type), stride: 'index' },
    (k, { row, position, stack, stride }) => {
      const to = k.let(stack.at(k.index(position.load()).mul(stride)));
      k.forSpans(k.begin, k.end, hasVectors(type) ? k.target.lanes : 1, (i, span) =>
        to.store(i, row.load(i, span), span),
      );
    },
  );

/** Writes one row of a stack whose rows are dense. The position is not checked: a loop's own counter is in range. */
export function storeRow(s: Schedule, row: OpenView, stack: OpenView, position: OpenView): void {
  const count = productOf(row.dims);
  const args = { row: asBits(s.dense(row)), position, stack: asBits(stack), stride: stack.strides[0] };
  s.launch(storeRowKernel(asBits(row).dtype), args, { count, cost: slicesCost(1, 1, count) });
}

function locateRowKernel(type: DType, indexType: DType, access: 'read' | 'write') {
  const signature = {
    stack: access === 'read' ? reads(type) : writes(type),
    index: reads(indexType),
    address: writes('int64'),
    length: 'index',
    stride: 'index',
  } as const;
  return defineKernel('locateRow', `${type} ${indexType} ${access}`, signature, (k, given) => {
    const row = given.stack.at(checked(k, given.index.load(), given.length).mul(given.stride));
    given.address.store(0, row.address.cast('int64'));
  });
}

/** Gives a scalar with the address of the slice at an index. */
export function locateRow(
  s: Schedule,
  stack: OpenView,
  axis: number,
  index: OpenView,
  access: 'read' | 'write',
): OpenView {
  const address = s.allocate('int64', []);
  const args = { stack: asBits(stack), index, address, length: stack.dims[axis], stride: stack.strides[axis] };
  s.launch(locateRowKernel(args.stack.dtype, index.dtype, access), args, { count: 1, cost: 1 });
  return address;
}

const POINTER = { slot: 'index', address: reads('int64'), offset: 'index', elementBytes: 'index' } as const;

/** Writes pointers into rows that have been located, among the arguments of another launch. */
export const pointAtRowsKernel = (count: number) =>
  defineKernel('pointAtRows', `${count}`, { args: updates('int64'), pointers: repeat(POINTER, count) }, (_k, given) => {
    for (const { slot, address, offset, elementBytes } of given.pointers)
      given.args.store(slot, address.load().add(offset.mul(elementBytes).cast('int64')));
  });
