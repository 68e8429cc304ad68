/** Determinants, inverses, and the cofactors that are their derivatives. */
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { range, sizeOf, unifyDims } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardIn, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { castTo, iota, shapeOf } from '../core/shape-tools.js';

type Matrix = Float64Array[];

const identity = (n: number): Matrix => range(0, n).map((i) => new Float64Array(n).fill(1, i, i + 1));

function matricesOf(x: Tensor): Matrix[] {
  const n = x.dims[x.dims.length - 1];
  const values = Float64Array.from(numbersOf(x));
  return range(0, sizeOf(x.dims.slice(0, -2))).map((matrix) =>
    range(matrix * n, matrix * n + n).map((row) => values.subarray(row * n, row * n + n)),
  );
}

function addMultiple(to: Float64Array, factor: number, from: Float64Array): void {
  for (let i = 0; i < to.length; i++) to[i] += factor * from[i];
}

/**
 * Gaussian elimination, in place. Pivoting on the greatest element of all that are left keeps zero pivots for last.
 * Given identities, `left` and `right` become the matrices for which left · a · rightᵀ is the diagonal of pivots.
 */
function eliminate(a: Matrix, left?: Matrix, right?: Matrix): { sign: number; pivots: number[] } {
  const swap = <T>(list: { [index: number]: T } | undefined, i: number, j: number) => {
    if (list) [list[i], list[j]] = [list[j], list[i]];
  };
  let sign = 1;
  const pivots = range(0, a.length).map((k) => {
    let row = k;
    let column = k;
    for (let i = k; i < a.length; i++) {
      for (let j = k; j < a.length; j++) {
        if (Math.abs(a[i][j]) > Math.abs(a[row][column]) || Number.isNaN(a[i][j])) [row, column] = [i, j];
      }
    }
    if ((row === k) !== (column === k)) sign = -sign;
    for (const rows of [a, left]) swap(rows, k, row);
    for (const line of a) swap(line, k, column);
    swap(right, k, column);
    const pivot = a[k][k];
    for (let i = k + 1; i < a.length && pivot !== 0; i++) {
      if (left) addMultiple(left[i], -a[i][k] / pivot, left[k]);
      if (right) addMultiple(right[i], -a[k][i] / pivot, right[k]);
      addMultiple(a[i], -a[i][k] / pivot, a[k]);
    }
    return pivot;
  });
  return { sign, pivots };
}

/** The inverse of each matrix. That of a singular one is not finite. */
export function inverted(x: Tensor): Tensor {
  const rows = matricesOf(x).flatMap((matrix) => {
    const left = identity(matrix.length);
    const right = identity(matrix.length);
    const { pivots } = eliminate(matrix, left, right);
    return matrix.map((row, i) => {
      row.fill(0);
      for (const [k, pivot] of pivots.entries()) addMultiple(row, right[k][i] / pivot, left[k]);
      return [...row];
    });
  });
  return tensorOf(x.type, rows.flat(), x.dims);
}

export function checkSquare(x: Value): void {
  if (x.rank < 2) fail('SHAPE_MISMATCH', 'it takes square matrices.');
  unifyDims(x.shape[x.rank - 2], x.shape[x.rank - 1]);
}

export class DetOp extends Op<typeof DetOp.definition> {
  static readonly definition = define({
    type: 'Det',
    since: [11, 22],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
  });

  override setup({ x }: Inputs<DetOp>): ValueType[] {
    checkSquare(x);
    return [tensorType(x.dtype, x.shape.slice(0, -2))];
  }

  override evaluate({ x }: Tensors<DetOp>): Tensor[] {
    const determinants = matricesOf(x).map((matrix) => {
      const { sign, pivots } = eliminate(matrix);
      return pivots.reduce((product, pivot) => product * pivot, sign);
    });
    return [tensorOf(x.type, determinants, x.dims.slice(0, -2))];
  }

  override lowestOpset(): number {
    return this.outputs[0].dtype === 'bfloat16' ? 22 : 11;
  }

  override getGradOps(): GradOp[] {
    return [new DetGradOp(this)];
  }
}

/** All cofactors of each matrix, singular or not, in cubic time. It exists only in plans. */
class CofactorsOp extends Op<typeof CofactorsOp.definition> {
  static readonly definition = define({ ...DetOp.definition, domain: INTERNAL_DOMAIN, type: 'Cofactors', since: [1] });

  override setup({ x }: Inputs<CofactorsOp>): ValueType[] {
    return [x.type];
  }

  override evaluate({ x }: Tensors<CofactorsOp>): Tensor[] {
    const rows = matricesOf(x).flatMap((matrix) => {
      const left = identity(matrix.length);
      const right = identity(matrix.length);
      const { sign, pivots } = eliminate(matrix, left, right);
      const others = pivots.map((_, k) => pivots.toSpliced(k, 1).reduce((product, pivot) => product * pivot, sign));
      return matrix.map((row, i) => {
        row.fill(0);
        for (const [k, product] of others.entries()) addMultiple(row, product * left[k][i], right[k]);
        return [...row];
      });
    });
    return [tensorOf(x.type, rows.flat(), x.dims)];
  }
}

class DetGradOp extends FirstInputGradOp<DetOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0) };
  }

  override specialize(b: GraphBuilder, { dy, x }: GradInputs<DetGradOp>): Value[] {
    return [b.mul(b.unsqueeze(dy, [-2, -1]), b.append(new CofactorsOp(), [x])[0])];
  }

  override setup({ x }: GradInputs<DetGradOp>): ValueType[] {
    return [x.type];
  }

  /** ONNX has no inverse. Cofactor (i, j) is the determinant once row i is the j-th unit vector, which takes n⁴ memory. */
  override expand(b: GraphBuilder, { dy, x }: GradInputs<DetGradOp>): Value[] {
    const steps = iota(b, shapeOf(b, x, -1));
    const isSame = b.equal(b.unsqueeze(steps, [1]), steps);
    const units = b.unsqueeze(castTo(b, isSame, x.dtype), [1]);
    const replaced = b.where(b.unsqueeze(isSame, [1, 3]), units, b.unsqueeze(x, [-4, -3]));
    return [b.mul(b.unsqueeze(dy, [-2, -1]), b.det(replaced))];
  }
}
