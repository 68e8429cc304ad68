import { attribute } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { declareRank, declareShape } from '../core/shape-tools.js';

/** A box is its least and greatest coordinate along one axis, then along the other, and then its area. */
const BOX_LENGTH = 5;
const SIGN_BIT = 1 << 31;

function boxesOf(values: ArrayLike<number>, hasCentres: boolean): Float64Array {
  const boxes = new Float64Array((values.length / 4) * BOX_LENGTH);
  for (let from = 0, to = 0; from < values.length; from += 4, to += BOX_LENGTH) {
    for (let axis = 0; axis < 2; axis++) {
      const first = values[from + axis];
      const second = values[from + axis + 2];
      boxes[to + 2 * axis] = hasCentres ? first - second / 2 : Math.min(first, second);
      boxes[to + 2 * axis + 1] = hasCentres ? first + second / 2 : Math.max(first, second);
    }
    boxes[to + 4] = (boxes[to + 1] - boxes[to]) * (boxes[to + 3] - boxes[to + 2]);
  }
  return boxes;
}

/**
 * Whether the intersection over union of the box at `at` with one before it passes the threshold. It is rounded as the
 * threshold is.
 */
function isSuppressed(boxes: Float64Array, at: number, threshold: number): boolean {
  const left = boxes[at];
  const right = boxes[at + 1];
  const top = boxes[at + 2];
  const bottom = boxes[at + 3];
  for (let other = 0; other < at; other += BOX_LENGTH) {
    // Most pairs are apart, but on no side that the processor could foresee. So all four make one branch.
    const isBeside = +(boxes[other] >= right) | +(boxes[other + 1] <= left);
    if (isBeside | +(boxes[other + 2] >= bottom) | +(boxes[other + 3] <= top)) continue;
    const width = Math.min(right, boxes[other + 1]) - Math.max(left, boxes[other]);
    const height = Math.min(bottom, boxes[other + 3]) - Math.max(top, boxes[other + 2]);
    const shared = Math.max(0, width) * height;
    if (shared > 0 && Math.fround(shared / (boxes[at + 4] + boxes[other + 4] - shared)) > threshold) return true;
  }
  return threshold < 0 && at > 0;
}

/**
 * The positions of the scores above `least`, from the best down, and equal ones in their order. Each is sorted as one
 * 64-bit integer under its score's bits, which takes no callback.
 */
function ranked(scores: Float32Array, least: number): Uint32Array {
  const bits = new Int32Array(scores.buffer, scores.byteOffset, scores.length);
  const words = new Int32Array(2 * scores.length);
  let count = 0;
  for (let position = 0; position < scores.length; position++) {
    if (!(scores[position] > least)) continue;
    // Floats order as a sign and a magnitude.
    words[2 * count + 1] = bits[position] < 0 ? bits[position] & ~SIGN_BIT : -bits[position];
    words[2 * count++] = position;
  }
  new BigInt64Array(words.buffer, 0, count).sort();
  const positions = new Uint32Array(count);
  for (let i = 0; i < count; i++) positions[i] = words[2 * i];
  return positions;
}

/** Keeps each candidate that no better one suppresses, up to `most`. Their boxes start at `first`. */
function survivors(
  boxes: Float64Array,
  first: number,
  candidates: Uint32Array,
  most: number,
  overlap: number,
): Uint32Array {
  // Side by side, the kept boxes are read in one sweep.
  const kept = new Float64Array(Math.max(0, Math.min(candidates.length, most)) * BOX_LENGTH);
  let count = 0;
  for (let i = 0; i < candidates.length && count < most; i++) {
    const from = (first + candidates[i]) * BOX_LENGTH;
    for (let field = 0; field < BOX_LENGTH; field++) kept[count * BOX_LENGTH + field] = boxes[from + field];
    if (!isSuppressed(kept, count * BOX_LENGTH, overlap)) candidates[count++] = candidates[i];
  }
  return candidates.subarray(0, count);
}

/** An image, a class and a box for each that was kept. */
function triples(rows: readonly Uint32Array[], classes: number): Tensor {
  const count = rows.reduce((sum, { length }) => sum + length, 0);
  const selected = new BigInt64Array(3 * count);
  // Low words are enough, and take no bigint each.
  const words = new Uint32Array(selected.buffer);
  let next = 0;
  rows.forEach((boxes, row) => {
    for (let i = 0; i < boxes.length; i++, next += 6) {
      words[next] = row / classes;
      words[next + 2] = row % classes;
      words[next + 4] = boxes[i];
    }
  });
  return new Tensor('int64', selected, [count, 3]);
}

export class NonMaxSuppressionOp extends Op<typeof NonMaxSuppressionOp.definition> {
  static readonly definition = define({
    type: 'NonMaxSuppression',
    since: [10, 11],
    inputs: ['boxes: T', 'scores: T', 'mostPerClass?: int64', 'iouThreshold?: T', 'scoreThreshold?: T'],
    outputs: ['selected: int64'],
    types: { T: FLOAT },
    attributes: { center_point_box: attribute.flag(false) },
    noGradient: true,
  });

  override setup({ boxes, scores }: Inputs<NonMaxSuppressionOp>): ValueType[] {
    const [batch, , count] = declareRank(scores, 3).shape;
    declareShape(boxes, [batch, count, 4]);
    return [tensorType('int64', [null, 3])];
  }

  override evaluate(inputs: Tensors<NonMaxSuppressionOp>): Tensor[] {
    const scalar = (x: Tensor | undefined, fallback: number) => (x && numbersOf(x)[0]) ?? fallback;
    const most = scalar(inputs.mostPerClass, 0);
    const mostOverlap = scalar(inputs.iouThreshold, 0);
    const leastScore = scalar(inputs.scoreThreshold, -Infinity);
    const boxes = boxesOf(numbersOf(inputs.boxes), this.attrs.centerPointBox);
    const scores = new Float32Array(numbersOf(inputs.scores));
    const [, classes, count] = inputs.scores.dims;
    const rows = range(0, count > 0 ? scores.length / count : 0).map((row) => {
      const candidates = ranked(scores.subarray(row * count, (row + 1) * count), leastScore);
      return survivors(boxes, Math.floor(row / classes) * count, candidates, most, mostOverlap);
    });
    return [triples(rows, classes)];
  }
}
