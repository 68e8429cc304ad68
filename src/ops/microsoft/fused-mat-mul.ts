import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { swapAxes } from '../core/shape-tools.js';
import { activationsOf } from '../recurrent/activations.js';
import { MICROSOFT } from './domain.js';

/** With `batch`, the first axis holds the rows, and moves behind the batch axes. A vector stays as it is. */
function arranged(b: GraphBuilder, x: Value, transposed: boolean, batch: boolean): Value {
  const moved = batch && x.rank > 2 ? b.transpose(x, { perm: [...range(1, x.rank - 1), 0, x.rank - 1] }) : x;
  return transposed && x.rank > 1 ? swapAxes(b, moved) : moved;
}

export class FusedMatMulOp extends Op<typeof FusedMatMulOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'FusedMatMul',
    inputs: ['left: T', 'right: T'],
    outputs: ['y: T'],
    attributes: {
      alpha: attribute.float(1),
      transA: attribute.flag(false),
      transB: attribute.flag(false),
      transBatchA: attribute.flag(false),
      transBatchB: attribute.flag(false),
    },
  });

  override expand(b: GraphBuilder, { left, right }: Inputs<FusedMatMulOp>): Value[] {
    const { alpha, transA, transB, transBatchA, transBatchB } = this.attrs;
    const product = b.matMul(arranged(b, left, transA, transBatchA), arranged(b, right, transB, transBatchB));
    return [alpha === 1 ? product : b.mul(product, alpha)];
  }
}

export class FusedGemmOp extends Op<typeof FusedGemmOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'FusedGemm',
    inputs: ['left: T', 'right: T', 'bias?: T'],
    outputs: ['y: T'],
    attributes: {
      alpha: attribute.float(1),
      beta: attribute.float(1),
      transA: attribute.flag(false),
      transB: attribute.flag(false),
      activation: attribute.string(),
      activation_alpha: attribute.float(),
      activation_beta: attribute.float(),
      activation_gamma: attribute.float(),
    },
  });

  override expand(b: GraphBuilder, { left, right, bias }: Inputs<FusedGemmOp>): Value[] {
    const { activation, activationAlpha: alpha, activationBeta: beta, activationGamma: gamma, ...gemm } = this.attrs;
    const y = b.gemm(left, right, bias, gemm);
    if (!activation) return [y];
    if (activation === 'Selu') return [b.selu(y, { alpha, gamma })];
    if (activation === 'ParametricSoftplus') return [b.mul(b.softplus(b.mul(y, beta ?? 1)), alpha ?? 1)];
    const listed = (setting: number | undefined) => (setting === undefined ? [] : [setting]);
    return [activationsOf([activation], listed(alpha), listed(beta))[0](b, y)];
  }
}
