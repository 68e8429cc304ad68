/** Convolution and its two adjoints. Each of the three is the gradient of the other two. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { type Dim, range, type Shape, unifyDims } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardIn, forwardInShape, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import {
  declareShape,
  dimOf,
  maybeEntries,
  reshapeTo,
  shapeIn,
  sizeMath,
  swapAxes,
  zerosOfShape,
} from '../core/shape-tools.js';
import {
  type Geometry,
  imageShape,
  resultShape,
  transposedGeometry,
  WINDOW_ATTRIBUTES,
  windowGeometry,
} from './geometry.js';
import { addMargins, marginsOf, removeMargins, spatialEntries, spatialSizes } from './margins.js';
import { convolve, correlate, spread } from './taps.js';

export const CONV_DEFINITION = define({
  since: [1, 11, 22],
  type: 'Conv',
  inputs: ['x: T', 'w: T', 'bias?: T'],
  outputs: ['y: T'],
  types: { T: FLOAT },
  attributes: { ...WINDOW_ATTRIBUTES, group: attribute.int(1), kernel_shape: attribute.ints() },
});

/** Marks a Conv of whole numbers, whose sums a backend may not round. */
export const EXACT_TAG = 'exact';

const times = (dim: Dim, group: number): Dim => (typeof dim === 'number' ? dim * group : group === 1 ? dim : null);
/** The spatial sizes of a value that has as many axes as a kernel's shape. */
const spatialShape = (x: Value, like: Shape): Shape => imageShape(x, like.length - 2).slice(2);

/** Gives the shapes of the input and of the weights. One of the two tells the rank. */
function checkedShapes(x: Value, w: Value, group: number): [Shape, Shape] {
  const count = (w.maybeShape ?? x.shape).length - 2;
  const input = imageShape(x, count);
  const weights = imageShape(w, count);
  if (group >= 1 && typeof weights[0] === 'number' && weights[0] % group !== 0) {
    fail('SHAPE_MISMATCH', `${weights[0]} filters do not split into ${group} groups.`);
  }
  return [input, weights];
}

export class ConvOp extends Op<typeof CONV_DEFINITION> {
  static readonly definition = CONV_DEFINITION;

  get geometry(): Geometry {
    const { x, w } = this.nameInputs(this.inputs) as Inputs<ConvOp>;
    return windowGeometry(this.attrs, x.shape.slice(2), w.shape.slice(2));
  }

  override setup({ x, w, bias }: Inputs<ConvOp>): ValueType[] {
    const [[batch, channels, ...sizes], [filters, depth, ...kernel]] = checkedShapes(x, w, this.attrs.group);
    const geometry = windowGeometry(this.attrs, sizes, kernel);
    unifyDims(channels, times(depth, geometry.group));
    if (bias) declareShape(bias, [filters]);
    return [tensorType(x.dtype, [batch, filters, ...resultShape(this.attrs, geometry, sizes, geometry.output)])];
  }

  override evaluate({ x, w, bias }: Tensors<ConvOp>): Tensor[] {
    return [convolve(this.geometry, x, w, bias)];
  }

  override getGradOps(): GradOp[] {
    return [new ConvGradInputOp(this), ...parameterGradOps(this)];
  }
}

export class ConvTransposeOp extends Op<typeof ConvTransposeOp.definition> {
  static readonly definition = define({
    ...CONV_DEFINITION,
    type: 'ConvTranspose',
    attributes: { ...CONV_DEFINITION.attributes, output_padding: attribute.ints(), output_shape: attribute.ints() },
  });

  get geometry(): Geometry {
    const { x, w } = this.nameInputs(this.inputs) as Inputs<ConvTransposeOp>;
    return transposedGeometry(this.attrs, x.shape.slice(2), w.shape.slice(2));
  }

  override setup({ x, w, bias }: Inputs<ConvTransposeOp>): ValueType[] {
    const [[batch, channels, ...sizes], [filters, depth, ...kernel]] = checkedShapes(x, w, this.attrs.group);
    const geometry = transposedGeometry(this.attrs, sizes, kernel);
    const results = times(depth, geometry.group);
    unifyDims(channels, filters);
    if (bias) declareShape(bias, [results]);
    return [tensorType(x.dtype, [batch, results, ...resultShape(this.attrs, geometry, sizes, geometry.input)])];
  }

  override evaluate({ x, w, bias }: Tensors<ConvTransposeOp>): Tensor[] {
    return [spread(this.geometry, x, w, bias)];
  }

  override getGradOps(): GradOp[] {
    return [new ConvTransposeGradInputOp(this), ...parameterGradOps(this)];
  }
}

const parameterGradOps = (op: ConvOp | ConvTransposeOp): GradOp[] =>
  op.inputs[2] ? [new ConvGradWeightOp(op), new ConvGradBiasOp(op)] : [new ConvGradWeightOp(op)];

export class ConvGradInputOp extends FirstInputGradOp<ConvOp> {
  protected override get type(): string {
    return 'ConvGradInput';
  }

  override gradInputInfo() {
    return { dy: gradOut(0), w: forwardIn(1), shape: forwardInShape(0) };
  }

  get geometry(): Geometry {
    return this.geometryOf(this.nameInputs(this.inputs) as GradInputs<ConvGradInputOp>);
  }

  private geometryOf({ dy, w, shape }: GradInputs<ConvGradInputOp>): Geometry {
    return windowGeometry(this.attrs, this.inputShape(dy, shape).slice(2), spatialShape(w, dy.shape));
  }

  private inputShape(dy: Value, shape: Value): Shape {
    return typeof shape.maybeShape?.[0] === 'number' ? shapeIn(shape) : dy.shape.map(() => null);
  }

  override setup({ dy, w, shape }: GradInputs<ConvGradInputOp>): ValueType[] {
    if (w.maybeShape) this.checkGradient(dy, [this.inputShape(dy, shape), w]);
    return [tensorType(dy.dtype, this.inputShape(dy, shape))];
  }

  override evaluate({ dy, w }: Record<'dy' | 'w', Tensor>): Tensor[] {
    return [spread(this.geometry, dy, w)];
  }

  override expand(b: GraphBuilder, inputs: GradInputs<ConvGradInputOp>): Value[] {
    const { dy, w, shape } = inputs;
    const geometry = this.geometryOf(inputs);
    const { strides, dilations, group } = geometry;
    const output = spatialSizes(b, dy, geometry);
    const kernel = spatialSizes(b, w, geometry);
    const margins = marginsOf(b, this.attrs, geometry, { input: spatialEntries(b, shape, geometry), output, kernel });
    return [removeMargins(b, b.convTranspose(dy, w, { strides, dilations, group }), margins)];
  }
}

class ConvTransposeGradInputOp extends FirstInputGradOp<ConvTransposeOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), w: forwardIn(1), shape: forwardInShape(0) };
  }

  /** No window fits the gradient of what was spread from nothing. */
  override specialize(b: GraphBuilder, { dy, shape }: GradInputs<ConvTransposeGradInputOp>): Value[] | undefined {
    return maybeEntries(shape)?.includes(0) ? [zerosOfShape(b, shape, dy.dtype)] : undefined;
  }

  override expand(b: GraphBuilder, { dy, w, shape }: GradInputs<ConvTransposeGradInputOp>): Value[] {
    const unknown = dy.shape.slice(2).map(() => null);
    const geometry = transposedGeometry(this.attrs, unknown, spatialShape(w, dy.shape));
    const { strides, dilations, group } = geometry;
    const input = spatialSizes(b, dy, geometry);
    const kernel = spatialSizes(b, w, geometry);
    const margins = marginsOf(b, this.attrs, geometry, { input, output: spatialEntries(b, shape, geometry), kernel });
    // Conv pads by itself without a copy, and ignores a remainder of less than a stride.
    const pads = [...margins.begin, ...margins.end];
    if (pads.every((pad) => typeof pad === 'number') && pads.every((pad, at) => pad > -strides[at % strides.length])) {
      return [b.conv(dy, w, { strides, dilations, group, pads: pads.map((pad) => Math.max(0, pad)) })];
    }
    return [b.conv(addMargins(b, dy, margins), w, { strides, dilations, group })];
  }
}

/** `x` is always what the windows lie on, and `dy` has one element a window. For ConvTranspose they trade places. */
export class ConvGradWeightOp extends GradOp<ConvOp | ConvTransposeOp> {
  protected override get type(): string {
    return 'ConvGradWeight';
  }

  override gradInputInfo() {
    const [x, dy] = isOp(this.forward, 'Conv') ? [forwardIn(0), gradOut(0)] : [gradOut(0), forwardIn(0)];
    return { x, dy, shape: forwardInShape(1) };
  }

  override gradOutToNonGradIn(): number[] {
    return [1];
  }

  get geometry(): Geometry {
    return this.geometryOf(this.nameInputs(this.inputs) as GradInputs<ConvGradWeightOp>);
  }

  private geometryOf({ x, dy, shape }: GradInputs<ConvGradWeightOp>): Geometry {
    const weights = shapeIn(shape);
    return isOp(this.forward, 'Conv')
      ? windowGeometry(this.attrs, spatialShape(x, weights), weights.slice(2))
      : transposedGeometry(this.attrs, spatialShape(dy, weights), weights.slice(2));
  }

  override setup({ x, dy, shape }: GradInputs<ConvGradWeightOp>): ValueType[] {
    const [input, gradient] = isOp(this.forward, 'Conv') ? [x, dy] : [dy, x];
    if (input.maybeShape) this.checkGradient(gradient, [input, shapeIn(shape)]);
    return [tensorType(dy.dtype, shapeIn(shape))];
  }

  override evaluate({ x, dy }: Record<'x' | 'dy', Tensor>): Tensor[] {
    return [correlate(this.geometry, x, dy)];
  }

  /** A convolution of `x` by `dy`, in which batch and channels trade places, and so do strides and dilations. */
  override expand(b: GraphBuilder, inputs: GradInputs<ConvGradWeightOp>): Value[] {
    const { x, dy, shape } = inputs;
    const geometry = this.geometryOf(inputs);
    const { strides, dilations, group } = geometry;
    const input = spatialSizes(b, x, geometry);
    const output = spatialSizes(b, dy, geometry);
    const margins = marginsOf(b, this.attrs, geometry, { input, output, kernel: spatialEntries(b, shape, geometry) });
    const batch = dimOf(b, x, 0);
    const depth = sizeMath(b, 'div', dimOf(b, x, 1), group);
    const byGroup = swapAxes(b, reshapeTo(b, x, [batch, group, depth, ...input]), 0, 2);
    const images = addMargins(b, reshapeTo(b, byGroup, [depth, sizeMath(b, 'mul', batch, group), ...input]), margins);
    const filters = b.transpose(dy, { perm: [1, 0, ...range(2, strides.length + 2)] });
    return [swapAxes(b, b.conv(images, filters, { strides: dilations, dilations: strides, group }), 0, 1)];
  }
}

class ConvGradBiasOp extends GradOp<ConvOp | ConvTransposeOp> {
  protected override get type(): string {
    return 'ConvGradBias';
  }

  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override gradOutToNonGradIn(): number[] {
    return [2];
  }

  override expand(b: GraphBuilder, { dy }: GradInputs<ConvGradBiasOp>): Value[] {
    // The trailing axes go first: theirs is the sum that fuses with the ops before it.
    const planes = b.reduceSum(dy, range(2, dy.rank), { keepdims: false });
    return [b.reduceSum(planes, [0], { keepdims: false })];
  }
}
