/** Builds one compute shader over views. Every size, stride and offset is an argument. */
import { DTYPES, type DType, isHalf } from '../../../ir/dtype.js';
import type { Scalar } from '../../../ir/scalar.js';
import { shiftLeft, shiftRight } from '../../../kernels/math/bits.js';
import { retype, unguarded } from '../../../kernels/math/marks.js';
import type { View } from '../../../kernels/schedule.js';
import { isPositions, type Readable } from '../../../kernels/template/readable.js';
import { type Buffer, bufferOf, type Touch } from '../../compiled/steps.js';
import { Storage } from '../storage.js';
import { type GpuLowering, GroupBuilder } from './builder.js';
import type { Port } from './program.js';

/** The offset of each of some views at one position. */
export type Offsets = ReadonlyMap<View, Scalar>;

export const offsetIn = (offsets: Offsets, view: View): Scalar => offsets.get(view) as Scalar;

/** A constant of one element travels as an argument, and takes no binding. */
export const isInlined = (view: View): boolean => bufferOf(view).data?.size === 1;
const IN_WORDS = new Storage(false);

/** The type of the word, or the two, in which an element lies. */
const wordType = (type: DType): DType => (isHalf(type) ? 'uint16' : type === 'bool' ? 'int32' : type);

function fromWord(word: Scalar, type: DType): Scalar {
  if (isHalf(type)) return word.bitcast(type);
  return type === 'bool' ? word.cast(type) : word;
}

/** As few axes as visit the same elements of all views in the same order, each with its stride in every view. */
function jointAxes(views: readonly View[], axes: readonly number[]): { size: number; strides: number[] }[] {
  const joint: { size: number; strides: number[] }[] = [];
  for (const axis of axes.filter((axis) => views[0].dims[axis] !== 1)) {
    const size = views[0].dims[axis];
    const strides = views.map((view) => view.strides[axis]);
    const outer = joint.at(-1);
    if (outer && strides.every((stride, i) => outer.strides[i] === stride * size))
      Object.assign(outer, { size: outer.size * size, strides });
    else joint.push({ size, strides });
  }
  return joint;
}

export class Shader extends GroupBuilder {
  readonly ports = new Map<Buffer, Port>();
  readonly touches: Touch[] = [];

  constructor(
    code: GpuLowering,
    private readonly storage: Storage,
  ) {
    super(code);
  }

  /** The views at their first elements. They must have the same dims. */
  start(views: readonly View[]): Offsets {
    return new Map(views.map((view) => [view, this.size(view.offset)]));
  }

  #moved(from: Offsets, steps: Scalar, strides: readonly number[]): Offsets {
    const move = (offset: Scalar, stride: number) =>
      stride === 0 ? offset : this.let(offset.add(steps.mul(this.size(stride))));
    return new Map(Array.from(from, ([view, offset], i) => [view, move(offset, strides[i])]));
  }

  /** Goes on to the `index`th position of some axes, the last of which counts fastest. */
  advance(from: Offsets, axes: readonly number[], index: Scalar): Offsets {
    const joint = jointAxes([...from.keys()], axes);
    let offsets = from;
    let rest = index;
    for (const { size, strides } of joint.slice(1).reverse()) {
      const { quotient, remainder } = this.divide(rest, this.size(size));
      offsets = this.#moved(offsets, remainder, strides);
      rest = quotient;
    }
    return joint.length > 0 ? this.#moved(offsets, rest, joint[0].strides) : offsets;
  }

  /** Visits every position of some axes, with no division. */
  visit(from: Offsets, axes: readonly number[], body: (offsets: Offsets) => void): void {
    const nested = jointAxes([...from.keys()], axes).reduceRight(
      (inner, { size, strides }) =>
        (offsets: Offsets) =>
          this.for(0, this.size(size), (i) => inner(this.#moved(offsets, i, strides))),
      body,
    );
    nested(from);
  }

  #port(view: View, access: 'read' | 'write'): Port {
    const buffer = bufferOf(view);
    const element = this.storage.isNativeHalf(view.dtype) ? 'float16' : 'word';
    const port = this.ports.get(buffer) ?? { space: 'buffer', element, isWritten: false };
    this.ports.set(buffer, port);
    port.isWritten ||= access === 'write';
    if (!this.touches.some((touch) => touch.view === view && touch.access === access))
      this.touches.push({ view, access });
    return port;
  }

  /** An element of a constant that is narrower than a word, as the word that a computed buffer would hold. */
  #unpack(port: Port, offset: Scalar, storedType: DType): Scalar {
    const { bits, kind } = DTYPES[storedType];
    const inWord = 32 / bits;
    const word = this.loadFrom(port, shiftRight(offset, Math.log2(inWord)), kind === 'int' ? 'int32' : 'uint32');
    const bitsAbove = offset
      .and(inWord - 1)
      .mul(bits)
      .from(32 - bits);
    return shiftRight(unguarded(shiftLeft(word, bitsAbove.cast(word.type))), 32 - bits).cast('int32');
  }

  load(view: View, offset: Scalar): Scalar {
    const { dtype } = view;
    if (isPositions(view)) return offset;
    const { data, storedType } = bufferOf(view);
    if (data && isInlined(view)) {
      const words = new Int32Array(IN_WORDS.encode(data).slice().buffer);
      return fromWord(this.argument([...words], wordType(dtype)), dtype);
    }
    const port = this.#port(view, 'read');
    if (port.element === 'float16') return this.loadFrom(port, offset, dtype);
    if (storedType && this.storage.isWidened(storedType))
      return fromWord(retype(this.#unpack(port, offset, storedType), wordType(dtype)), dtype);
    return fromWord(this.loadFrom(port, offset, wordType(dtype)), dtype);
  }

  /** `offsets` must have all the operand's layouts. */
  read(operand: Readable, offsets: Offsets, shift?: Scalar): Scalar {
    const { decoder, bounds = [], fill = 0 } = operand;
    if (decoder) {
      const load = (view: View, position: readonly Scalar[]) => {
        const strides = view.strides.map((stride) => this.size(stride));
        return this.load(view, this.offset(position, strides).add(this.size(view.offset)));
      };
      const position = decoder.positions.map((view) => offsetIn(offsets, view));
      return decoder.read(load, position);
    }
    const offset = shift ? offsetIn(offsets, operand).add(shift) : offsetIn(offsets, operand);
    if (bounds.length === 0) return this.load(operand, offset);
    // As an unsigned number, a negative position is too large.
    const exists = bounds
      .map(({ position, size }) => offsetIn(offsets, position).cast('uint32').less(this.size(size).cast('uint32')))
      .reduce((all, one) => all.and(one));
    return exists.select(this.load(operand, exists.select(offset, 0)), fill);
  }

  store(view: View, offset: Scalar, value: Scalar): void {
    const { dtype } = view;
    const port = this.#port(view, 'write');
    // A GPU may round either way, so it gets a value that needs no rounding.
    if (port.element === 'float16') this.storeTo(port, offset, value.cast(dtype));
    else if (isHalf(dtype)) this.storeTo(port, offset, value.bitcast('uint16'));
    else this.storeTo(port, offset, dtype === 'bool' ? value.cast('int32') : value);
  }
}
