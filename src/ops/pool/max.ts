import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, integerRange, isFloat } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { type Geometry, imageShape, transposedGeometry } from '../conv/geometry.js';
import { spatialSizes } from '../conv/margins.js';
import { doublesOf, forEachTap } from '../conv/taps.js';
import { FirstInputGradOp, forwardIn, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { declareShape, joinSizes, reshapeTo, shapeOf, sizeMath, zerosOfShape } from '../core/shape-tools.js';
import { lowestPoolOpset, POOL_ATTRIBUTES, pooledShape, poolGeometry } from './window.js';

/** The offset in a whole tensor, with the axes of each channel reversed. */
function columnMajor(offset: number, sizes: Dims): number {
  let rest = offset;
  let reversed = 0;
  for (const size of sizes.toReversed()) [rest, reversed] = [Math.floor(rest / size), reversed * size + (rest % size)];
  return rest * sizeOf(sizes) + reversed;
}

export class MaxPoolOp extends Op<typeof MaxPoolOp.definition> {
  static readonly definition = define({
    type: 'MaxPool',
    since: [1, 8, 10, 11, 12, 22],
    inputs: ['x: T'],
    outputs: ['y: T', 'indices?: int64'],
    types: { T: [...FLOAT, 'int8', 'uint8'] },
    attributes: { ...POOL_ATTRIBUTES, storage_order: attribute.int(0) },
  });

  get geometry(): Geometry {
    return poolGeometry(this.attrs, this.inputs[0] as Value);
  }

  override lowestOpset(): number {
    return lowestPoolOpset(this.attrs, this.inputs[0] as Value);
  }

  override setup({ x }: Inputs<MaxPoolOp>): ValueType[] {
    const shape = pooledShape(this.attrs, x);
    return [tensorType(x.dtype, shape), tensorType('int64', shape)];
  }

  /** The first maximum wins, and NaN beats all numbers. A window that holds only padding has the index -1. */
  override evaluate({ x }: Tensors<MaxPoolOp>): Tensor[] {
    const { geometry } = this;
    const { dims } = this.outputs[0];
    const values = doublesOf(x);
    const inputSize = sizeOf(geometry.input);
    const outputSize = sizeOf(geometry.output);
    const least = isFloat(x.type) ? -Infinity : Number(integerRange(x.type)[0]);
    const best = new Float64Array(checkDims(x.type, dims)).fill(least);
    const winners = new Int32Array(best.length).fill(-1);
    forEachTap(geometry, (_tap, runs, step) => {
      for (let from = 0, to = 0; to < best.length; from += inputSize, to += outputSize) {
        for (const { output, input, length } of runs) {
          for (let o = to + output, i = from + input, end = o + length; o < end; o++, i += step) {
            if (winners[o] >= 0 && (values[i] <= best[o] || Number.isNaN(best[o]))) continue;
            best[o] = values[i];
            winners[o] = i;
          }
        }
      }
    });
    const y = tensorOf(x.type, best, dims);
    if (this.outputs.length === 1) return [y];
    const indices = this.attrs.storageOrder
      ? winners.map((i) => (i < 0 ? i : columnMajor(i, geometry.input)))
      : winners;
    return [y, tensorOf('int64', indices, dims)];
  }

  override getGradOps(): GradOp[] {
    return [new MaxPoolGradOp(this)];
  }
}

/** Zeros of `shape`, with each value at its offset. */
function scatterFlat(b: GraphBuilder, values: Value, offsets: Value, shape: Value, reduction: 'add' | 'none'): Value {
  const zeros = zerosOfShape(b, b.reduceProd(shape), values.dtype);
  const flat = b.scatterElements(zeros, b.reshape(offsets, [-1]), b.reshape(values, [-1]), { reduction });
  return reshapeTo(b, flat, [shape]);
}

export class MaxPoolGradOp extends FirstInputGradOp<MaxPoolOp> {
  override gradInputInfo() {
    return { x: forwardIn(0), dy: gradOut(0) };
  }

  get geometry(): Geometry {
    return poolGeometry(this.attrs, this.inputs[0] as Value);
  }

  override setup({ x, dy }: GradInputs<MaxPoolGradOp>): ValueType[] {
    if (x.maybeShape) this.checkGradient(dy, [x]);
    return [x.type];
  }

  override expand(b: GraphBuilder, { x, dy }: GradInputs<MaxPoolGradOp>): Value[] {
    const [, winners] = b.append(new MaxPoolOp({ ...this.attrs, storageOrder: 0 }), [x], 2);
    // A window of padding alone has the index -1, so it adds to one spare element at the end.
    const shape = shapeOf(b, x);
    const sums = scatterFlat(b, dy, winners, b.add(b.reduceProd(shape), 1), 'add');
    return [reshapeTo(b, b.slice(sums, [0], [-1]), [shape])];
  }
}

export class MaxUnpoolOp extends Op<typeof MaxUnpoolOp.definition> {
  static readonly definition = define({
    type: 'MaxUnpool',
    since: [9, 11, 22],
    inputs: ['x: T', 'indices: int64', 'shape?: int64'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { kernel_shape: attribute.ints(REQUIRED), pads: attribute.ints(), strides: attribute.ints() },
    byValue: ['shape'],
    sizeInputs: ['shape'],
  });

  /** The indices are offsets in the result, whichever way its shape is given: MaxPool made them for that shape. */
  override expand(b: GraphBuilder, { x, indices, shape }: Inputs<MaxUnpoolOp>): Value[] {
    const { kernelShape, pads } = this.attrs;
    const count = kernelShape.length;
    const pooled = imageShape(x, count);
    declareShape(indices, pooled);
    const geometry = transposedGeometry(this.attrs, pooled.slice(2), kernelShape);
    const sizes = spatialSizes(b, x, geometry).map((size, axis) => {
      const stride = geometry.strides[axis];
      const rest = kernelShape[axis] - stride - geometry.padsBegin[axis] - (pads?.[axis + count] ?? 0);
      return sizeMath(b, 'add', sizeMath(b, 'mul', size, stride), rest);
    });
    if (shape) declareShape(shape, [count + 2]);
    return [scatterFlat(b, x, indices, shape ?? joinSizes(b, [shapeOf(b, x, 0, 2), ...sizes]), 'none')];
  }
}
