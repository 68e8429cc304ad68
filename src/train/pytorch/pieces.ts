/** Where the elements of one of PyTorch's tensors lie in a weight of ours. */
import type { DType } from '../../ir/dtype.js';
import { type Dims, range, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { fillSlots, numbersOf, slotsOf, tensorOf } from '../../ir/tensor-tools.js';

export interface Piece {
  /** Its name in a state dict. */
  readonly key: string;
  /** Its shape in PyTorch. */
  readonly dims: Dims;
  /** Where the elements with this first index start in the weight. */
  startOf(row: number): number;
  /** How far apart they are there. */
  readonly step: number;
}

const rowLengthOf = (dims: Dims): number => sizeOf(dims.slice(1));

/** A tensor that lies in the weight as it is, from `offset` on. */
export function plain(key: string, dims: Dims, offset = 0): Piece {
  const length = rowLengthOf(dims);
  return { key, dims, startOf: (row) => offset + row * length, step: 1 };
}

/** A matrix whose rows are the columns `start` to `end` of a weight with `dims`. */
export function columns(key: string, dims: Dims, start = 0, end: number = dims[1]): Piece {
  return { key, dims: [end - start, dims[0]], startOf: (row) => start + row, step: dims[1] };
}

/** For each of PyTorch's gates, its place among ONNX's. */
export const GATES: Readonly<Record<string, readonly number[]>> = { LSTM: [0, 2, 3, 1], GRU: [1, 0, 2], RNN: [0] };

/** The pieces of a recurrent node's input 1, 2 or 3, which has all directions, and in the last case both biases. */
export function recurrentPieces(prefix: string, layer: number, type: string, position: number, dims: Dims): Piece[] {
  const gates = GATES[type];
  const names = [['weight_ih'], ['weight_hh'], ['bias_ih', 'bias_hh']][position - 1];
  const shape = [dims[1] / names.length, ...dims.slice(2)];
  const units = shape[0] / gates.length;
  return range(0, dims[0]).flatMap((direction) =>
    names.map((name, part) => {
      const key = `${prefix}${name}_l${layer}${direction === 1 ? '_reverse' : ''}`;
      const whole = plain(key, shape, (direction * names.length + part) * sizeOf(shape));
      return {
        ...whole,
        startOf: (row: number) => whole.startOf(gates[Math.floor(row / units)] * units + (row % units)),
      };
    }),
  );
}

function forEachElement({ dims, startOf, step }: Piece, visit: (theirs: number, ours: number) => void): void {
  const length = rowLengthOf(dims);
  for (let row = 0; row < (dims[0] ?? 1); row++) {
    const start = startOf(row);
    for (let column = 0; column < length; column++) visit(row * length + column, start + column * step);
  }
}

/** PyTorch's tensor, from our weight. */
export function cutOut(weight: Tensor, piece: Piece): Tensor {
  const source = slotsOf(weight);
  return fillSlots(weight.type, piece.dims, (slots) =>
    forEachElement(piece, (theirs, ours) => {
      slots[theirs] = source[ours];
    }),
  );
}

/** Our weight, from the tensors of its pieces. */
export function assemble(
  type: DType,
  dims: Dims,
  pieces: readonly Piece[],
  tensorFor: (piece: Piece) => Tensor,
): Tensor {
  return fillSlots(type, dims, (slots) => {
    for (const piece of pieces) {
      const given = tensorFor(piece);
      const source = slotsOf(given.type === type ? given : tensorOf(type, numbersOf(given), given.dims));
      forEachElement(piece, (theirs, ours) => {
        slots[ours] = source[theirs];
      });
    }
  });
}
