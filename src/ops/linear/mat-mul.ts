import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder, PlanBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { DTYPES, FLOAT, INDEX, isFloat } from '../../ir/dtype.js';
import type { Slots } from '../../ir/elements.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { scalarFunction } from '../../ir/scalar-evaluate.js';
import { broadcastShapes, sizeOf, unifyDims, unifyShapes } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { broadcastStrides, elementsOf, forEachOffset, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { forwardIn, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import {
  castTo,
  declareRank,
  dimOf,
  int64s,
  reshapeLike,
  reshapeTo,
  shapeOf,
  sumToShape,
  swapAxes,
} from '../core/shape-tools.js';
import { appendCurrentForm, type FileNode, withoutAttributes } from '../core/upgrade.js';

const MATRIX_TYPES = { T: [...FLOAT, ...INDEX, 'uint32', 'uint64'] } as const;

export class MatMulOp extends Op<typeof MatMulOp.definition> {
  static readonly definition = define({
    type: 'MatMul',
    since: [1, 9, 13],
    inputs: ['left: T', 'right: T'],
    outputs: ['y: T'],
    types: MATRIX_TYPES,
  });

  override setup({ left, right }: Inputs<MatMulOp>): ValueType[] {
    if (left.rank === 0 || right.rank === 0) fail('SHAPE_MISMATCH', 'it cannot multiply scalars: use Mul.');
    unifyDims(left.shape[left.rank - 1], right.shape[Math.max(0, right.rank - 2)]);
    const batch = broadcastShapes([left.shape.slice(0, -2), right.shape.slice(0, -2)]);
    return [tensorType(left.dtype, [...batch, ...left.shape.slice(-2, -1), ...right.shape.slice(1).slice(-1)])];
  }

  /** Kernels see matrices only. */
  override specialize(
    b: PlanBuilder,
    { left, right }: Inputs<MatMulOp>,
    [result]: readonly ValueType[],
  ): Value[] | undefined {
    if (left.rank !== 1 && right.rank !== 1) return undefined;
    return [reshapeLike(b, b.matMul(...asMatrices(b, left, right)), result)];
  }

  override evaluate({ left, right }: Tensors<MatMulOp>): Tensor[] {
    const [rows, depth] = [1, ...left.dims].slice(-2);
    const columns = right.dims.length > 1 ? right.dims[right.dims.length - 1] : 1;
    const batch = broadcastShapes([left.dims.slice(0, -2), right.dims.slice(0, -2)]) as number[];
    const [leftMatrices, rightMatrices] = [left, right].map(({ dims }) => {
      const matrices: number[] = [];
      forEachOffset(batch, broadcastStrides(dims.slice(0, -2), batch.length), 0, (offset) => matrices.push(offset));
      return matrices;
    });
    const addRow = rowAdder(right);
    const factors = elementsOf(left);
    const sums = new DTYPES[isFloat(left.type) ? 'float64' : left.type].array(sizeOf(batch) * rows * columns);
    leftMatrices.forEach((leftMatrix, matrix) => {
      for (let row = 0; row < rows; row++) {
        for (let k = 0; k < depth; k++) {
          const factor = factors[(leftMatrix * rows + row) * depth + k] as number;
          addRow(sums, (matrix * rows + row) * columns, factor, (rightMatrices[matrix] * depth + k) * columns, columns);
        }
      }
    });
    return [tensorOf(left.type, sums, this.outputs[0].dims)];
  }

  override getGradOps(): GradOp[] {
    return [new MatMulGradOp(this)];
  }
}

/** Gives the function that adds a multiple of a run of `matrix` to a run of sums. Integers wrap, exactly. */
function rowAdder(matrix: Tensor): (sums: Slots, to: number, factor: number, from: number, length: number) => void {
  const values = elementsOf(matrix) as Float32Array;
  if (isFloat(matrix.type)) {
    return (sums, to, factor, from, length) => {
      for (let i = 0; i < length; i++) (sums as Float64Array)[to + i] += factor * values[from + i];
    };
  }
  const add = scalarFunction('add', matrix.type);
  const mul = scalarFunction('mul', matrix.type);
  return (sums, to, factor, from, length) => {
    for (let i = 0; i < length; i++) sums[to + i] = add(sums[to + i] as number, mul(factor, values[from + i]));
  };
}

/** A vector on the left is a row, and on the right a column. */
const asMatrices = (b: GraphBuilder, left: Value, right: Value): [Value, Value] => [
  left.rank === 1 ? b.unsqueeze(left, [0]) : left,
  right.rank === 1 ? b.unsqueeze(right, [1]) : right,
];

export class MatMulGradOp extends GradOp<MatMulOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), left: forwardIn(0), right: forwardIn(1) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0, 1];
  }

  override expand(b: GraphBuilder, inputs: GradInputs<MatMulGradOp>): Value[] {
    if (Object.values(inputs).some((input) => !input.maybeShape)) return gradientsOfAnyRank(b, inputs);
    const [left, right] = asMatrices(b, inputs.left, inputs.right);
    const withColumn = inputs.right.rank === 1 ? b.unsqueeze(inputs.dy, [-1]) : inputs.dy;
    const dy = inputs.left.rank === 1 ? b.unsqueeze(withColumn, [-2]) : withColumn;
    const dLeft = b.matMul(dy, swapAxes(b, right));
    // A weight that a whole batch shares gets one long product, not one for each sample and then a sum.
    const rows = (x: Value) => (right.rank === 2 && x.rank > 2 ? b.flatten(x, { axis: -1 }) : x);
    const dRight = b.matMul(swapAxes(b, rows(left)), rows(dy));
    const shapedLike = (gradient: Value, matrix: Value, other: Value, input: Value) => {
      const summed = other.rank > 2 ? sumToShape(b, gradient, shapeOf(b, matrix)) : gradient;
      return input.rank === 1 ? b.reshape(summed, [-1]) : summed;
    };
    return [shapedLike(dLeft, left, right, inputs.left), shapedLike(dRight, right, rows(left), inputs.right)];
  }
}

/** The same gradients where a rank is unknown, with reshapes for all that would depend on it. */
function gradientsOfAnyRank(b: GraphBuilder, { dy, left, right }: GradInputs<MatMulGradOp>): Value[] {
  const rankOf = (x: Value) => b.shape(b.shape(x));
  const addedAxes = (x: Value) => b.max([b.sub(2, rankOf(x)), 0]);
  const ones = (x: Value) => b.expand(int64s(b, 1), addedAxes(x));
  const lefts = reshapeTo(b, left, [ones(left), b.shape(left)]);
  const rights = reshapeTo(b, right, [b.shape(right), ones(right)]);
  const batchRank = b.sub(b.max([rankOf(lefts), rankOf(rights)]), 2);
  const dys = reshapeTo(b, dy, [b.slice(b.shape(dy), [0], batchRank), dimOf(b, lefts, -2), dimOf(b, rights, -1)]);
  const flipped = (x: Value) => {
    const batch = b.shape(x, { end: -2 });
    const rows = dimOf(b, x, -2);
    const columns = dimOf(b, x, -1);
    const stack = b.transpose(reshapeTo(b, x, [b.reduceProd(batch), rows, columns]), { perm: [0, 2, 1] });
    return reshapeTo(b, stack, [batch, columns, rows]);
  };
  const shapedLike = (gradient: Value, matrices: Value, input: Value) =>
    reshapeTo(b, sumToShape(b, gradient, b.shape(matrices)), [b.shape(input)]);
  return [
    shapedLike(b.matMul(dys, flipped(rights)), lefts, left),
    shapedLike(b.matMul(flipped(lefts), dys), rights, right),
  ];
}

const scaled = (b: GraphBuilder, x: Value, factor: number): Value =>
  factor === 1 ? x : castTo(b, b.mul(isFloat(x.dtype) ? x : castTo(b, x, 'float64'), factor), x.dtype);

export class GemmOp extends Op<typeof GemmOp.definition> {
  static readonly definition = define({
    type: 'Gemm',
    since: [1, 6, 7, 9, 11, 13, 29],
    inputs: ['left: T', 'right: T', 'bias?: T'],
    outputs: ['y: T'],
    types: MATRIX_TYPES,
    attributes: {
      alpha: attribute.float(1),
      beta: attribute.float(1),
      transA: attribute.flag(false),
      transB: attribute.flag(false),
    },
  });

  /** An unknown rank counts as 2, which from opset 29 on it need not be. The rows are then gathered into a matrix. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    const [left, right, bias] = node.inputs;
    if (node.opset < 7) return withoutAttributes(node, 'broadcast');
    if (node.opset < 29 || !left || left.maybeShape || node.attributes.transA) return node;
    const [rows] = appendCurrentForm(b, GemmOp, { ...node, inputs: [b.flatten(left, { axis: -1 }), right] });
    const product = reshapeTo(b, rows, [shapeOf(b, left, 0, -1), dimOf(b, rows, 1)]);
    const { beta = 1 } = node.attributes;
    return [bias && beta !== 0 ? b.add(product, scaled(b, bias, Number(beta))) : product];
  }

  /** More runtimes can load the expansion than opset 29. */
  override lacksStandardForm(): boolean {
    return (this.inputs[0]?.maybeShape?.length ?? 2) !== 2;
  }

  /** Backends fuse the scaling and the bias into the product again, and a transpose only changes strides. */
  override expand(b: GraphBuilder, { left, right, bias }: Inputs<GemmOp>): Value[] {
    const { alpha, beta, transA, transB } = this.attrs;
    const flipped = (x: Value, flip: boolean) => (flip && x.rank > 1 ? swapAxes(b, x) : x);
    const rows = flipped(left.maybeShape ? left : declareRank(left, 2), transA);
    const product = scaled(b, b.matMul(rows, flipped(declareRank(right, 2), transB)), alpha);
    if (!bias || beta === 0) return [product];
    const sum = b.add(product, scaled(b, bias, beta));
    sum.type = tensorType(sum.dtype, unifyShapes(product.shape, sum.maybeShape ?? product.shape));
    return [sum];
  }
}
