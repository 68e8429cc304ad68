import type { GraphBuilder, Tensor, Value } from '../../src/node.js';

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
