/** Support vector machines, laid out as LIBSVM lays them out. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { checkLimit } from '../../ir/limits.js';
import { range } from '../../ir/shape.js';
import { fillSlots, tensorOf } from '../../ir/tensor-tools.js';
import { castTo } from '../core/shape-tools.js';
import { CDistOp } from '../microsoft/matrices.js';
import { CouplingOp } from './coupling.js';
import { asRows, bestLabel, bothClasses, FEATURES, labelsOf, ML, POST_TRANSFORM, transformed } from './scores.js';

const MACHINE = {
  kernel_type: attribute.oneOf('LINEAR', 'POLY', 'RBF', 'SIGMOID')('LINEAR'),
  kernel_params: attribute.floats(),
  support_vectors: attribute.floats(),
  coefficients: attribute.floats(REQUIRED),
  rho: attribute.floats(REQUIRED),
  post_transform: POST_TRANSFORM,
};
type Kernel = Pick<SVMRegressorOp['attrs'], 'kernelType' | 'kernelParams' | 'supportVectors'>;

function expectLength(name: string, list: readonly unknown[], length: number): void {
  if (list.length !== length)
    fail('INVALID_ATTRIBUTE', `${quote(name)} must have ${length} entries, not ${list.length}.`);
}

function matrixOf(b: GraphBuilder, name: string, list: readonly number[], rows: number): Value {
  if (list.length === 0 || list.length % rows !== 0) {
    fail('INVALID_ATTRIBUTE', `the ${list.length} entries of ${quote(name)} do not make ${rows} rows.`);
  }
  return b.adopt(tensorOf('float32', list, [rows, list.length / rows]));
}

/** The kernel of each row with each of `count` support vectors. */
function similarities(b: GraphBuilder, rows: Value, count: number, kernel: Kernel): Value {
  const { kernelType, kernelParams = [], supportVectors = [] } = kernel;
  const [gamma = 0, offset = 0, degree = 0] = kernelParams;
  const vectors = matrixOf(b, 'support_vectors', supportVectors, count);
  if (kernelType === 'RBF') return b.exp(b.mul(b.append(new CDistOp(), [rows, vectors])[0], -gamma));
  const products = b.matMul(rows, b.transpose(vectors));
  if (kernelType === 'LINEAR') return products;
  const shifted = b.add(b.mul(products, gamma), offset);
  return kernelType === 'POLY' ? b.pow(shifted, b.constant(degree, 'float32')) : b.tanh(shifted);
}

export class SVMRegressorOp extends Op<typeof SVMRegressorOp.definition> {
  static readonly definition = define({
    ...ML,
    type: 'SVMRegressor',
    method: 'svmRegressor',
    inputs: ['x: T'],
    outputs: ['y: float32'],
    types: { T: FEATURES },
    attributes: { ...MACHINE, n_supports: attribute.int(0), one_class: attribute.flag(false) },
  });

  /** Without support vectors, the coefficients weigh the features themselves. */
  override expand(b: GraphBuilder, { x }: Inputs<SVMRegressorOp>): Value[] {
    const { nSupports, coefficients, rho, oneClass, postTransform } = this.attrs;
    expectLength('rho', rho, 1);
    const rows = asRows(b, castTo(b, x, 'float32'));
    const terms = nSupports > 0 ? similarities(b, rows, nSupports, this.attrs) : rows;
    const score = b.gemm(terms, matrixOf(b, 'coefficients', coefficients, 1), rho, { transB: true });
    return [
      oneClass ? b.where(b.greater(score, 0), b.constant(1, 'float32'), -1) : transformed(b, score, postTransform),
    ];
  }
}

/** Keeps the chance of a pair from 0 and 1, which the coupling would divide by. */
const LEAST_CHANCE = 1e-7;

type Pair = readonly [first: number, second: number];

/** One machine for each pair of classes. A score above zero is a vote for the first of the two. */
export class SVMClassifierOp extends Op<typeof SVMClassifierOp.definition> {
  static readonly definition = define({
    ...ML,
    type: 'SVMClassifier',
    method: 'svmClassifier',
    inputs: ['x: T'],
    outputs: ['label: TL', 'scores: float32'],
    types: { T: FEATURES, TL: ['int64', 'string'] },
    attributes: {
      ...MACHINE,
      classlabels_ints: attribute.bigints(),
      classlabels_strings: attribute.strings(),
      vectors_per_class: attribute.ints([]),
      prob_a: attribute.floats([]),
      prob_b: attribute.floats([]),
    },
  });

  /** A vector has a coefficient against each class but its own. Those of a class's vectors are summed in one product. */
  private pairScores(b: GraphBuilder, rows: Value, pairs: readonly Pair[]): Value {
    const { vectorsPerClass: counts, coefficients, rho } = this.attrs;
    const others = counts.length - 1;
    const total = counts.reduce((sum, count) => sum + count, 0);
    expectLength('coefficients', coefficients, others * total);
    expectLength('rho', rho, pairs.length);
    const byClass = (x: Value) => b.split(x, { axis: 1, sections: counts });
    const kernels = byClass(similarities(b, rows, total, this.attrs));
    const weights = byClass(matrixOf(b, 'coefficients', coefficients, others));
    const sums = b.concat(
      kernels.map((part, at) => b.gemm(part, weights[at], { transB: true })),
      { axis: 1 },
    );
    const ofFirst = b.gather(
      sums,
      pairs.map(([i, j]) => i * others + j - 1),
      { axis: 1 },
    );
    const ofSecond = b.gather(
      sums,
      pairs.map(([i, j]) => j * others + i),
      { axis: 1 },
    );
    return b.add(b.add(ofFirst, ofSecond), rho);
  }

  private chances(b: GraphBuilder, scores: Value, pairs: readonly Pair[]): Value {
    const { probA, probB } = this.attrs;
    expectLength('prob_a', probA, pairs.length);
    expectLength('prob_b', probB, pairs.length);
    const wins = b.clip(b.sigmoid(b.neg(b.add(b.mul(scores, probA), probB))), LEAST_CHANCE, 1 - LEAST_CHANCE);
    return b.append(new CouplingOp(), [this.asTable(b, wins, pairs)])[0];
  }

  /** From how far the first of each pair wins to how far each class beats each other: [rows, classes, classes]. */
  private asTable(b: GraphBuilder, wins: Value, pairs: readonly Pair[]): Value {
    const classes = this.attrs.vectorsPerClass.length;
    const columns = fillSlots('int32', [classes, classes], (slots) => {
      for (const [at, [i, j]] of pairs.entries()) {
        slots[i * classes + j] = 1 + at;
        slots[j * classes + i] = 1 + pairs.length + at;
      }
    });
    // Column 0, for a class against itself, is zeros.
    return b.gather(b.pad(b.concat([wins, b.sub(1, wins)], { axis: 1 }), [0, 1, 0, 0]), b.adopt(columns), { axis: 1 });
  }

  override expand(b: GraphBuilder, { x }: Inputs<SVMClassifierOp>): Value[] {
    const { classlabelsStrings, classlabelsInts, vectorsPerClass, coefficients, rho, probA, postTransform } =
      this.attrs;
    const labels = labelsOf(classlabelsStrings, classlabelsInts);
    const rows = asRows(b, castTo(b, x, 'float32'));
    if (vectorsPerClass.every((count) => count === 0)) {
      const scores = b.gemm(rows, matrixOf(b, 'coefficients', coefficients, labels.size), rho[0], { transB: true });
      return [bestLabel(b, scores, labels), transformed(b, scores, postTransform)];
    }
    expectLength('vectors_per_class', vectorsPerClass, labels.size);
    checkLimit('tableLength', labels.size ** 2, 'the number of pairs of classes');
    const pairs = range(0, labels.size).flatMap((i) => range(i + 1, labels.size).map((j): Pair => [i, j]));
    const scores = this.pairScores(b, rows, pairs);
    const votes = b.reduceSum(this.asTable(b, castTo(b, b.greater(scores, 0), 'float32'), pairs), [2], {
      keepdims: false,
    });
    const label = bestLabel(b, votes, labels);
    if (probA.length > 0) return [label, transformed(b, this.chances(b, scores, pairs), postTransform)];
    if (pairs.length > 1) return [label, transformed(b, scores, postTransform)];
    return [label, transformed(b, bothClasses(b, scores, 0), postTransform)];
  }
}

export const SVM_OPS = [SVMRegressorOp, SVMClassifierOp] as const;
