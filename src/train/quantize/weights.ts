/** Finds the float weights of layers, and stores each once in its narrow form. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail, quote } from '../../ir/errors.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { Tensor } from '../../ir/tensor.js';
import { aroundAxis, numbersOf, resized, tensorOf, transposed, zeros } from '../../ir/tensor-tools.js';
import { extremesOf, levelsOn, packLevels } from './grid.js';

/** A constant as a node reads it. */
export interface Weight {
  readonly source: Value;
  /** The axis of the constant that has a layer's outputs, or a table's rows. */
  readonly axis: number;
}

export interface Bytes {
  readonly levels: Value;
  /** One for each position along `axis` of the levels. */
  readonly scales: Float32Array;
  readonly axis: number;
}

export interface ByteOptions {
  /** Where the levels are to have the outputs. A matrix is transposed to fit. */
  readonly axis: number;
  /** Whether an integer kernel multiplies by it. */
  readonly isFactor: boolean;
  /** For each output, the least scale that it may have. */
  readonly floors?: ArrayLike<number>;
}

/** The greatest finite float16. */
const GREATEST_HALF = 65504;
const GREATEST_BYTE = 127;

/**
 * Without VNNI, onnxruntime adds each two neighbouring products of bytes in 16 bits, which hold 255 · 128. This raises
 * `scales` until no pair of levels passes that. Filters are reordered first, so any two of theirs may be a pair.
 */
function widenForPairs(scales: Float32Array, data: Tensor, axis: number): void {
  const values = numbersOf(data);
  const [outer, outputs, inner] = aroundAxis(data.dims, axis);
  const depth = outer * inner;
  const at = (output: number, k: number) => values[axis === 0 ? output * depth + k : k * outputs + output];
  for (let k = 0; k < depth; k++) {
    for (let output = 0; output < outputs; output++) {
      const partner = data.dims.length > 2 ? k : Math.min(k ^ 1, depth - 1);
      scales[output] = Math.max(scales[output], Math.abs(at(output, k) + at(output, partner)) / GREATEST_BYTE);
    }
  }
}

export class Weights {
  readonly #made = new Map<Value, Map<string, unknown>>();
  /** Whether any weight has been stored narrow. */
  isChanged = false;

  /** `b` builds the main graph, where subgraphs can share what is stored. */
  constructor(
    readonly b: GraphBuilder,
    readonly excluded: ReadonlySet<string>,
  ) {}

  /** The weight that a value is, perhaps transposed. `axis` is the value's. */
  find(value: Value | undefined, axis: number): Weight | undefined {
    const op = value?.producer as Op;
    if (isOp(op, 'Identity')) return this.find(op.inputs[0], axis);
    if (isOp(op, 'Transpose') && value?.maybeShape?.length === 2)
      return this.find(op.inputs[0], (op.attrs as { perm?: number[] }).perm?.[axis] ?? 1 - axis);
    if (!value?.constant?.size || !value.isParameter || value.rank < 2 || this.excluded.has(value.name))
      return undefined;
    return value.dtype === 'float32' || value.dtype === 'float16' ? { source: value, axis } : undefined;
  }

  /** What `make` gave the first time for this value and key. */
  once<T>(value: Value, key: string, make: () => T): T {
    const made = this.#made.get(value) ?? new Map<string, unknown>();
    this.#made.set(value, made);
    if (!made.has(key)) made.set(key, make());
    return made.get(key) as T;
  }

  /** The suffixes are onnxruntime's, which adapters and state dicts see through. */
  store({ name }: Value, suffix: string, data: Tensor): Value {
    this.isChanged = true;
    return this.b.graph.addConstant(this.b.claimLike(name + suffix), data);
  }

  #dataOf({ source, axis }: Weight, wanted: number): Tensor {
    const data = source.constant as Tensor;
    if (!(numbersOf(data) as Float32Array).every(Number.isFinite))
      fail('INVALID_DATA', `The weight ${quote(source.name)} is not finite, so it cannot be quantized.`);
    return axis === wanted ? data : transposed(data, [1, 0]);
  }

  /** Signed bytes, with a scale for each output. Tied layers share them. */
  bytes(b: GraphBuilder, weight: Weight, { axis, isFactor, floors }: ByteOptions): Bytes {
    const stored = this.once(weight.source, `bytes ${weight.axis} ${isFactor}`, () => {
      const data = this.#dataOf(weight, axis);
      const values = numbersOf(data);
      const grouping = { dims: data.dims, axis };
      const scales = extremesOf(grouping, values).map((x, i) =>
        Math.max(Math.abs(x) / GREATEST_BYTE, floors?.[i] ?? 0),
      );
      if (isFactor) widenForPairs(scales, data, axis);
      for (let i = 0; i < scales.length; i++) scales[i] ||= 1;
      const ends = { least: -GREATEST_BYTE, greatest: GREATEST_BYTE };
      const grid = { ...grouping, ...ends, scales, zeros: new Int8Array(scales.length) };
      const levels = new Tensor('int8', new Int8Array(levelsOn(grid, values)), data.dims);
      return { levels: this.store(weight.source, '_quantized', levels), scales, axis };
    });
    return stored.axis === axis ? stored : { ...stored, levels: b.transpose(stored.levels), axis };
  }

  /** The inputs that DequantizeLinear has for `bytes`. onnxruntime's fusions want the zero points stated. */
  linear(b: GraphBuilder, weight: Weight, options: ByteOptions): [levels: Value, scales: Value, zeroPoints: Value] {
    const { levels, scales } = this.bytes(b, weight, options);
    const [scale, zeroPoint] = this.once(weight.source, `linear ${weight.axis}`, () => [
      this.store(weight.source, '_scale', new Tensor('float32', scales)),
      this.store(weight.source, '_zero_point', zeros('int8', [scales.length])),
    ]);
    return [levels, scale, zeroPoint];
  }

  /** A matrix as MatMulNBits has it. Each block's extreme is the level −8, so that all sixteen levels are used. */
  nibbles(weight: Weight, blockSize: number): [levels: Value, scales: Value] {
    const { source } = weight;
    return this.once(source, `nibbles ${weight.axis}`, () => {
      const data = this.#dataOf(weight, 0);
      const [rows, depth] = data.dims;
      const blocks = Math.ceil(depth / blockSize);
      const grouping = { dims: [rows, blocks * blockSize], axis: 1, blockSize };
      const values = numbersOf(resized(data, grouping.dims));
      const steps = extremesOf(grouping, values).map((x) => x / -8);
      const scales = tensorOf(source.dtype, steps, [rows, blocks]);
      const middles = new Uint8Array(steps.length).fill(8);
      const levels = levelsOn(
        { ...grouping, least: 0, greatest: 15, scales: numbersOf(scales), zeros: middles },
        values,
      );
      const packed = new Tensor('uint8', packLevels(levels, 4), [rows, blocks, blockSize / 2]);
      return [this.store(source, '_Q4', packed), this.store(source, '_scales', scales)];
    });
  }

  /** Gives nothing for a weight that float16 cannot hold. It stays a parameter. */
  halves(source: Value): Value | undefined {
    return this.once(source, 'halves', () => {
      const values = numbersOf(source.constant as Tensor) as Float32Array;
      if (source.dtype !== 'float32' || values.some((x) => Math.abs(x) > GREATEST_HALF)) return undefined;
      this.isChanged = true;
      const half = this.b.graph.addConstant(source.name, tensorOf('float16', values, source.dims));
      return Object.assign(half, { isParameter: true, known: undefined });
    });
  }
}
