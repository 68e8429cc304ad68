/** A product with weights of 2, 4 or 8 bits, which have a scale for each block along the depth. */
import { alwaysStated, attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type DType, FLOAT, isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { isStatic, sizeOf, unifyDims } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardIn, type GradInputs, type GradOp, gradOut, optional } from '../core/grad-op.js';
import { castTo, declareShape, dimOf, joinSizes, shapeOf, widened } from '../core/shape-tools.js';
import { type FileNode, withoutDefaults } from '../core/upgrade.js';
import { BlockMatMulOp, BlockMatMulTransposedOp } from './block-mat-mul.js';
import { MICROSOFT } from './domain.js';
import { checkPositive, fieldsOf, firstColumns, unpacked, WEIGHT_LAYOUT } from './fields.js';

/** The `accuracy_level` that lets the input be rounded to int8. The levels below it all compute in float32 here. */
const INT8_ACCURACY = 4;

type Attributes = MatMulNBitsOp['attrs'];
type Weights = Record<'weights' | 'scales', Value> & Partial<Record<'zeroPoints' | 'blockOf', Value>>;

const blocksOf = ({ K: depth, blockSize }: Attributes): number => Math.ceil(depth / blockSize);
/** Empty weights stand for a projection that is left out, such as an adapter's until one is fed. */
const isLeftOut = ({ weights }: Weights): boolean => !!weights.maybeShape?.includes(0);

function checkWeights(attrs: Attributes, { weights, scales, zeroPoints }: Weights): void {
  const { N: outputs, blockSize, bits } = attrs;
  const blocks = blocksOf(attrs);
  const check = (value: Value, each: number, what: string) => {
    if (!isStatic(value.maybeShape) || sizeOf(value.dims) === outputs * each) return;
    const layout = `${outputs} outputs with ${blocks} blocks of ${blockSize} ${bits}-bit weights`;
    fail('SHAPE_MISMATCH', `${layout} take ${outputs * each} ${what}, not ${sizeOf(value.dims)}.`);
  };
  check(weights, blocks * Math.ceil((blockSize * bits) / 8), 'bytes');
  check(scales, blocks, 'scales');
  if (zeroPoints && isFloat(zeroPoints.dtype)) check(zeroPoints, blocks, 'zero points');
  else if (zeroPoints) check(zeroPoints, Math.ceil((blocks * bits) / 8), 'bytes of zero points');
}

/** [outputs, blocks]. */
function zerosOf(b: GraphBuilder, attrs: Attributes, zeroPoints: Value, type: DType): Value {
  const rows = b.reshape(zeroPoints, [attrs.N, -1]);
  const amounts = isFloat(rows.dtype)
    ? rows
    : firstColumns(b, unpacked(b, rows, fieldsOf(attrs.bits)), blocksOf(attrs));
  return castTo(b, amounts, type);
}

/** The weights as floats: [outputs, depth]. */
function dequantized(b: GraphBuilder, attrs: Attributes, inputs: Weights, type: DType): Value {
  const { weights, scales, zeroPoints, blockOf } = inputs;
  const { K: depth, N: outputs, blockSize, bits } = attrs;
  const blocks = blocksOf(attrs);
  const rows = (value: Value) => b.reshape(value, [outputs, -1]);
  const spread = (parameter: Value) => {
    const perBlock = b.reshape(parameter, [outputs, blocks, 1]);
    return blockOf ? b.gather(perBlock, blockOf, { axis: 1 }) : perBlock;
  };
  const padded = b.reshape(castTo(b, unpacked(b, rows(weights), fieldsOf(bits)), type), [outputs, blocks, blockSize]);
  const levels = blockOf ? b.unsqueeze(firstColumns(b, rows(padded), dimOf(b, blockOf, 0)), [2]) : padded;
  const centred = b.sub(levels, zeroPoints ? spread(zerosOf(b, attrs, zeroPoints, type)) : 2 ** (bits - 1));
  return firstColumns(b, rows(b.mul(centred, spread(castTo(b, scales, type)))), depth);
}

/** Gives nothing for weights that kernels cannot read as they are. */
function inBlocks(b: GraphBuilder, Product: typeof BlockMatMulOp, attrs: Attributes, x: Value, inputs: Weights) {
  const { weights, scales, zeroPoints, blockOf } = inputs;
  const { K: depth, N: outputs, blockSize, bits, accuracyLevel } = attrs;
  const areSized = [weights, scales, zeroPoints].every((input) => !input || isStatic(input.maybeShape));
  if (x.dtype === 'float64' || blockOf || (blockSize * bits) % 32 !== 0 || !areSized || isLeftOut(inputs))
    return undefined;
  const allowsRounding = accuracyLevel === INT8_ACCURACY;
  return b.append(new Product({ bits, depth, blockSize, zero: 2 ** (bits - 1), allowsRounding }), [
    widened(b, x),
    b.reshape(weights, [outputs, -1]),
    widened(b, b.reshape(scales, [outputs, -1])),
    zeroPoints && zerosOf(b, attrs, zeroPoints, 'float32'),
  ])[0];
}

const finished = (b: GraphBuilder, product: Value, { x, bias }: Inputs<MatMulNBitsOp>): Value[] => [
  castTo(b, bias ? b.add(product, widened(b, bias)) : product, x.dtype),
];

export class MatMulNBitsOp extends Op<typeof MatMulNBitsOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MatMulNBits',
    inputs: ['x: T', 'weights: uint8', 'scales: T', 'zeroPoints?: TZ', 'blockOf?: int32', 'bias?: T'],
    outputs: ['y: T'],
    types: { T: FLOAT, TZ: ['uint8', ...FLOAT] },
    // onnxruntime 1.21 requires `bits`.
    attributes: { ...WEIGHT_LAYOUT, bits: alwaysStated(attribute.int(4)), accuracy_level: attribute.int(0) },
  });

  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    return withoutDefaults(node, { weight_prepacked: 0 });
  }

  override setup(inputs: Inputs<MatMulNBitsOp>): ValueType[] {
    const { x, bias } = inputs;
    const { K: depth, N: outputs, blockSize, bits } = this.attrs;
    checkPositive({ K: depth, N: outputs, block_size: blockSize });
    fieldsOf(bits);
    if (!isLeftOut(inputs)) checkWeights(this.attrs, inputs);
    if (bias) declareShape(bias, [outputs]);
    if (!x.maybeShape) return [tensorType(x.dtype)];
    unifyDims(x.shape.at(-1) ?? 1, depth);
    return [tensorType(x.dtype, [...x.shape.slice(0, -1), outputs])];
  }

  override specialize(b: GraphBuilder, inputs: Inputs<MatMulNBitsOp>): Value[] | undefined {
    const product = inBlocks(b, BlockMatMulOp, this.attrs, inputs.x, inputs);
    return product && finished(b, product, inputs);
  }

  override expand(b: GraphBuilder, inputs: Inputs<MatMulNBitsOp>): Value[] {
    const { x, bias } = inputs;
    if (isLeftOut(inputs))
      return [b.expand(bias ?? b.constant(0, x.dtype), joinSizes(b, [shapeOf(b, x, 0, -1), this.attrs.N]))];
    const wide = widened(b, x);
    return finished(b, b.matMul(wide, b.transpose(dequantized(b, this.attrs, inputs, wide.dtype))), inputs);
  }

  override getGradOps(): GradOp[] {
    return [new MatMulNBitsGradOp(this)];
  }

  /** Only the input's gradient is worth a kernel. Weights whose size is open may turn out to be left out. */
  override expandsForGradientOf(position: number): boolean {
    const { maybeShape } = this.inputs[1] as Value;
    return position !== 0 || !isStatic(maybeShape) || maybeShape.includes(0);
  }
}

/** The rounding of the input, where the forward op does any, lets the gradient through. */
export class MatMulNBitsGradOp extends FirstInputGradOp<MatMulNBitsOp> {
  override gradInputInfo() {
    return {
      dy: gradOut(0),
      weights: forwardIn(1),
      scales: forwardIn(2),
      zeroPoints: optional(forwardIn(3)),
      blockOf: optional(forwardIn(4)),
    };
  }

  override specialize(b: GraphBuilder, inputs: GradInputs<MatMulNBitsGradOp>): Value[] | undefined {
    checkWeights(this.attrs, inputs);
    const product = inBlocks(b, BlockMatMulTransposedOp, this.attrs, inputs.dy, inputs);
    return product && [castTo(b, product, inputs.dy.dtype)];
  }

  override expand(b: GraphBuilder, inputs: GradInputs<MatMulNBitsGradOp>): Value[] {
    const wide = widened(b, inputs.dy);
    return [castTo(b, b.matMul(wide, dequantized(b, this.attrs, inputs, wide.dtype)), inputs.dy.dtype)];
  }
}
