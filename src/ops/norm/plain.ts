/** Norms that have no weights. */
import { attribute, REQUIRED, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { castTo, declareRank, dimOf, reshapeTo, shapeOf, widened } from '../core/shape-tools.js';
import { type FileNode, withoutAttributes } from '../core/upgrade.js';
import { normOf } from '../pool/derived.js';

const PORTS = { inputs: ['x: T'], outputs: ['y: T'], types: { T: FLOAT } } as const;

export class MeanVarianceNormalizationOp extends Op<typeof MeanVarianceNormalizationOp.definition> {
  static readonly definition = define({
    type: 'MeanVarianceNormalization',
    since: [1, 9, 13, 29],
    ...PORTS,
    // The epsilon is added to the deviation, not to the variance.
    attributes: { axes: attribute.ints([0, 2, 3]), epsilon: since(29, attribute.float(1e-9)) },
  });

  /** Before opset 9 it took each image by itself, and could leave the variance as it was. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    const [x] = node.inputs;
    if (node.opset >= 9 || !x) return node;
    const { across_channels: acrossChannels = 0, normalize_variance: normalizesVariance = 1 } = node.attributes;
    const axes = acrossChannels ? [1, 2, 3] : [2, 3];
    if (!normalizesVariance) return [b.sub(x, b.reduceMean(declareRank(x, 4), axes))];
    const rest = withoutAttributes(node, 'across_channels', 'normalize_variance');
    return { ...rest, attributes: { axes, ...rest.attributes } };
  }

  override expand(b: GraphBuilder, { x }: Inputs<MeanVarianceNormalizationOp>): Value[] {
    const wide = widened(b, x);
    const mean = (terms: Value) => b.reduceMean(terms, this.attrs.axes);
    const centered = b.sub(wide, mean(wide));
    return [castTo(b, b.div(centered, b.add(normOf(b, centered, 2, mean), this.attrs.epsilon)), x.dtype)];
  }
}

export class LpNormalizationOp extends Op<typeof LpNormalizationOp.definition> {
  static readonly definition = define({
    type: 'LpNormalization',
    since: [1, 22],
    ...PORTS,
    attributes: { axis: attribute.int(-1), p: attribute.int(2) },
  });

  override expand(b: GraphBuilder, { x }: Inputs<LpNormalizationOp>): Value[] {
    const wide = widened(b, x);
    const norm = normOf(b, wide, this.attrs.p, (terms) => b.reduceSum(terms, [this.attrs.axis]));
    return [castTo(b, b.div(wide, b.where(b.equal(norm, 0), 1, norm)), x.dtype)];
  }
}

export class LRNOp extends Op<typeof LRNOp.definition> {
  static readonly definition = define({
    type: 'LRN',
    since: [1, 13],
    ...PORTS,
    attributes: {
      alpha: attribute.float(1e-4),
      beta: attribute.float(0.75),
      bias: attribute.float(1),
      size: attribute.int(REQUIRED),
    },
  });

  /** The mean over neighbouring channels is a pool, once the channels are the rows of an image. */
  override expand(b: GraphBuilder, { x }: Inputs<LRNOp>): Value[] {
    const { alpha, beta, bias, size } = this.attrs;
    if (size < 1) fail('INVALID_ATTRIBUTE', `"size" must be 1 or more, not ${size}.`);
    const wide = widened(b, x);
    const squares = reshapeTo(b, b.mul(wide, wide), [
      dimOf(b, x, 0),
      1,
      dimOf(b, x, 1),
      b.reduceProd(shapeOf(b, x, 2)),
    ]);
    const pads = [Math.floor((size - 1) / 2), 0, Math.floor(size / 2), 0];
    const means = b.averagePool(squares, { kernelShape: [size, 1], pads, countIncludePad: true });
    const base = b.add(b.mul(reshapeTo(b, means, [shapeOf(b, x)]), alpha), bias);
    return [castTo(b, b.mul(wide, b.pow(base, b.constant(-beta, wide.dtype))), x.dtype)];
  }
}
