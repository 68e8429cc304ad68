import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { range, repeat, sizeOf } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { type Geometry, isSame, windowGeometry } from '../conv/geometry.js';
import { marginsOf, removeMargins, spatialEntries, spatialSizes } from '../conv/margins.js';
import { doublesOf, forEachTap } from '../conv/taps.js';
import { FirstInputGradOp, forwardInShape, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { castTo, dimOf, iota, maybeEntries, reshapeTo, type Size, sizeMath, widened } from '../core/shape-tools.js';
import { lowestPoolOpset, POOL_ATTRIBUTES, type PoolAttributes, pooledShape, poolGeometry } from './window.js';

/** What each window's sum is divided by, in row-major order: the number of its taps that count, and at least 1. */
export function windowDivisors(geometry: Geometry, countIncludePad: boolean): number[] {
  const { input, output, kernel, strides, dilations, padsBegin, padsEnd } = geometry;
  return output.reduce<number[]>(
    (outer, length, axis) => {
      const [low, high] = countIncludePad ? [-padsBegin[axis], input[axis] + padsEnd[axis]] : [0, input[axis]];
      const counts = range(0, length).map((window) => {
        const start = window * strides[axis] - padsBegin[axis];
        const tapsBefore = (bound: number) =>
          Math.min(kernel[axis], Math.max(0, Math.ceil((bound - start) / dilations[axis])));
        return Math.max(1, tapsBefore(high) - tapsBefore(low));
      });
      return outer.flatMap((product) => counts.map((count) => product * count));
    },
    [1],
  );
}

/** `windowDivisors` as ops, shaped to broadcast against `y`, which has one element a window. */
export function divisorsFor(
  b: GraphBuilder,
  attrs: PoolAttributes & { readonly countIncludePad: boolean },
  geometry: Geometry,
  input: readonly Size[],
  y: Value,
): Value {
  const { kernel, strides, dilations, padsBegin, padsEnd } = geometry;
  const isPadded = isSame(attrs) || [...padsBegin, ...padsEnd].some((pad) => pad > 0);
  const isUniform = isSame(attrs) ? attrs.countIncludePad : !attrs.ceilMode && (attrs.countIncludePad || !isPadded);
  if (isUniform) return b.constant(sizeOf(kernel), y.dtype);
  const output = spatialSizes(b, y, geometry);
  const { begin } = marginsOf(b, attrs, geometry, { input, output, kernel });
  const counts = output.map((length, axis) => {
    const starts = b.mul(iota(b, length), strides[axis]);
    const tapsBefore = (bound: Size) =>
      b.clip(b.div(b.sub(sizeMath(b, 'add', bound, dilations[axis] - 1), starts), dilations[axis]), 0, kernel[axis]);
    const end = sizeMath(b, 'add', input[axis], begin[axis]);
    const count = attrs.countIncludePad
      ? tapsBefore(sizeMath(b, 'add', end, padsEnd[axis]))
      : b.sub(tapsBefore(end), tapsBefore(begin[axis]));
    return b.reshape(b.max([count, 1]), [-1, ...repeat(1, output.length - axis - 1)]);
  });
  return castTo(
    b,
    counts.reduce((product, count) => b.mul(product, count)),
    y.dtype,
  );
}

export class AveragePoolOp extends Op<typeof AveragePoolOp.definition> {
  static readonly definition = define({
    type: 'AveragePool',
    since: [1, 7, 10, 11, 19, 22],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: {
      ...POOL_ATTRIBUTES,
      dilations: since(19, attribute.ints()),
      count_include_pad: attribute.flag(false),
    },
  });

  get geometry(): Geometry {
    return poolGeometry(this.attrs, this.inputs[0] as Value);
  }

  override lowestOpset(): number {
    return lowestPoolOpset(this.attrs, this.inputs[0] as Value);
  }

  override setup({ x }: Inputs<AveragePoolOp>): ValueType[] {
    return [tensorType(x.dtype, pooledShape(this.attrs, x))];
  }

  override evaluate({ x }: Tensors<AveragePoolOp>): Tensor[] {
    const { geometry } = this;
    const { dims } = this.outputs[0];
    const totals = new Float64Array(checkDims(x.type, dims));
    const values = doublesOf(x);
    const inputSize = sizeOf(geometry.input);
    const outputSize = sizeOf(geometry.output);
    forEachTap(geometry, (_tap, runs, step) => {
      for (let from = 0, to = 0; to < totals.length; from += inputSize, to += outputSize) {
        for (const { output, input, length } of runs) {
          for (let o = to + output, i = from + input, end = o + length; o < end; o++, i += step) totals[o] += values[i];
        }
      }
    });
    const divisors = windowDivisors(geometry, this.attrs.countIncludePad);
    const means = totals.map((total, o) => total / divisors[o % outputSize]);
    return [tensorOf(x.type, means, dims)];
  }

  override getGradOps(): GradOp[] {
    return [new AveragePoolGradOp(this)];
  }
}

export class AveragePoolGradOp extends FirstInputGradOp<AveragePoolOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), shape: forwardInShape(0) };
  }

  get geometry(): Geometry {
    return this.geometryOf(this.inputs[1] as Value);
  }

  private inputShape(shape: Value) {
    return maybeEntries(shape) ?? repeat(null, this.attrs.kernelShape.length + 2);
  }

  private geometryOf(shape: Value): Geometry {
    return windowGeometry(this.attrs, this.inputShape(shape).slice(2), this.attrs.kernelShape);
  }

  override setup({ dy, shape }: GradInputs<AveragePoolGradOp>): ValueType[] {
    this.checkGradient(dy, [this.inputShape(shape)]);
    return [tensorType(dy.dtype, this.inputShape(shape))];
  }

  /** Spreads each window's share by a transposed convolution with ones, one channel at a time. */
  override expand(b: GraphBuilder, { dy, shape }: GradInputs<AveragePoolGradOp>): Value[] {
    const geometry = this.geometryOf(shape);
    const { kernel, strides, dilations } = geometry;
    const input = spatialEntries(b, shape, geometry);
    const output = spatialSizes(b, dy, geometry);
    const wide = widened(b, dy);
    const shares = b.div(wide, divisorsFor(b, this.attrs, geometry, input, wide));
    const planes = reshapeTo(b, shares, [sizeMath(b, 'mul', dimOf(b, dy, 0), dimOf(b, dy, 1)), 1, ...output]);
    const ones = b.expand(b.constant(1, wide.dtype), [1, 1, ...kernel]);
    const margins = marginsOf(b, this.attrs, geometry, { input, output, kernel });
    // Without the gap after the last window, an axis with no window at all would get a negative length.
    const gaps = strides.map((stride, axis) => Math.max(0, stride - (kernel[axis] - 1) * dilations[axis] - 1));
    const spread = b.convTranspose(planes, ones, { strides, dilations, outputPadding: gaps });
    const end = margins.end.map((margin, axis) => sizeMath(b, 'add', margin, gaps[axis]));
    const dx = removeMargins(b, spread, { begin: margins.begin, end });
    return [castTo(b, reshapeTo(b, dx, [shape]), dy.dtype)];
  }
}
