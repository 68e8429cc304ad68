/** Fourier transforms. The last axis holds a real part, and may hold an imaginary one. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN, type NamedPorts, type OpDefinition } from '../../ir/definition.js';
import { FLOAT, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { type Dim, type Dims, normalizeAxis, repeat, sizeOf } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { aroundAxis, numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  FirstInputGradOp,
  forwardIn,
  forwardInShape,
  type GradInputs,
  type GradOp,
  gradOut,
  optional,
} from '../core/grad-op.js';
import {
  castTo,
  declareRank,
  declareShape,
  dimOf,
  int64s,
  iota,
  joinSizes,
  knownNumber,
  requireList,
  reshapeTo,
  shapeOf,
  sizeMath,
  swapAxes,
  widened,
  zerosOfShape,
} from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { complexZeros, fourierTransform, swapped } from './fft.js';

const DFT = define({
  type: 'DFT',
  since: [17, 20],
  inputs: ['x: T', 'length?: Tind', 'axis?: int64'],
  outputs: ['y: T'],
  types: { T: FLOAT, Tind: INDEX },
  attributes: { inverse: attribute.flag(false), onesided: attribute.flag(false) },
  byValue: ['length', 'axis'],
  movedToInput: { axis: 20 },
});

/** Up to this length, a product with the transform's matrix beats the plain FFT, and the matrix has at most 16 MB. */
const LONGEST_DENSE = 1024;
/** Past this length, the FFT's working rows would take gigabytes. */
const LONGEST = 2 ** 24;

const binsOf = (length: number): number => Math.floor(length / 2) + 1;

/** Computes by FFT. Plans use it for long transforms. */
class FastFourierOp extends Op<typeof DFT> {
  static readonly definition: OpDefinition = { ...DFT, domain: INTERNAL_DOMAIN, type: 'FFT', since: [1] };

  /** Whether the input is half a spectrum, and the result real. */
  get givesReal(): boolean {
    return this.attrs.inverse && this.attrs.onesided;
  }

  /** The axis and the length of the transform, as far as they are known. */
  protected extent({ x, length, axis: given }: NamedPorts<typeof DFT, Value>): { axis: number; length: Dim } {
    const axis = normalizeAxis(given ? (knownNumber(given) ?? requireList(given)[0]) : -2, x.rank);
    if (axis === x.rank - 1)
      fail('SHAPE_MISMATCH', 'the last axis holds the parts of a number, and cannot be transformed.');
    const size = x.shape[axis];
    const implied = !this.givesReal ? size : typeof size === 'number' ? 2 * (size - 1) : null;
    return { axis, length: length ? (knownNumber(length) ?? null) : implied };
  }

  override setup(inputs: NamedPorts<typeof DFT, Value>): ValueType[] {
    const { x } = inputs;
    const given = x.shape.at(-1);
    const parts = this.givesReal ? 1 : 2;
    if (x.rank < 2 || (typeof given === 'number' && given !== 1 && given !== 2)) {
      fail(
        'SHAPE_MISMATCH',
        'after the signal, there must be an axis of 1 for real numbers, or of 2 for complex ones.',
      );
    }
    if (inputs.axis && !inputs.axis.known) return [tensorType(x.dtype, [...repeat(null, x.rank - 1), parts])];
    const { axis, length } = this.extent(inputs);
    if (typeof length === 'number' && length < 1)
      fail('SHAPE_MISMATCH', `a transform cannot have the length ${length}.`);
    if (Number(length) > LONGEST) fail('LIMIT_EXCEEDED', `its length is ${length}, past the limit of ${LONGEST}.`);
    const isHalved = this.attrs.onesided && !this.givesReal;
    const size = !isHalved ? length : typeof length === 'number' ? binsOf(length) : null;
    return [tensorType(x.dtype, x.shape.with(axis, size).with(-1, parts))];
  }

  /** Transforms the lines of a tensor whose axes are [outer, along, inner, parts]. */
  protected transformed(values: ArrayLike<number>, [outer, along, inner, parts]: Dims, length: number): Float64Array {
    const { inverse, onesided } = this.attrs;
    const taken = Math.min(along, this.givesReal ? binsOf(length) : length);
    const given = onesided && !inverse ? binsOf(length) : length;
    const givenParts = this.givesReal ? 1 : 2;
    const result = new Float64Array(checkDims('float64', [outer, given, inner, givenParts]));
    const transform = fourierTransform(length);
    const scale = inverse ? 1 / length : 1;
    for (let line = 0; line < outer * inner; line++) {
      const at = (i: number, size: number) => (Math.floor(line / inner) * size + i) * inner + (line % inner);
      const row = complexZeros(length);
      for (let i = 0; i < taken; i++) {
        // In half a spectrum, a bin also stands for its mirror image, which adds the same real part.
        const weight = this.givesReal && i > 0 && 2 * i < length ? 2 * scale : scale;
        row.real[i] = weight * values[at(i, along) * parts];
        if (parts === 2) row.imaginary[i] = weight * values[at(i, along) * 2 + 1];
      }
      transform(inverse ? swapped(row) : row);
      for (let i = 0; i < given; i++) {
        result[at(i, given) * givenParts] = row.real[i];
        if (givenParts === 2) result[at(i, given) * 2 + 1] = row.imaginary[i];
      }
    }
    return result;
  }

  override evaluate({ x }: { x: Tensor }): Tensor[] {
    const { axis, length } = this.extent(this.nameInputs(this.inputs) as NamedPorts<typeof DFT, Value>);
    const layout = [...aroundAxis(x.dims.slice(0, -1), axis), ...x.dims.slice(-1)];
    return [tensorOf(x.type, this.transformed(numbersOf(x), layout, length as number), this.outputs[0].dims)];
  }
}

export class DFTOp extends FastFourierOp {
  static override readonly definition = DFT;

  /** The default axis was 1 while it was an attribute. */
  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    return node.opset < 20 ? { ...node, attributes: { axis: 1, ...node.attributes } } : node;
  }

  override specialize(b: GraphBuilder, inputs: Inputs<DFTOp>): readonly Value[] | undefined {
    if (Number(this.extent(inputs).length) <= LONGEST_DENSE) return undefined;
    return b.append(new FastFourierOp(this.attrs), [inputs.x, inputs.length, inputs.axis]);
  }

  /** The transform is linear, so its matrix is the transform of the unit vectors. That needs static sizes. */
  override expand(b: GraphBuilder, inputs: Inputs<DFTOp>): Value[] {
    const { x } = inputs;
    const { axis, length } = this.extent(inputs) as { axis: number; length: number };
    const along = Math.min(x.dims[axis], length);
    const parts = x.dims[x.rank - 1];
    const depth = along * parts;
    const units = Float64Array.from({ length: depth ** 2 }, (_, i) => Number(i % (depth + 1) === 0));
    const givenParts = this.givesReal ? 1 : 2;
    const given = this.attrs.onesided && !this.givesReal ? binsOf(length) : length;
    const lines = swapAxes(b, b.slice(widened(b, x), [0], [along], [axis]), axis, -2);
    const matrix = tensorOf(lines.dtype, this.transformed(units, [depth, along, 1, parts], length), [
      depth,
      given * givenParts,
    ]);
    const batch = lines.dims.slice(0, -2);
    const product = b.matMul(reshapeTo(b, lines, [sizeOf(batch), depth]), b.adopt(matrix));
    return [castTo(b, swapAxes(b, reshapeTo(b, product, [...batch, given, givenParts]), axis, -2), x.dtype)];
  }

  override lowestOpset(): number {
    return 20;
  }

  override getGradOps(): GradOp[] {
    return [new DFTGradOp(this)];
  }
}

class DFTGradOp extends FirstInputGradOp<DFTOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), shape: forwardInShape(0), length: optional(forwardIn(1)), axis: optional(forwardIn(2)) };
  }

  /** The adjoint is the opposite transform, rescaled, and then cut or padded to the shape of the input. */
  override expand(b: GraphBuilder, { dy, shape, length: given, axis }: GradInputs<DFTGradOp>): Value[] {
    const { inverse } = this.attrs;
    const position = axis ? b.reshape(axis, []) : int64s(b, -2);
    const length = given
      ? b.reshape(castTo(b, given, 'int64'), [])
      : b.gather(inverse ? shapeOf(b, dy) : shape, position);
    const opposite = b.dft(dy, length, position, { inverse: !inverse, onesided: this.forward.givesReal });
    let dx = b[inverse ? 'div' : 'mul'](opposite, castTo(b, length, dy.dtype));
    const have = shapeOf(b, opposite);
    const rank = shapeOf(b, shape);
    if (this.forward.givesReal) {
      const bins = b.add(b.div(length, 2), 1);
      const hasNoMirror = b.equal(b.mod(b.mul(b.range(0, bins, 1), 2), length), 0);
      const along = b.scatterElements(b.expand(int64s(b, 1), rank), b.reshape(position, [1]), b.reshape(bins, [1]));
      dx = b.where(b.reshape(hasNoMirror, along), dx, b.mul(dx, 2));
    }
    return [b.pad(dx, joinSizes(b, [zerosOfShape(b, rank, 'int64'), b.sub(shape, have)]))];
  }
}

export class STFTOp extends Op<typeof STFTOp.definition> {
  static readonly definition = define({
    type: 'STFT',
    since: [17],
    inputs: ['signal: T', 'step: Tind', 'window?: T', 'length?: Tind'],
    outputs: ['y: T'],
    types: { T: FLOAT, Tind: INDEX },
    attributes: { onesided: attribute.flag(true) },
    byValue: ['step', 'length'],
  });

  override expand(b: GraphBuilder, { signal, step, window, length }: Inputs<STFTOp>): Value[] {
    // PyTorch exports a real signal without its last axis.
    const x = declareRank(signal.maybeShape?.length === 2 ? b.unsqueeze(signal, [2]) : signal, 3);
    const sizeIn = (value: Value) => knownNumber(value) ?? b.reshape(castTo(b, value, 'int64'), [1]);
    const samples = dimOf(b, x, 1);
    const hop = sizeIn(step);
    const size = length ? sizeIn(length) : window ? dimOf(b, declareRank(window, 1), 0) : samples;
    if (window && typeof size === 'number') declareShape(window, [size]);
    const room = sizeMath(b, 'sub', samples, size);
    if ((typeof hop === 'number' && hop < 1) || (typeof room === 'number' && room < 0)) {
      fail('SHAPE_MISMATCH', 'the step must be positive, and a frame no longer than the signal.');
    }
    const starts = b.mul(iota(b, sizeMath(b, 'add', sizeMath(b, 'div', room, hop), 1)), hop);
    const frames = b.gather(x, b.add(b.unsqueeze(starts, [1]), iota(b, size)), { axis: 1 });
    return [b.dft(window ? b.mul(frames, b.unsqueeze(window, [1])) : frames, this.attrs)];
  }
}
