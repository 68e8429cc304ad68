/**
 * Writes one compute shader. Every size, stride and offset goes into a uniform, so the text is the same for all shapes,
 * and is the key of its pipeline. The body sees `group`, the number of its workgroup, and `thread`.
 */
import { DTYPES, type DType, isBigInt, isHalf } from '../../../ir/dtype.js';
import { fail } from '../../../ir/errors.js';
import { Scalar } from '../../../ir/scalar.js';
import { retype } from '../../../kernels/math/marks.js';
import { simplify } from '../../../kernels/math/simplify.js';
import type { View } from '../../../kernels/schedule.js';
import { type Buffer, bufferOf, type Touch } from '../../compiled/steps.js';
import { Storage } from '../storage.js';
import { expressionOf, operandsOf, typeName } from './expressions.js';
import { isPositions, type Operand } from './operand.js';

/** Every WebGPU device allows this many invocations in a workgroup. */
export const WORKGROUP_SIZE = 256;

/** The offset of each of some views at one position, as WGSL. */
export type Place = ReadonlyMap<View, string>;

/** A buffer that the shader calls `port` and its number. */
export interface Port {
  readonly buffer: Buffer;
  readonly element: 'u32' | 'f16';
  isWritten: boolean;
}

/** A constant of one element travels in the uniform, and takes no binding. */
export const isInlined = (view: View): boolean => bufferOf(view).data?.size === 1;
const IN_WORDS = new Storage(false);

/** An element of a constant that is narrower than a word, as the word that a computed buffer would hold. */
function widened(port: string, offset: string, type: DType): string {
  const { bits, kind } = DTYPES[type];
  const inWord = 32 / bits;
  const word = `bitcast<${kind === 'int' ? 'i32' : 'u32'}>(${port}[u32(${offset}) / ${inWord}])`;
  return `bitcast<u32>(extractBits(${word}, u32(${offset}) % ${inWord} * ${bits}, ${bits}))`;
}

/** As few axes as visit the same elements of all views in the same order, each with its stride in every view. */
function jointAxes(views: readonly View[], axes: readonly number[]): { size: number; strides: number[] }[] {
  const joint: { size: number; strides: number[] }[] = [];
  for (const axis of axes.filter((axis) => views[0].dims[axis] !== 1)) {
    const [size, strides, outer] = [views[0].dims[axis], views.map((view) => view.strides[axis]), joint.at(-1)];
    if (outer && strides.every((stride, i) => outer.strides[i] === stride * size))
      Object.assign(outer, { size: outer.size * size, strides });
    else joint.push({ size, strides });
  }
  return joint;
}

export class Shader {
  readonly lines: string[] = [];
  /** Declarations of workgroup memory. */
  readonly shared = new Set<string>();
  readonly sizes: number[] = [];
  readonly ports: Port[] = [];
  readonly touches: Touch[] = [];
  mayFail = false;
  /** What is already computed, for each block that is open. */
  readonly #scopes = [new Map<Scalar, string>()];
  #names = 0;

  constructor(private readonly storage: Storage) {}

  size(value: number): string {
    if (value !== (value | 0)) fail('LIMIT_EXCEEDED', `A GPU counts in 32 bits, and cannot reach ${value}.`);
    return `sizes.n${this.sizes.push(value) - 1}`;
  }

  line(text: string): void {
    this.lines.push(text);
  }

  let(expression: string, keyword = 'let'): string {
    const name = `v${this.#names++}`;
    this.line(`${keyword} ${name} = ${expression};`);
    return name;
  }

  var(initial: string): string {
    return this.let(initial, 'var');
  }

  block(header: string, body: () => void): void {
    this.line(`${header} {`);
    this.#scopes.push(new Map());
    body();
    this.#scopes.pop();
    this.line('}');
  }

  for(begin: string, end: string, step: string, body: (index: string) => void): void {
    const i = `v${this.#names++}`;
    this.block(`for (var ${i} = ${begin}; ${i} < ${end}; ${i} += ${step})`, () => body(i));
  }

  /** An expression that stands for what some WGSL gives now, until the current block ends. */
  scalar(expression: string, type: DType): Scalar {
    const symbol = Scalar.input(0, type);
    this.#scopes[this.#scopes.length - 1].set(symbol, this.let(expression));
    return symbol;
  }

  /** Computes an expression, and gives its name. */
  value(node: Scalar): string {
    const known = this.#scopes.findLast((scope) => scope.has(node))?.get(node);
    if (known) return known;
    const simpler = simplify(node);
    const operands = (simpler ? [simpler] : operandsOf(node)).map((operand) => this.value(operand));
    const name = simpler ? operands[0] : this.let(expressionOf(node, operands) as string);
    this.#scopes[this.#scopes.length - 1].set(node, name);
    return name;
  }

  /** The views at their first elements. They must have the same dims. */
  start(views: readonly View[]): Place {
    return new Map(views.map((view) => [view, this.size(view.offset)]));
  }

  #moved(place: Place, steps: string, strides: readonly number[]): Place {
    const move = (offset: string, stride: number) =>
      stride === 0 ? offset : this.let(`${offset} + ${steps} * ${this.size(stride)}`);
    return new Map(Array.from(place, ([view, offset], i) => [view, move(offset, strides[i])]));
  }

  /** Goes on to the `index`th position of some axes, the last of which counts fastest. */
  advance(from: Place, axes: readonly number[], index: string): Place {
    const joint = jointAxes([...from.keys()], axes);
    let [place, rest] = [from, index];
    for (const { size, strides } of joint.slice(1).reverse()) {
      const length = this.size(size);
      const outer = this.let(`i32(u32(${rest}) / u32(${length}))`);
      place = this.#moved(place, this.let(`${rest} - ${outer} * ${length}`), strides);
      rest = outer;
    }
    return joint.length > 0 ? this.#moved(place, rest, joint[0].strides) : place;
  }

  /** Visits every position of some axes, with no division. */
  visit(from: Place, axes: readonly number[], body: (place: Place) => void): void {
    const nested = jointAxes([...from.keys()], axes).reduceRight(
      (inner, { size, strides }) =>
        (place: Place) =>
          this.for('0', this.size(size), '1', (i) => inner(this.#moved(place, i, strides))),
      body,
    );
    nested(from);
  }

  #port(view: View, access: 'read' | 'write'): string {
    const buffer = bufferOf(view);
    const element = this.storage.isNativeHalf(view.dtype) ? 'f16' : 'u32';
    if (!this.ports.some((port) => port.buffer === buffer)) this.ports.push({ buffer, element, isWritten: false });
    const number = this.ports.findIndex((port) => port.buffer === buffer);
    this.ports[number].isWritten ||= access === 'write';
    if (!this.touches.some((touch) => touch.view === view && touch.access === access))
      this.touches.push({ view, access });
    return `port${number}`;
  }

  load(view: View, offset: string): Scalar {
    const { dtype } = view;
    if (isPositions(view)) return this.scalar(offset, dtype);
    if (isInlined(view)) {
      const bytes = IN_WORDS.encode(bufferOf(view).data as NonNullable<Buffer['data']>);
      const words = Array.from(new Int32Array(bytes.slice().buffer), (word) => `u32(${this.size(word)})`);
      return this.#fromWords(words, dtype);
    }
    const port = this.#port(view, 'read');
    if (this.storage.isNativeHalf(dtype)) return this.scalar(`f32(${port}[${offset}])`, dtype);
    const { storedType } = bufferOf(view);
    if (storedType && this.storage.isWidened(storedType))
      return this.#fromWords([widened(port, offset, storedType)], dtype);
    const slots = isBigInt(dtype) ? [`2 * ${offset}`, `2 * ${offset} + 1`] : [offset];
    return this.#fromWords(
      slots.map((slot) => `${port}[${slot}]`),
      dtype,
    );
  }

  #fromWords(words: readonly string[], type: DType): Scalar {
    if (isHalf(type)) return this.#fromWords(words, 'uint16').bitcast(type);
    if (isBigInt(type)) return this.scalar(`vec2u(${words})`, type);
    return this.scalar(type === 'bool' ? `${words} != 0u` : `bitcast<${typeName(type)}>(${words})`, type);
  }

  /** `place` must have all the operand's layouts. */
  read(operand: Operand, place: Place, shift?: Scalar): Scalar {
    const { decoder } = operand;
    if (decoder)
      return decoder.read(
        this,
        decoder.positions.map((view) => place.get(view) as string),
      );
    const own = place.get(operand) as string;
    const offset = shift ? this.let(`${own} + ${this.value(shift)}`) : own;
    const { bounds = [], fill = 0 } = operand;
    if (bounds.length === 0) return this.load(operand, offset);
    const tests = bounds.map(({ position, size }) => `(u32(${place.get(position)}) < u32(${this.size(size)}))`);
    const exists = this.scalar(tests.join(' & '), 'bool');
    return exists.select(this.load(operand, this.let(`select(0, ${offset}, ${this.value(exists)})`)), fill);
  }

  store(view: View, offset: string, value: Scalar): void {
    const { dtype } = view;
    const port = this.#port(view, 'write');
    if (this.storage.isNativeHalf(dtype)) {
      // WGSL may round either way, so it gets a value that needs no rounding.
      this.line(`${port}[${offset}] = f16(${this.value(retype(value.cast(dtype), 'float32'))});`);
      return;
    }
    const name = this.value(isHalf(dtype) ? value.bitcast('uint16') : value);
    if (isBigInt(dtype)) this.line(`${port}[2 * ${offset}] = ${name}.x; ${port}[2 * ${offset} + 1] = ${name}.y;`);
    else this.line(`${port}[${offset}] = ${dtype === 'bool' ? 'u32' : 'bitcast<u32>'}(${name});`);
  }

  /** Makes the run fail. The shader goes on, so it must stay in bounds all the same. */
  failIf(condition: Scalar): void {
    this.mayFail = true;
    this.line(`if (${this.value(condition)}) { atomicMax(&failure, sizes.stepsLeft); }`);
  }
}
