import { type DType, type GraphBuilder, Tensor, type Value } from '../../src/node.js';

/** Random float32 numbers. They are inputs, and differentiated. */
export interface RandomFloats {
  dims: number[];
  range: [number, number];
}

export const floats = (dims: number[], low = -2, high = 2): RandomFloats => ({ dims, range: [low, high] });

/** One use of an op. Every suite is driven by these: backends, finite differences, passes and the round trip. */
export interface OpRecord {
  /** As in the registry: `Conv`, or `com.microsoft.FusedConv`. */
  op: string;
  /** Tells an op's records apart. */
  title?: string;
  /** Each becomes an input of the model. A tensor is fed as it is, and not differentiated. */
  inputs: (RandomFloats | Tensor)[];
  build(b: GraphBuilder, ...inputs: Value[]): Value | readonly Value[];
  /**
   * The first output, worked out without the op: a function of the inputs' elements at one position, or the whole
   * output as nested arrays where all inputs are tensors.
   */
  expected?: ((...elements: number[]) => number) | unknown[] | number;
  /** Random floats keep away from these points, at which there is no derivative. */
  kinks?: number[];
  /** Positions of random floats whose dimensions stay numbers when the suite names all others, as weights' do. */
  staticInputs?: number[];
  /** For an op that exists only in float32, or that rounds so that finite differences mean nothing. Gives the reason. */
  noFiniteDifferences?: string;
}

function counting(type: DType, dims: number[], at: (i: number) => number): Tensor {
  const length = dims.reduce((size, dim) => size * dim, 1);
  return new Tensor(
    type,
    Array.from({ length }, (_, i) => at(i)),
    dims,
  );
}

/** Floats that are fed as they are, and not differentiated. */
export const fixed = (...dims: number[]): Tensor => counting('float32', dims, (i) => Math.sin(i * 1.7 + 1));

/** Signed ones stay small: onnxruntime's products of bytes saturate on some processors. */
export const bytes = (type: 'int8' | 'uint8', ...dims: number[]): Tensor =>
  counting(type, dims, (i) => (type === 'int8' ? ((i * 37) % 61) - 30 : (i * 89 + 7) % 256));
