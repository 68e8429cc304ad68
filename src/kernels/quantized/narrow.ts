/** Products of float32 activations with weights that stay as narrow as they are stored. */
import { Scalar } from '../../ir/scalar.js';
import { allocateDestination, type Epilogue } from '../contraction/epilogue.js';
import { copy, runNest } from '../loops/index.js';
import { singleStep } from '../loops/nest.js';
import type { OpenView, Schedule } from '../schedule.js';
import { isLess, productOf } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { narrowed, reshapedView } from '../views.js';
import { type BlockMatrix, type PackedBlocks, packBlocks } from './blocks.js';
import { integerCoding } from './coding.js';
import { productOfFewRows, productOfManyRows, transposedProduct } from './decoded-product.js';
import { canRound, roundedProduct } from './rounded-product.js';

export interface NarrowWeights extends BlockMatrix {
  /** Whether activations may be rounded to int8. */
  readonly allowsRounding: boolean;
}

/** With more rows, decoding each weight once saves more than storing it costs. */
const MOST_FEW_ROWS = 24;

const rounds = (s: Schedule, { allowsRounding, blockSize }: NarrowWeights): boolean =>
  allowsRounding && canRound(blockSize) && !s.without.has('rounded-activations');

/** Both directions ask for the same panels, and so share them. */
const packed = (s: Schedule, weights: NarrowWeights): PackedBlocks =>
  packBlocks(s, weights, rounds(s, weights) ? integerCoding(s.target, weights.bits) : { bits: weights.bits, group: 1 });

/** Dense rows, with zeros up to the end of the last block. */
function inWholeBlocks(s: Schedule, x: OpenView, { depth, blockSize }: BlockMatrix): OpenView {
  const rows = productOf(x.dims.slice(0, -1));
  const matrix = reshapedView(s.dense(x), [rows, depth]) as OpenView;
  const missing = (blockSize - (depth % blockSize)) % blockSize;
  if (missing === 0) return matrix;
  const padded = s.allocate('float32', [rows, depth + missing]);
  const [zero] = runNest(s, singleStep([], Scalar.constant(0, 'float32')), []) as OpenView[];
  copy(s, matrix, narrowed(padded, 1, 0, depth));
  copy(s, zero, narrowed(padded, 1, depth, missing));
  return padded;
}

/** [..., depth] times the weights. Gives a row-major view for each result of the epilogue, or the one product. */
export function narrowMatMul(s: Schedule, x: OpenView, weights: NarrowWeights, epilogue?: Epilogue<Size>): OpenView[] {
  const panels = packed(s, weights);
  const outer = x.dims.slice(0, -1);
  const destination = allocateDestination(s, 'float32', [...outer, panels.columns], undefined, epilogue);
  if (rounds(s, weights)) roundedProduct(s, inWholeBlocks(s, x, weights), panels, destination);
  else if (isLess(MOST_FEW_ROWS, productOf(outer))) productOfManyRows(s, x, panels, destination);
  else productOfFewRows(s, inWholeBlocks(s, x, weights), panels, destination);
  return [...destination.outputs];
}

/** [..., columns] times the weights' transpose. Nothing is rounded. */
export function narrowMatMulTransposed(s: Schedule, x: OpenView, weights: NarrowWeights): OpenView {
  const rows = x.dims.length > 1 ? x : (reshapedView(x, [1, ...x.dims]) as OpenView);
  return transposedProduct(s, rows, packed(s, weights));
}
