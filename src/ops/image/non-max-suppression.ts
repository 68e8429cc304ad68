import { attribute } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { declareRank, declareShape } from '../core/shape-tools.js';

/** A box is its least and greatest coordinate along one axis, then along the other, and then its area. */
const BOX_LENGTH = 5;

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

/** Whether the intersection over union with a kept box passes the threshold. It is rounded as the threshold is. */
function isSuppressed(boxes: Float64Array, box: number, kept: readonly number[], threshold: number): boolean {
  const left = boxes[box];
  const right = boxes[box + 1];
  const top = boxes[box + 2];
  const bottom = boxes[box + 3];
  for (let i = 0; i < kept.length; i++) {
    const other = kept[i];
    // Most pairs are apart, and comparisons are the cheapest way to see it.
    if (boxes[other] >= right || boxes[other + 1] <= left || boxes[other + 2] >= bottom || boxes[other + 3] <= top)
      continue;
    const width = Math.min(right, boxes[other + 1]) - Math.max(left, boxes[other]);
    const height = Math.min(bottom, boxes[other + 3]) - Math.max(top, boxes[other + 2]);
    const shared = Math.max(0, width) * height;
    if (shared > 0 && Math.fround(shared / (boxes[box + 4] + boxes[other + 4] - shared)) > threshold) return true;
  }
  return threshold < 0 && kept.length > 0;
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
    const scores = numbersOf(inputs.scores);
    const [, classes, count] = inputs.scores.dims;
    const selected: number[] = [];
    for (let row = 0; row * count < scores.length; row++) {
      const image = Math.floor(row / classes);
      const first = row * count;
      const candidates: number[] = [];
      for (let index = 0; index < count; index++) if (scores[first + index] > leastScore) candidates.push(index);
      candidates.sort((a, b) => scores[first + b] - scores[first + a] || a - b);
      const kept: number[] = [];
      for (let i = 0; i < candidates.length && kept.length < most; i++) {
        const box = (image * count + candidates[i]) * BOX_LENGTH;
        if (isSuppressed(boxes, box, kept, mostOverlap)) continue;
        kept.push(box);
        selected.push(image, row % classes, candidates[i]);
      }
    }
    return [tensorOf('int64', selected, [selected.length / 3, 3])];
  }
}
