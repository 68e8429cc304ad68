/** Ops that work on the taps of all windows, laid out as `[...kernel, ...windows]`. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { productOf, unifyDims } from '../../ir/shape.js';
import { asShape, type Geometry, imageShape, windowGeometry } from '../conv/geometry.js';
import { removeMargins, spatialSizes } from '../conv/margins.js';
import {
  alongChannels,
  castTo,
  declareRank,
  declareShape,
  dimOf,
  entryOf,
  joinSizes,
  reshapeTo,
  type Size,
  shapeIn,
  sizeAs,
  sizeMath,
  widened,
} from '../core/shape-tools.js';
import { scatterAdd } from '../indexing/gather.js';
import { cornersOf, linearTaps, ramp, sampleChannels } from './interpolation.js';

const WINDOW = { dilations: attribute.ints(), pads: attribute.ints(), strides: attribute.ints() };

/** Where each tap of each window lies along one axis of the padded image. */
function tapPositions(b: GraphBuilder, geometry: Geometry, kernel: Size[], output: Size[], axis: number): Value {
  const after = kernel.length - axis - 1;
  const taps = ramp(b, kernel[axis], geometry.dilations[axis], kernel.length + after);
  return b.add(taps, ramp(b, output[axis], geometry.strides[axis], after));
}

export class Col2ImOp extends Op<typeof Col2ImOp.definition> {
  static readonly definition = define({
    type: 'Col2Im',
    since: [18],
    inputs: ['x: T', 'imageShape: int64', 'blockShape: int64'],
    outputs: ['y: T'],
    types: { T: COMPUTABLE },
    attributes: WINDOW,
    byValue: ['imageShape', 'blockShape'],
    sizeInputs: ['imageShape'],
  });

  override expand(b: GraphBuilder, { x, imageShape: image, blockShape: block }: Inputs<Col2ImOp>): Value[] {
    declareShape(block, declareRank(image, 1).shape);
    if (shapeIn(image).length === 0) fail('SHAPE_MISMATCH', 'it needs at least one spatial axis.');
    const geometry = windowGeometry(this.attrs, shapeIn(image), shapeIn(block));
    const { strides, dilations, padsBegin, padsEnd } = geometry;
    unifyDims(declareRank(x, 3).shape[2], productOf(asShape(geometry.output)));
    const kernel = strides.map((_, axis) => entryOf(b, block, axis));
    const padded = strides.map((_, axis) =>
      sizeMath(b, 'add', entryOf(b, image, axis), padsBegin[axis] + padsEnd[axis]),
    );
    const output = padded.map((size, axis) => {
      const reach = sizeMath(b, 'mul', sizeMath(b, 'sub', kernel[axis], 1), dilations[axis]);
      return sizeMath(b, 'add', sizeMath(b, 'div', sizeMath(b, 'sub', size, reach, 1), strides[axis]), 1);
    });
    const batch = dimOf(b, x, 0);
    const taps = sizeMath(b, 'mul', ...kernel);
    const channels = sizeMath(b, 'div', dimOf(b, x, 1), taps);
    const slices = reshapeTo(b, widened(b, x), [batch, channels, taps, dimOf(b, x, 2)]);
    const offsets = padded
      .map((_, axis) => tapPositions(b, geometry, kernel, output, axis))
      .reduce((outer, inner, axis) => b.add(b.mul(outer, sizeAs(b, padded[axis])), inner));
    const flat = scatterAdd(b, slices, offsets, joinSizes(b, [batch, channels, sizeMath(b, 'mul', ...padded)]), 2);
    const y = removeMargins(b, reshapeTo(b, flat, [batch, channels, ...padded]), { begin: padsBegin, end: padsEnd });
    return [castTo(b, y, x.dtype)];
  }
}

export class DeformConvOp extends Op<typeof DeformConvOp.definition> {
  static readonly definition = define({
    type: 'DeformConv',
    since: [19, 22],
    inputs: ['x: T', 'w: T', 'offset: T', 'bias?: T', 'mask?: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { ...WINDOW, group: attribute.int(1), kernel_shape: attribute.ints(), offset_group: attribute.int(1) },
  });

  /** Samples the image at each tap, which leaves a matrix product. */
  override expand(b: GraphBuilder, { x, w, offset, bias, mask }: Inputs<DeformConvOp>): Value[] {
    const { group, offsetGroup } = this.attrs;
    const count = w.rank - 2;
    if (offsetGroup < 1) fail('INVALID_ATTRIBUTE', `"offset_group" must be 1 or more, not ${offsetGroup}.`);
    const geometry = windowGeometry(this.attrs, imageShape(x, count).slice(2), w.shape.slice(2));
    for (const field of mask ? [offset, mask] : [offset])
      declareShape(field, [x.shape[0], null, ...asShape(geometry.output)]);
    if (bias) declareShape(bias, [w.shape[0]]);
    const sizes = spatialSizes(b, x, geometry);
    const kernel = spatialSizes(b, w, geometry);
    const output = spatialSizes(b, offset, geometry);
    const batch = dimOf(b, x, 0);
    const channels = dimOf(b, x, 1);
    const filters = dimOf(b, w, 0);
    const pixels = sizeMath(b, 'mul', ...sizes);
    const taps = sizeMath(b, 'mul', ...kernel);
    const windows = sizeMath(b, 'mul', ...output);
    const fields = sizeMath(b, 'mul', batch, offsetGroup);
    const asPoints = (value: Value) => reshapeTo(b, value, [fields, 1, sizeMath(b, 'mul', taps, windows)]);

    const shifts = reshapeTo(b, widened(b, offset), [fields, ...kernel, count, ...output]);
    const byAxis = sizes.map((_, axis) => {
      const regular = b.sub(tapPositions(b, geometry, kernel, output, axis), geometry.padsBegin[axis]);
      return linearTaps(
        b,
        asPoints(b.add(b.gather(shifts, axis, { axis: count + 1 }), castTo(b, regular, shifts.dtype))),
      );
    });
    const images = reshapeTo(b, widened(b, x), [fields, sizeMath(b, 'div', channels, offsetGroup), pixels]);
    const sampled = sampleChannels(b, images, cornersOf(b, byAxis, sizes));
    const depth = sizeMath(b, 'mul', dimOf(b, w, 1), taps);
    const masked = mask ? b.mul(sampled, asPoints(widened(b, mask))) : sampled;
    const weights = reshapeTo(b, widened(b, w), [group, sizeMath(b, 'div', filters, group), depth]);
    const products = b.matMul(weights, reshapeTo(b, masked, [batch, group, depth, windows]));
    const y = reshapeTo(b, products, [batch, filters, ...output]);
    return [castTo(b, bias ? b.add(y, alongChannels(b, widened(b, bias), count + 2)) : y, x.dtype)];
  }
}
