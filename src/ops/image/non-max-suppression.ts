import { attribute } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { expectShape, withRank } from '../core/shape-tools.js';

/** The least and the greatest coordinate along one axis, then along the other. */
type Box = readonly [number, number, number, number];

const areaOf = (box: Box): number => (box[1] - box[0]) * (box[3] - box[2]);

/** Intersection over union, rounded as the threshold is, so that an overlap that equals it does not exceed it. */
function overlapOf(a: Box, b: Box): number {
  const along = (at: number) => Math.max(0, Math.min(a[at + 1], b[at + 1]) - Math.max(a[at], b[at]));
  const shared = along(0) * along(2);
  return shared > 0 ? Math.fround(shared / (areaOf(a) + areaOf(b) - shared)) : 0;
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
    const [batch, , count] = withRank(scores, 3).shape;
    expectShape(boxes, [batch, count, 4]);
    return [tensorType('int64', [null, 3])];
  }

  private boxAt(values: ArrayLike<number>, index: number): Box {
    const [a, b, c, d] = [0, 1, 2, 3].map((at) => values[4 * index + at]);
    if (this.attrs.centerPointBox) return [a - c / 2, a + c / 2, b - d / 2, b + d / 2];
    return [Math.min(a, c), Math.max(a, c), Math.min(b, d), Math.max(b, d)];
  }

  override evaluate(inputs: Tensors<NonMaxSuppressionOp>): Tensor[] {
    const scalar = (x: Tensor | undefined, fallback: number) => (x && numbersOf(x)[0]) ?? fallback;
    const [most, mostOverlap] = [scalar(inputs.mostPerClass, 0), scalar(inputs.iouThreshold, 0)];
    const leastScore = scalar(inputs.scoreThreshold, -Infinity);
    const [boxes, scores] = [inputs.boxes, inputs.scores].map(numbersOf);
    const [, classes, count] = inputs.scores.dims;
    const selected: number[] = [];
    for (let row = 0; row * count < scores.length; row++) {
      const [image, scoreOf] = [Math.floor(row / classes), (index: number) => scores[row * count + index]];
      const candidates = range(0, count).filter((index) => scoreOf(index) > leastScore);
      const kept: Box[] = [];
      for (const index of candidates.sort((a, b) => scoreOf(b) - scoreOf(a) || a - b)) {
        if (kept.length >= most) break;
        const box = this.boxAt(boxes, image * count + index);
        if (kept.some((other) => overlapOf(box, other) > mostOverlap)) continue;
        kept.push(box);
        selected.push(image, row % classes, index);
      }
    }
    return [tensorOf('int64', selected, [selected.length / 3, 3])];
  }
}
