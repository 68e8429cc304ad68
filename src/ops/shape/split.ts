import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder, Operand } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { ANY, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, Value } from '../../ir/graph.js';
import { checkLimit } from '../../ir/limits.js';
import { isStatic, normalizeAxis, range, repeat, type Shape } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import {
  castTo,
  entriesOf,
  entryOf,
  int64s,
  joinSizes,
  knownNumber,
  type Size,
  sizeMath,
} from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';

/** Slices `x` into `count` parts along an axis of length `size`: as `sections` says, or else equal but for the last. */
function sliceParts(b: GraphBuilder, x: Value, axis: Value, size: Size, count: number, sections?: Value): Value[] {
  const equal = sections ? 0 : sizeMath(b, 'div', sizeMath(b, 'add', size, count - 1), count);
  let start: Size = 0;
  return range(0, count).map((part) => {
    const from = joinSizes(b, [start]);
    start = sizeMath(b, 'add', start, sections ? entryOf(b, sections, part) : equal);
    return b.slice(x, from, joinSizes(b, [start]), axis);
  });
}

export class SplitOp extends Op<typeof SplitOp.definition> {
  static readonly definition = define({
    type: 'Split',
    since: [1, 2, 11, 13, 18],
    inputs: ['x: T', 'split?: int64'],
    outputs: ['...parts: T'],
    types: { T: ANY },
    attributes: { axis: attribute.int(0), num_outputs: attribute.int() },
    byValue: ['split'],
    sizeInputs: ['split'],
    movedToInput: { split: 13 },
    method: false,
  });

  /** Before opset 18, the number of equal parts was that of the node's outputs. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode {
    const [x, split] = node.inputs;
    if (split && split.maybeShape?.[0] !== 0)
      return { ...node, inputs: [x, node.opset < 2 ? castTo(b, split, 'int64') : split] };
    return node.attributes.split
      ? node
      : { ...node, inputs: [x], attributes: { num_outputs: node.outputCount, ...node.attributes } };
  }

  private sections({ x, split }: Inputs<SplitOp>): Shape {
    const { axis, numOutputs } = this.attrs;
    if (!split === (numOutputs === undefined)) fail('INVALID_ATTRIBUTE', 'it needs either sections or numOutputs.');
    const size = x.maybeShape ? x.shape[normalizeAxis(axis, x.rank)] : null;
    if (split) {
      const given = isStatic(split.maybeShape) ? entriesOf(split) : repeat(null, this.outputCount ?? split.dims[0]);
      const total = isStatic(given) ? given.reduce((sum, section) => sum + section, 0) : null;
      if (typeof size === 'number' && total !== null && total !== size) {
        fail('SHAPE_MISMATCH', `the sections [${given.join(', ')}] must add up to ${size}.`);
      }
      return given;
    }
    const count = numOutputs as number;
    if (count < 1) fail('INVALID_ATTRIBUTE', `numOutputs must be 1 or more, not ${count}.`);
    checkLimit('nodes', count, 'numOutputs');
    if (typeof size !== 'number') return repeat(null, count);
    const equal = Math.ceil(size / count);
    return range(0, count).map((part) => Math.max(0, Math.min(equal, size - part * equal)));
  }

  override setup(inputs: Inputs<SplitOp>): ValueType[] {
    const sections = this.sections(inputs);
    if (sections.length !== (this.outputCount ?? sections.length)) {
      fail('SHAPE_MISMATCH', `it has ${this.outputCount} outputs for ${sections.length} parts.`);
    }
    return sections.map((section) => tensorType(inputs.x.dtype, inputs.x.maybeShape?.with(this.attrs.axis, section)));
  }

  override expand(b: GraphBuilder, inputs: Inputs<SplitOp>): Value[] {
    const { axis } = this.attrs;
    const count = this.setup(inputs).length;
    return sliceParts(b, inputs.x, int64s(b, [axis]), entryOf(b, b.shape(inputs.x), axis), count, inputs.split);
  }

  override getGradOps(): GradOp[] {
    return [new SplitGradOp(this)];
  }
}

class SplitGradOp extends FirstInputGradOp<SplitOp> {
  override gradInputInfo() {
    return { parts: this.forward.outputs.map((_, position) => gradOut(position)) };
  }

  override expand(b: GraphBuilder, { parts }: GradInputs<SplitGradOp>): Value[] {
    return [b.concat(parts, { axis: this.attrs.axis })];
  }
}

/** A Split whose axis is an input. ONNX has none, so it is saved as slices. */
class SplitAlongOp extends Op<typeof SplitAlongOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'SplitAlong',
    since: [1],
    inputs: ['x: T', 'axis: Tind', 'split?: int64'],
    outputs: ['...parts: T'],
    types: { T: ANY, Tind: INDEX },
    attributes: { num_outputs: attribute.int() },
    byValue: ['axis', 'split'],
    sizeInputs: ['split'],
  });

  override specialize(b: GraphBuilder, { x, axis, split }: Inputs<SplitAlongOp>): readonly Value[] {
    return b.append(new SplitOp({ ...this.attrs, axis: knownNumber(axis) }), [x, split]);
  }

  override expand(b: GraphBuilder, { x, axis, split }: Inputs<SplitAlongOp>): Value[] {
    const count =
      this.attrs.numOutputs ?? split?.dims[0] ?? fail('INVALID_ATTRIBUTE', 'it needs sections or numOutputs.');
    const axes = b.reshape(castTo(b, axis, 'int64'), [1]);
    return sliceParts(b, x, axes, b.gather(b.shape(x), axes), count, split);
  }
}

/** Where and into what a tensor is split. Give `sections` or `numOutputs`. */
export interface SplitOptions {
  /** 0 by default. It may be an integer value that is known only at run time. */
  readonly axis?: number | Value;
  /** The length of each part. */
  readonly sections?: Operand;
  /** The number of parts, all of one length but the last, which may be shorter. */
  readonly numOutputs?: number;
  readonly name?: string;
}

export function split(this: GraphBuilder, x: Operand, { axis, sections, name, ...rest }: SplitOptions): Value[] {
  const op = axis instanceof Value ? new SplitAlongOp(rest) : new SplitOp({ axis, ...rest });
  if (name) op.name = this.scopedName(name);
  return [...this.append(op, axis instanceof Value ? [x, axis, sections] : [x, sections])];
}
