/** The linear models of `ai.onnx.ml`. A file has their weights in attributes. Here they are inputs, so that they train. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, type OpDefinition } from '../../ir/definition.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import { listOf, tensorOf } from '../../ir/tensor-tools.js';
import { castTo } from '../core/shape-tools.js';
import { type FileNode, withoutAttributes } from '../core/upgrade.js';
import { asRows, bestLabel, bothClasses, FEATURES, labelsOf, ML, POST_TRANSFORM, transformed } from './scores.js';

const LINEAR = { ...ML, inputs: ['x: T', 'coefficients: float32', 'intercepts?: float32'] } as const;

/** The attributes that become the inputs after the first. */
export const LINEAR_WEIGHTS = ['coefficients', 'intercepts'] as const;

function numbersIn({ attributes }: FileNode, name: string): readonly number[] {
  const list = attributes[name] ?? [];
  if (Array.isArray(list) && list.every((x) => typeof x === 'number')) return list;
  return fail('INVALID_ATTRIBUTE', `${quote(name)} must be a list of numbers.`);
}

/** The node with its weights as inputs. The coefficients get a row for each of `count` scores. */
function withWeights(b: GraphBuilder, node: FileNode, count: number, lists: readonly (readonly number[])[]): FileNode {
  const [coefficients, intercepts] = lists;
  if (node.inputs.length !== 1) fail('INVALID_GRAPH', `it takes one input, not ${node.inputs.length}.`);
  if (coefficients.length === 0 || !(count > 0) || coefficients.length % count !== 0) {
    fail('INVALID_ATTRIBUTE', `its ${coefficients.length} coefficients do not make ${count} rows.`);
  }
  const inputs = [node.inputs[0], b.adopt(tensorOf('float32', coefficients, [count, coefficients.length / count]))];
  if (intercepts.length > 0) inputs.push(b.adopt(tensorOf('float32', intercepts, [intercepts.length])));
  return { ...withoutAttributes(node, ...LINEAR_WEIGHTS), inputs };
}

export abstract class LinearModelOp<D extends OpDefinition = OpDefinition> extends Op<D> {
  /** What the file's attribute holds for one of the weights. */
  listFor(weight: Tensor): number[] {
    return listOf(weight);
  }

  override lacksStandardForm(): boolean {
    return true;
  }
}

function linearScores(b: GraphBuilder, { x, coefficients, intercepts }: Inputs<LinearRegressorOp>): Value {
  return b.gemm(asRows(b, castTo(b, x, 'float32')), coefficients, intercepts, { transB: true });
}

export class LinearRegressorOp extends LinearModelOp<typeof LinearRegressorOp.definition> {
  static readonly definition = define({
    ...LINEAR,
    type: 'LinearRegressor',
    outputs: ['y: float32'],
    types: { T: FEATURES },
    attributes: { post_transform: POST_TRANSFORM, targets: attribute.int(1) },
  });

  static upgrade(b: GraphBuilder, node: FileNode): FileNode {
    const lists = LINEAR_WEIGHTS.map((name) => numbersIn(node, name));
    return withWeights(b, node, Number(node.attributes.targets ?? 1), lists);
  }

  override expand(b: GraphBuilder, inputs: Inputs<LinearRegressorOp>): Value[] {
    return [transformed(b, linearScores(b, inputs), this.attrs.postTransform)];
  }
}

const secondHalf = (list: readonly number[]): number[] => list.slice(list.length / 2);
const isMirrored = (list: readonly number[]): boolean =>
  list.length % 2 === 0 && secondHalf(list).every((x, i) => x === -list[i]);

export class LinearClassifierOp extends LinearModelOp<typeof LinearClassifierOp.definition> {
  static readonly definition = define({
    ...LINEAR,
    type: 'LinearClassifier',
    outputs: ['label: TL', 'scores: float32'],
    types: { T: FEATURES, TL: ['int64', 'string'] },
    attributes: {
      post_transform: POST_TRANSFORM,
      classlabels_ints: attribute.bigints(),
      classlabels_strings: attribute.strings(),
      multi_class: attribute.flag(false),
      /** Not ONNX's: the file has the one row of weights twice, first negated. */
      mirrored: attribute.flag(false),
    },
  });

  /** skl2onnx writes two classes as -w and w. Trained apart, their probabilities would no longer add up to 1. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode {
    const lists = LINEAR_WEIGHTS.map((name) => numbersIn(node, name));
    const lengthOf = (list: unknown) => (Array.isArray(list) ? list.length : 0);
    const classes = lengthOf(node.attributes.classlabels_strings) || lengthOf(node.attributes.classlabels_ints);
    const count = lists[1].length || classes;
    const mirrored = count === 2 && classes === 2 && lists.every(isMirrored);
    const marked = { ...node, attributes: { ...node.attributes, mirrored: Number(mirrored) } };
    return mirrored ? withWeights(b, marked, 1, lists.map(secondHalf)) : withWeights(b, marked, count, lists);
  }

  /** In the order of the scores. */
  get labels(): Tensor {
    return labelsOf(this.attrs.classlabelsStrings, this.attrs.classlabelsInts);
  }

  override listFor(weight: Tensor): number[] {
    const list = listOf(weight);
    return this.attrs.mirrored ? [...list.map((x) => -x), ...list] : list;
  }

  override expand(b: GraphBuilder, inputs: Inputs<LinearClassifierOp>): Value[] {
    const { labels } = this;
    const given = linearScores(b, inputs);
    const scores = inputs.coefficients.shape[0] === 1 && labels.size === 2 ? bothClasses(b, given, 0) : given;
    return [bestLabel(b, scores, labels), transformed(b, scores, this.attrs.postTransform)];
  }
}

export const LINEAR_MODEL_OPS = [LinearRegressorOp, LinearClassifierOp] as const;
