import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, DTYPES, FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { castTo, knownNumber, shapeOf } from '../core/shape-tools.js';
import { appendCurrentForm, type FileNode, withoutAttributes } from '../core/upgrade.js';

const DEFAULT_RATIO = 0.5;

export class DropoutOp extends Op<typeof DropoutOp.definition> {
  static readonly definition = define({
    type: 'Dropout',
    since: [1, 6, 7, 10, 12, 13, 22],
    inputs: ['x: T', 'ratio?: T1', 'trainingMode?: bool'],
    outputs: ['y: T', 'mask?: bool'],
    types: { T: ANY.filter((type) => DTYPES[type].kind === 'float'), T1: FLOAT },
    attributes: { seed: attribute.int() },
    byValue: ['ratio', 'trainingMode'],
    movedToInput: { ratio: 12 },
    random: true,
  });

  /** Before opset 12 a node never trains, as in onnxruntime. Before opset 10 its mask has the type of the data. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    if (node.opset >= 10) return node;
    const [y, mask] = appendCurrentForm(b, DropoutOp, withoutAttributes(node, 'is_test'));
    return mask ? [y, castTo(b, mask, y.dtype)] : [y];
  }

  override setup({ x, ratio, trainingMode }: Inputs<DropoutOp>): ValueType[] {
    const rate = knownNumber(ratio) ?? DEFAULT_RATIO;
    if (knownNumber(trainingMode) && !(rate >= 0 && rate < 1)) {
      fail('INVALID_ARGUMENT', `the ratio must be from 0 up to, but without, 1, not ${rate}.`);
    }
    return [x.type, tensorType('bool', x.maybeShape)];
  }

  override expand(b: GraphBuilder, { x, ratio, trainingMode }: Inputs<DropoutOp>): Value[] {
    if (!trainingMode || knownNumber(trainingMode) === 0 || knownNumber(ratio) === 0) {
      return this.outputCount === 1 ? [x] : [x, b.expand(b.constant(true, 'bool'), shapeOf(b, x))];
    }
    const type = x.dtype === 'float64' ? x.dtype : 'float32';
    const given = ratio ? b.stopGradient(castTo(b, ratio, type)) : b.constant(DEFAULT_RATIO, type);
    const rate = b.reshape(b.where(trainingMode, given, 0), []);
    const drawn = b.randomUniformLike(x, { dtype: 'float32', seed: this.attrs.seed });
    const mask = b.greaterOrEqual(drawn, castTo(b, rate, 'float32'));
    const kept = b.mul(castTo(b, x, type), b.reciprocal(b.sub(1, rate)));
    return [castTo(b, b.where(mask, kept, 0), x.dtype), mask];
  }
}
