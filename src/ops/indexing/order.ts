/** Ops that sort. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, NUMERIC } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { normalizeAxis, productOf, range, repeat } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { aroundAxis, elementsOf, fillSlots, reshaped, slotsOf, tensorOf, zeros } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  FirstInputGradOp,
  forwardInShape,
  forwardOut,
  type GradInputs,
  type GradOp,
  gradOut,
} from '../core/grad-op.js';
import { int64s, knownNumber, zerosOfShape } from '../core/shape-tools.js';
import { type FileNode, withoutAttributes } from '../core/upgrade.js';
import { takeAlong } from './gather.js';

type Comparable = number | bigint | string;

/** Rising order, in which NaN comes last, as in PyTorch and NumPy. */
const compare = (x: Comparable, y: Comparable): number =>
  x < y ? -1 : x > y ? 1 : Number(Number.isNaN(x)) - Number(Number.isNaN(y));

/** How many candidates past twice `count` may pile up before they are sorted, so that a small count sorts seldom. */
const SPARE_CANDIDATES = 32;

/** The first `count` of the positions up to `length`, in a total order. */
function firstInOrder(length: number, count: number, order: (i: number, j: number) => number): number[] {
  const candidates: number[] = [];
  let last: number | undefined;
  for (let i = 0; i < length; i++) {
    if (last !== undefined && order(i, last) > 0) continue;
    if (candidates.push(i) < 2 * count + SPARE_CANDIDATES) continue;
    candidates.sort(order).length = count;
    last = candidates.at(-1);
  }
  return candidates.sort(order).slice(0, count);
}

export class TopKOp extends Op<typeof TopKOp.definition> {
  static readonly definition = define({
    type: 'TopK',
    since: [1, 10, 11, 24],
    inputs: ['x: T', 'k: int64'],
    outputs: ['values: T', 'indices: int64'],
    types: { T: NUMERIC },
    attributes: { axis: attribute.int(-1), largest: attribute.flag(true), sorted: attribute.flag(true) },
    byValue: ['k'],
    sizeInputs: ['k'],
  });

  /** Opset 1 had `k` as an attribute. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode {
    const { k } = node.attributes;
    if (node.opset >= 10 || !Number.isInteger(k)) return node;
    return { ...withoutAttributes(node, 'k'), inputs: [node.inputs[0], int64s(b, [k as number])] };
  }

  override setup({ x, k }: Inputs<TopKOp>): ValueType[] {
    const axis = normalizeAxis(this.attrs.axis, x.rank);
    const count = knownNumber(k);
    const length = x.shape[axis];
    if (count !== undefined && typeof length === 'number' && count > length) {
      fail('SHAPE_MISMATCH', `it cannot take ${count} elements from an axis of ${length}.`);
    }
    const shape = x.shape.with(axis, count ?? null);
    return [tensorType(x.dtype, shape), tensorType('int64', shape)];
  }

  /** Of equal elements, the earlier comes first. */
  override evaluate({ x }: Tensors<TopKOp>): Tensor[] {
    const { dims } = this.outputs[0];
    const axis = normalizeAxis(this.attrs.axis, dims.length);
    const [outer, length, inner] = aroundAxis(x.dims, axis);
    const count = dims[axis];
    const values = elementsOf(x);
    const slots = slotsOf(x);
    const sign = this.attrs.largest ? -1 : 1;
    const indices = zeros('int64', dims);
    const picked = fillSlots(x.type, dims, (to) => {
      for (let line = 0; count > 0 && line < outer * inner; line++) {
        const startOf = (size: number) => Math.floor(line / inner) * size * inner + (line % inner);
        const from = startOf(length);
        const first = startOf(count);
        const order = (i: number, j: number) =>
          sign * compare(values[from + i * inner], values[from + j * inner]) || i - j;
        firstInOrder(length, count, order).forEach((index, place) => {
          to[first + place * inner] = slots[from + index * inner];
          indices.data[first + place * inner] = BigInt(index);
        });
      }
    });
    return [picked, indices];
  }

  override lowestOpset(): number {
    return this.outputs[0].dtype === 'bfloat16' ? 24 : 11;
  }

  override getGradOps(): GradOp[] {
    return [new TopKGradOp(this)];
  }
}

class TopKGradOp extends FirstInputGradOp<TopKOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), indices: forwardOut(1), shape: forwardInShape(0) };
  }

  override expand(b: GraphBuilder, { dy, indices, shape }: GradInputs<TopKGradOp>): Value[] {
    return [b.scatterElements(zerosOfShape(b, shape, dy.dtype), indices, dy, { axis: this.attrs.axis })];
  }
}

export class UniqueOp extends Op<typeof UniqueOp.definition> {
  static readonly definition = define({
    type: 'Unique',
    since: [11, 28],
    inputs: ['x: T'],
    outputs: ['y: T', 'indices?: int64', 'inverse?: int64', 'counts?: int64'],
    types: { T: [...COMPUTABLE, 'string'] },
    attributes: { axis: attribute.int(), sorted: attribute.flag(true) },
    noGradient: true,
  });

  override setup({ x }: Inputs<UniqueOp>): ValueType[] {
    const shape = this.attrs.axis === undefined ? [x.maybeShape ? productOf(x.shape) : null] : x.shape;
    const axis = normalizeAxis(this.attrs.axis ?? 0, shape.length);
    const lists = [null, shape[axis], null].map((length) => tensorType('int64', [length]));
    return [tensorType(x.dtype, shape.with(axis, null)), ...lists];
  }

  override evaluate({ x }: Tensors<UniqueOp>): Tensor[] {
    const data = this.attrs.axis === undefined ? reshaped(x, [x.size]) : x;
    const axis = normalizeAxis(this.attrs.axis ?? 0, data.dims.length);
    const [outer, length, inner] = aroundAxis(data.dims, axis);
    const values = elementsOf(data);
    const order = (i: number, j: number) => {
      for (let at = 0; at < outer * inner; at++) {
        const start = Math.floor(at / inner) * length * inner + (at % inner);
        const difference = compare(values[start + i * inner], values[start + j * inner]);
        if (difference !== 0) return difference;
      }
      return 0;
    };
    const groups: number[][] = [];
    for (const i of range(0, length).sort(order)) {
      const last = groups.at(-1);
      if (last && order(last[0], i) === 0) last.push(i);
      else groups.push([i]);
    }
    if (!this.attrs.sorted) groups.sort(([i], [j]) => i - j);
    const inverse = repeat(0, length);
    for (const [place, group] of groups.entries()) for (const i of group) inverse[i] = place;
    const firsts = groups.map(([first]) => first);
    const lists = [firsts, inverse, groups.map((group) => group.length)];
    return [takeAlong(data, axis, firsts), ...lists.map((list) => tensorOf('int64', list, [list.length]))];
  }
}
