/** Sampling at a grid of points. Coordinates run from -1 to 1, and list the last axis first. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, NUMERIC } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { range, repeat } from '../../ir/shape.js';
import { imageShape } from '../conv/geometry.js';
import {
  castTo,
  declareShape,
  dimOf,
  entryOf,
  reshapeTo,
  shapeOf,
  sizeAs,
  sizeMath,
  swapAxes,
  widened,
} from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { cornersOf, cubicWeight, linearTaps, ramp, realTypeOf, sampleChannels, type Tap } from './interpolation.js';

const CUBIC_COEFFICIENT = -0.75;

export class GridSampleOp extends Op<typeof GridSampleOp.definition> {
  static readonly definition = define({
    type: 'GridSample',
    since: [16, 20, 22],
    inputs: ['x: T1', 'grid: T2'],
    outputs: ['y: T1'],
    types: { T1: NUMERIC, T2: FLOAT },
    attributes: {
      align_corners: attribute.flag(false),
      mode: attribute.oneOf('linear', 'nearest', 'cubic')('linear'),
      padding_mode: attribute.oneOf('zeros', 'border', 'reflection')('zeros'),
    },
  });

  /** Opset 16 says `bilinear` and `bicubic`. */
  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    const { mode } = node.attributes;
    if (typeof mode !== 'string') return node;
    return { ...node, attributes: { ...node.attributes, mode: mode.replace(/^bi/, '') } };
  }

  override lowestOpset(): number {
    return this.attrs.mode === 'cubic' || this.inputs[0]?.maybeShape?.length !== 4 ? 20 : 16;
  }

  /** Brings a position into the image, unless what is outside reads as zero. */
  private padded(b: GraphBuilder, position: Value, length: Value): Value {
    const { paddingMode, alignCorners } = this.attrs;
    if (paddingMode === 'zeros') return position;
    const last = b.sub(length, 1);
    if (paddingMode === 'border') return b.clip(position, 0, last);
    const [start, span] = alignCorners ? [0, b.max([last, 1])] : [-0.5, length];
    const offset = b.sub(position, start);
    const period = b.mul(span, 2);
    const phase = b.sub(offset, b.mul(b.floor(b.div(offset, period)), period));
    return b.clip(b.add(b.where(b.greater(phase, span), b.sub(period, phase), phase), start), 0, last);
  }

  private taps(b: GraphBuilder, coordinate: Value, length: Value): Tap[] {
    const { mode, alignCorners } = this.attrs;
    const shifted = b.add(coordinate, 1);
    const point = b.mul(alignCorners ? b.mul(shifted, b.sub(length, 1)) : b.sub(b.mul(shifted, length), 1), 0.5);
    if (mode === 'linear') return linearTaps(b, this.padded(b, point, length));
    if (mode === 'nearest') return [{ position: b.round(this.padded(b, point, length)), weight: undefined }];
    const below = b.stopGradient(b.floor(point));
    const fraction = b.sub(point, below);
    return range(-1, 3).map((step) => ({
      position: this.padded(b, b.add(below, step), length),
      weight: cubicWeight(b, step > 0 ? b.sub(step, fraction) : b.sub(fraction, step), CUBIC_COEFFICIENT),
    }));
  }

  override expand(b: GraphBuilder, { x, grid }: Inputs<GridSampleOp>): Value[] {
    const count = (x.maybeShape ?? grid.shape).length - 2;
    declareShape(grid, [imageShape(x, count)[0], ...repeat(null, count), count]);
    const type = realTypeOf(x);
    const sizes = range(0, count).map((axis) => dimOf(b, x, axis + 2));
    const points = reshapeTo(b, castTo(b, grid, type), [
      dimOf(b, x, 0),
      1,
      b.reduceProd(shapeOf(b, grid, 1, -1)),
      count,
    ]);
    const taps = sizes.map((size, axis) =>
      this.taps(b, b.gather(points, count - axis - 1, { axis: 3 }), sizeAs(b, size, type)),
    );
    const images = reshapeTo(b, castTo(b, x, type), [shapeOf(b, x, 0, 2), sizeMath(b, 'mul', ...sizes)]);
    const y = sampleChannels(b, images, cornersOf(b, taps, sizes));
    return [castTo(b, reshapeTo(b, y, [shapeOf(b, x, 0, 2), shapeOf(b, grid, 1, -1)]), x.dtype)];
  }
}

export class AffineGridOp extends Op<typeof AffineGridOp.definition> {
  static readonly definition = define({
    type: 'AffineGrid',
    since: [20],
    inputs: ['theta: T', 'size: int64'],
    outputs: ['grid: T'],
    types: { T: FLOAT },
    attributes: { align_corners: attribute.flag(false) },
    byValue: ['size'],
    sizeInputs: ['size'],
  });

  override expand(b: GraphBuilder, { theta, size }: Inputs<AffineGridOp>): Value[] {
    const rows = theta.maybeShape?.[1];
    const count = typeof rows === 'number' ? rows : size.dims[0] - 2;
    if (count !== 2 && count !== 3) fail('SHAPE_MISMATCH', 'a grid must have 2 or 3 spatial axes.');
    declareShape(theta, [null, count, count + 1]);
    declareShape(size, [count + 2]);
    // Each column of theta, shaped to broadcast against the grid.
    const columns = reshapeTo(b, swapAxes(b, widened(b, theta)), [
      dimOf(b, theta, 0),
      count + 1,
      ...repeat(1, count),
      count,
    ]);
    const column = (at: number) => b.gather(columns, at, { axis: 1 });
    const grid = range(0, count).reduce((sum, axis) => {
      const steps = entryOf(b, size, axis + 2);
      const length = sizeAs(b, steps, columns.dtype);
      const doubled = ramp(b, steps, 2, count - axis, columns.dtype);
      // As in PyTorch, the one point of an axis of length 1 is its middle.
      const span = this.attrs.alignCorners ? b.max([b.sub(length, 1), 1]) : length;
      return b.add(sum, b.mul(b.div(b.sub(doubled, b.sub(length, 1)), span), column(count - axis - 1)));
    }, column(count));
    return [castTo(b, grid, theta.dtype)];
  }
}
