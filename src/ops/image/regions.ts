/**
 * Pools over regions of interest. Each splits a region into bins, and reads every bin at as many points as the largest
 * needs. Those values have the shape `[regions, rows, columns, points down, points across, channels]`.
 */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { perAxis } from '../conv/geometry.js';
import {
  castTo,
  declareRank,
  declareShape,
  dimOf,
  iota,
  reshapeTo,
  type Size,
  sizeAs,
  sizeMath,
  widened,
} from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { type Corner, cornersOf, linearTaps, ramp, weighted } from './interpolation.js';

const POINT_AXES = [3, 4];
const byRegion = (b: GraphBuilder, vector: Value): Value => b.unsqueeze(vector, [1, 2, 3, 4, 5]);
const column = (b: GraphBuilder, rois: Value, at: number): Value => byRegion(b, b.gather(rois, at, { axis: 1 }));
/** The greatest of some counts, and at least 1. */
const mostOf = (b: GraphBuilder, counts: Value): Size =>
  castTo(b, b.reduceMax(b.concat([b.reshape(counts, [-1]), [1]], { axis: 0 })), 'int64');

/** Gives a function that reads all channels at a corner, in the image that each region names. */
function readerOf(b: GraphBuilder, x: Value, images: Value): (corner: Corner) => Value {
  const batch = dimOf(b, x, 0);
  const channels = dimOf(b, x, 1);
  const height = dimOf(b, x, 2);
  const width = dimOf(b, x, 3);
  const plane = sizeMath(b, 'mul', height, width);
  const pixels = reshapeTo(b, b.transpose(x, { perm: [0, 2, 3, 1] }), [sizeMath(b, 'mul', batch, plane), channels]);
  const starts = byRegion(b, b.gather(b.mul(iota(b, batch, 'int32'), sizeAs(b, plane, 'int32')), images));
  return (corner) => weighted(b, b.gather(pixels, b.squeeze(b.add(starts, corner.offset), [5])), corner);
}

/** The maximum of each bin's points that count, or 0 if none does. */
function binMaxima(b: GraphBuilder, values: Value, counts: Value): Value {
  const maxima = b.reduceMax(b.where(counts, values, -Infinity), POINT_AXES);
  return b.where(b.greater(b.reduceMax(castTo(b, counts, 'float32'), POINT_AXES), 0), maxima, 0);
}

const channelsFirst = (b: GraphBuilder, bins: Value, like: Value): Value =>
  castTo(b, b.transpose(b.squeeze(bins, POINT_AXES), { perm: [0, 3, 1, 2] }), like.dtype);

export class RoiAlignOp extends Op<typeof RoiAlignOp.definition> {
  static readonly definition = define({
    type: 'RoiAlign',
    since: [10, 16, 22],
    inputs: ['x: T', 'rois: T', 'batchIndices: int64'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: {
      coordinate_transformation_mode: attribute.oneOf('half_pixel', 'output_half_pixel')('half_pixel'),
      mode: attribute.oneOf('avg', 'max')('avg'),
      output_height: attribute.int(1),
      output_width: attribute.int(1),
      sampling_ratio: attribute.int(0),
      spatial_scale: attribute.float(1),
    },
  });

  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    if (node.opset >= 16) return node;
    return { ...node, attributes: { coordinate_transformation_mode: 'output_half_pixel', ...node.attributes } };
  }

  /** The points along the rows (axis 0) or the columns, how many each bin has, and which of them count. */
  private pointsAlong(b: GraphBuilder, rois: Value, axis: number, bins: number, size: Size) {
    const { coordinateTransformationMode, samplingRatio, spatialScale } = this.attrs;
    const isAligned = coordinateTransformationMode === 'half_pixel';
    const type = rois.dtype;
    const [start, end] = [1, 3].map((at) =>
      b.sub(b.mul(column(b, rois, at - axis), spatialScale), isAligned ? 0.5 : 0),
    );
    const bin = b.div(isAligned ? b.sub(end, start) : b.max([b.sub(end, start), 1]), bins);
    const wanted = samplingRatio > 0 ? byRegion(b, b.constant([samplingRatio], type)) : b.stopGradient(b.ceil(bin));
    const steps = ramp(b, samplingRatio > 0 ? samplingRatio : mostOf(b, wanted), 1, 2 - axis, type);
    const count = b.max([wanted, 1]);
    const within = b.div(b.mul(b.add(steps, 0.5), bin), count);
    const points = b.add(b.add(start, b.mul(ramp(b, bins, 1, 4 - axis, type), bin)), within);
    // A point up to one pixel outside reads the edge. One further out is moved to where it reads zero.
    const length = sizeAs(b, size, type);
    const isNear = b.and(b.greaterOrEqual(points, -1), b.lessOrEqual(points, length));
    const taps = linearTaps(b, b.where(isNear, b.clip(points, 0, b.sub(length, 1)), -2));
    return { taps, count, counts: b.less(steps, wanted) };
  }

  override expand(b: GraphBuilder, { x, rois, batchIndices }: Inputs<RoiAlignOp>): Value[] {
    const { mode, outputHeight, outputWidth, samplingRatio } = this.attrs;
    if (outputHeight < 1 || outputWidth < 1 || samplingRatio < 0) {
      fail('INVALID_ATTRIBUTE', 'its output sizes must be 1 or more, and "sampling_ratio" 0 or more.');
    }
    declareShape(rois, [declareRank(batchIndices, 1).shape[0], 4]);
    const sizes = [2, 3].map((axis) => dimOf(b, declareRank(x, 4), axis));
    const [rows, columns] = [outputHeight, outputWidth].map((bins, axis) =>
      this.pointsAlong(b, widened(b, rois), axis, bins, sizes[axis]),
    );
    const terms = cornersOf(b, [rows.taps, columns.taps], sizes).map(readerOf(b, widened(b, x), batchIndices));
    const counts = b.and(rows.counts, columns.counts);
    // ONNX's tests and onnxruntime take the maximum of the weighted corners, not of the interpolated points.
    if (mode === 'max') return [channelsFirst(b, binMaxima(b, b.max(terms), counts), x)];
    const sums = b.reduceSum(b.where(counts, b.sum(terms), 0), POINT_AXES);
    return [channelsFirst(b, b.div(sums, b.mul(rows.count, columns.count)), x)];
  }
}

export class MaxRoiPoolOp extends Op<typeof MaxRoiPoolOp.definition> {
  static readonly definition = define({
    type: 'MaxRoiPool',
    since: [1, 22],
    inputs: ['x: T', 'rois: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { pooled_shape: attribute.ints(REQUIRED), spatial_scale: attribute.float(1) },
  });

  override expand(b: GraphBuilder, { x, rois }: Inputs<MaxRoiPoolOp>): Value[] {
    declareShape(rois, [null, 5]);
    const boxes = b.stopGradient(castTo(b, rois, 'float32'));
    const sizes = [2, 3].map((axis) => dimOf(b, declareRank(x, 4), axis));
    const taps = perAxis('pooled_shape', this.attrs.pooledShape, 2, 1).map((bins, axis) => {
      const [start, end] = [2, 4].map((at) => {
        const scaled = b.mul(column(b, boxes, at - axis), this.attrs.spatialScale);
        return b.mul(b.sign(scaled), b.floor(b.add(b.abs(scaled), 0.5)));
      });
      const bin = b.div(b.max([b.add(b.sub(end, start), 1), 1]), bins);
      const steps = ramp(b, bins, 1, 4 - axis, 'float32');
      const [first, last] = [b.floor(b.mul(steps, bin)), b.ceil(b.mul(b.add(steps, 1), bin))].map((edge) =>
        b.clip(b.add(edge, start), 0, sizeAs(b, sizes[axis], 'float32')),
      );
      const positions = b.add(first, ramp(b, mostOf(b, b.sub(last, first)), 1, 2 - axis, 'float32'));
      return [{ position: b.where(b.less(positions, last), positions, -1), weight: undefined }];
    });
    const [corner] = cornersOf(b, taps, sizes);
    const read = readerOf(b, widened(b, x), castTo(b, b.gather(boxes, 0, { axis: 1 }), 'int64'));
    return [channelsFirst(b, binMaxima(b, read(corner), corner.isInside), x)];
  }
}
