import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { type Dim, isStatic, normalizeAxis, range, type Shape, unifyShapes } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { aroundAxis, copySlots, fillSlots, reshaped, slotsOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { forwardInShape, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { entryOf, joinSizes, maybeEntries } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { SplitOp } from './split.js';

function sumOfDims(dims: Shape): Dim {
  const terms: Shape = dims.filter((dim) => dim !== 0);
  return isStatic(terms)
    ? terms.reduce((sum: number, dim: number) => sum + dim, 0)
    : terms.length === 1
      ? terms[0]
      : null;
}

/** The shape of parts joined along an axis. */
function joinedShape(shapes: readonly Shape[], axis: number): Shape {
  const others = shapes.map((shape) => shape.map((dim, at) => (at === axis ? null : dim))).reduce(unifyShapes);
  return others.with(axis, sumOfDims(shapes.map((shape) => shape[axis])));
}

export function concatenate(parts: readonly Tensor[], axis: number): Tensor {
  const dims = joinedShape(
    parts.map((part) => part.dims),
    axis,
  ) as number[];
  const [outer, length, inner] = aroundAxis(dims, axis);
  return fillSlots(parts[0].type, dims, (to) => {
    let start = 0;
    for (const part of parts) {
      // Keep these two apart: as one destructured array, Node 20's optimizer at times loses the sum in `start`.
      const from = slotsOf(part);
      const run = part.dims[axis] * inner;
      for (let row = 0; row < outer; row++) copySlots(to, row * length * inner + start, from, row * run, run);
      start += run;
    }
  });
}

/** Joins tensors of one shape along a new axis. */
export function stackTensors(parts: readonly Tensor[], given: number): Tensor {
  const axis = normalizeAxis(given, parts[0].dims.length + 1);
  return concatenate(
    parts.map((part) => reshaped(part, part.dims.toSpliced(axis, 0, 1))),
    axis,
  );
}

export class ConcatOp extends Op<typeof ConcatOp.definition> {
  static readonly definition = define({
    type: 'Concat',
    since: [1, 4, 11, 13],
    inputs: ['...parts: T'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { axis: attribute.int(REQUIRED) },
  });

  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    return node.opset < 4 ? { ...node, attributes: { axis: 1, ...node.attributes } } : node;
  }

  override setup({ parts }: Inputs<ConcatOp>): ValueType[] {
    const { shape } = parts.find((part) => part.maybeShape) ?? parts[0];
    const shapes = parts.map((part) => part.maybeShape ?? shape.map(() => null));
    return [tensorType(parts[0].dtype, joinedShape(shapes, normalizeAxis(this.attrs.axis, shape.length)))];
  }

  override evaluate({ parts }: Tensors<ConcatOp>): Tensor[] {
    return [concatenate(parts, normalizeAxis(this.attrs.axis, parts[0].dims.length))];
  }

  override propagateEntries({ parts }: Inputs<ConcatOp>): Shape {
    return parts.flatMap((part) => maybeEntries(part) ?? []);
  }

  override getGradOps(): GradOp[] {
    return [new ConcatGradOp(this)];
  }
}

class ConcatGradOp extends GradOp<ConcatOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), shapes: this.gradOutToNonGradIn().map(forwardInShape) };
  }

  override gradOutToNonGradIn(): number[] {
    return range(0, this.forward.inputs.length);
  }

  override expand(b: GraphBuilder, { dy, shapes }: GradInputs<ConcatGradOp>): readonly Value[] {
    const { axis } = this.attrs;
    const sections = joinSizes(
      b,
      shapes.map((shape) => entryOf(b, shape, axis)),
    );
    return b.append(new SplitOp({ axis }), [dy, sections], shapes.length);
  }
}
