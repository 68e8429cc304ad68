/** Convolutions of bytes. */

import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { productOf, repeat } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { CONV_DEFINITION, ConvOp, EXACT_TAG } from '../conv/conv.js';
import { type Geometry, windowGeometry } from '../conv/geometry.js';
import { reshapeTo, shapeOf } from '../core/shape-tools.js';
import { asSums, fitsOneProduct, type IntegerProduct, requantize, splitInto, sumExactly } from './exact.js';
import { asFloat, BYTES } from './linear.js';

/** One parameter for all filters, or one for each, shaped to broadcast along an axis with `axesAfter` more behind it. */
const perFilter = (b: GraphBuilder, parameter: Value, axesAfter: number): Value =>
  b.reshape(parameter, [-1, ...repeat(1, axesAfter)]);

export class ConvIntegerOp extends Op<typeof ConvIntegerOp.definition> {
  static readonly definition = define({
    type: 'ConvInteger',
    since: [10],
    inputs: ['x: T1', 'w: T2', 'xZero?: T1', 'wZero?: T2'],
    outputs: ['y: int32'],
    types: { T1: BYTES, T2: BYTES },
    attributes: CONV_DEFINITION.attributes,
  });

  get geometry(): Geometry {
    const { x, w } = this.nameInputs(this.inputs) as Inputs<ConvIntegerOp>;
    return windowGeometry(this.attrs, x.shape.slice(2), w.shape.slice(2));
  }

  override setup({ x, w }: Inputs<ConvIntegerOp>): ValueType[] {
    return new ConvOp(this.attrs).setup({ x, w, bias: undefined }).map(asSums);
  }

  override expand(b: GraphBuilder, { x, w, xZero, wZero }: Inputs<ConvIntegerOp>): Value[] {
    const { group } = this.attrs;
    const depth = w.shape[1];
    /** Each part takes some channels from every group. */
    const cutImage = (image: Value, sizes: readonly number[]) => {
      const batch = shapeOf(b, image, 0, 1);
      const space = shapeOf(b, image, 2);
      const parts = splitInto(b, reshapeTo(b, image, [batch, group, depth as number, space]), 2, sizes);
      return parts.map((part, i) => reshapeTo(b, part, [batch, group * sizes[i], space]));
    };
    const product: IntegerProduct = {
      operands: [
        xZero ? b.sub(asFloat(b, x), b.reshape(asFloat(b, xZero), [])) : asFloat(b, x),
        wZero ? b.sub(asFloat(b, w), perFilter(b, asFloat(b, wZero), w.rank - 1)) : asFloat(b, w),
      ],
      depth,
      termsEach: productOf(w.shape.slice(2)),
      cut: (operand, side, sizes) =>
        side === 0 && group > 1 ? cutImage(operand, sizes) : splitInto(b, operand, 1, sizes),
      multiply: (image, filters) => b.tagging([EXACT_TAG], () => b.conv(image, filters, this.attrs)),
    };
    return [sumExactly(b, product, fitsOneProduct(w, wZero, 0))];
  }
}

export class QLinearConvOp extends Op<typeof QLinearConvOp.definition> {
  static readonly definition = define({
    type: 'QLinearConv',
    since: [10],
    inputs: [
      'x: T1',
      'xScale: float32',
      'xZero: T1',
      'w: T2',
      'wScale: float32',
      'wZero: T2',
      'scale: float32',
      'zeroPoint: T3',
      'bias?: int32',
    ],
    outputs: ['y: T3'],
    types: { T1: BYTES, T2: BYTES, T3: BYTES },
    attributes: CONV_DEFINITION.attributes,
  });

  override expand(b: GraphBuilder, inputs: Inputs<QLinearConvOp>): Value[] {
    const { x, xScale, xZero, w, wScale, wZero, scale, zeroPoint, bias } = inputs;
    const product = b.convInteger(x, w, xZero, wZero, this.attrs);
    const sums = bias ? b.add(product, perFilter(b, bias, w.rank - 2)) : product;
    return [requantize(b, sums, perFilter(b, b.div(b.mul(xScale, wScale), scale), w.rank - 2), zeroPoint)];
  }
}
