import type { GraphBuilder, Operand } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, INDEX } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Value } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import { broadcastShapes, isStatic, productOf, type Shape, unifyDims, unifyShapes } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { alongChannels } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { ElementWiseOp } from './template.js';

export class PReluOp extends ElementWiseOp<typeof PReluOp.definition> {
  static readonly definition = define({
    type: 'PRelu',
    since: [1, 6, 7, 9, 16],
    inputs: ['x: T', 'slope: T'],
    outputs: ['y: T'],
    types: { T: [...FLOAT, ...INDEX, 'uint32', 'uint64'] },
    method: false,
  });

  /** Before opset 7, a vector of slopes went by channel. Since then it lines up with the last axis. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode {
    const [x, slope] = node.inputs;
    return node.opset < 7 && x && slope?.rank === 1 ? { ...node, inputs: [x, alongChannels(b, slope, x.rank)] } : node;
  }

  override setup({ x, slope }: Inputs<PReluOp>): ValueType[] {
    // The slope may be repeated, but the input may not.
    if (slope.maybeShape) unifyShapes(x.shape, broadcastShapes([x.shape, slope.shape]));
    return [tensorType(x.dtype, x.shape)];
  }

  override scalar([x, slope]: readonly Scalar[]): Scalar {
    return x.greater(0).select(x, x.mul(slope));
  }

  protected override derivatives([x, slope]: readonly Scalar[], _y: Scalar, dy: Scalar): Scalar[] {
    return [x.greater(0).select(dy, dy.mul(slope)), x.greater(0).select(0, dy.mul(x))];
  }
}

/** How the slopes of a PRelu are shared. */
export interface PReluOptions {
  /** One slope for all, one for each channel, or one for each element of a sample. Without it, they broadcast. */
  readonly mode?: 'all' | 'channel' | 'element';
  /** Whether channels are the second axis, as by default, or the last. */
  readonly dataFormat?: 'NCHW' | 'NHWC';
  readonly name?: string;
}

/** The slope that a new PRelu starts from, as in the paper that brought it in. */
const INITIAL_SLOPE = 0.25;

function slopeShape(x: Value, { mode = 'all', dataFormat = 'NCHW' }: PReluOptions): Shape {
  if (!['all', 'channel', 'element'].includes(mode) || !['NCHW', 'NHWC'].includes(dataFormat)) {
    fail(
      'INVALID_ATTRIBUTE',
      `PRelu's mode is all, channel or element, and its dataFormat NCHW or NHWC, not ${quote(mode)} and ${quote(dataFormat)}.`,
    );
  }
  if (mode === 'all') return [1].slice(0, x.rank);
  if (x.rank < 2) fail('SHAPE_MISMATCH', `PRelu by ${mode} needs a batch axis and one more, unlike ${x}.`);
  if (mode === 'element') return x.shape.slice(1);
  return dataFormat === 'NHWC' ? x.shape.slice(-1) : x.shape.slice(1).map((dim, axis) => (axis === 0 ? dim : 1));
}

export function prelu(this: GraphBuilder, x: Value, slope?: Operand, options: PReluOptions = {}): Value {
  const op = new PReluOp();
  op.name = options.name ? this.scopedName(options.name) : this.freshName('PRelu');
  if (slope !== undefined && !options.mode) return this.append(op, [x, slope])[0];
  const dims = slopeShape(x, options);
  if (!isStatic(dims)) fail('SHAPE_MISMATCH', `PRelu by ${options.mode} needs static sizes there, unlike ${x}.`);
  const init = { dims, init: 'ones', scale: INITIAL_SLOPE, type: x.dtype } as const;
  const given = slope ?? this.parameter(`${op.name.slice(this.scopedName('').length)}/slope`, init);
  const slopes = given instanceof Value ? given : this.constant(given, x.dtype);
  unifyDims(productOf(slopes.shape), productOf(dims));
  return this.append(op, [x, slopes.rank === dims.length ? slopes : this.reshape(slopes, dims)])[0];
}
