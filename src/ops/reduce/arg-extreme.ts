import { attribute } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { NUMERIC } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { normalizeAxis } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { aroundAxis, elementsOf, fillSlots } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';

const argDefinition = <Type extends string>(type: Type) =>
  define({
    type,
    since: [1, 11, 12, 13],
    inputs: ['x: T'],
    outputs: ['indices: int64'],
    types: { T: NUMERIC },
    attributes: { axis: attribute.int(0), keepdims: attribute.flag(true), select_last_index: attribute.flag(false) },
    noGradient: true,
  });

export abstract class ArgExtremeOp extends Op<ReturnType<typeof argDefinition>> {
  abstract readonly seeksGreatest: boolean;

  override setup({ x }: Inputs<ArgExtremeOp>): ValueType[] {
    const axis = normalizeAxis(this.attrs.axis, x.rank);
    if (x.shape[axis] === 0) fail('SHAPE_MISMATCH', `axis ${axis} is empty, so it has no extreme.`);
    return [tensorType('int64', this.attrs.keepdims ? x.shape.with(axis, 1) : x.shape.toSpliced(axis, 1))];
  }

  /** NaN counts as the extreme, as in PyTorch and NumPy. */
  override evaluate({ x }: Tensors<ArgExtremeOp>): Tensor[] {
    const [, length, inner] = aroundAxis(x.dims, normalizeAxis(this.attrs.axis, x.dims.length));
    const values = elementsOf(x) as ArrayLike<number>;
    const beats = (a: number, b: number) =>
      (this.seeksGreatest ? a > b : a < b) || (Number.isNaN(a) && !Number.isNaN(b));
    const indices = fillSlots('int64', this.outputs[0].dims, (slots) => {
      for (let line = 0; line < slots.length; line++) {
        const start = Math.floor(line / inner) * length * inner + (line % inner);
        let best = 0;
        for (let i = 1; i < length; i++) {
          const candidate = values[start + i * inner];
          const leader = values[start + best * inner];
          if (this.attrs.selectLastIndex ? !beats(leader, candidate) : beats(candidate, leader)) best = i;
        }
        slots[line] = BigInt(best);
      }
    });
    return [indices];
  }
}

export class ArgMaxOp extends ArgExtremeOp {
  static readonly definition = argDefinition('ArgMax');
  readonly seeksGreatest = true;
}

export class ArgMinOp extends ArgExtremeOp {
  static readonly definition = argDefinition('ArgMin');
  readonly seeksGreatest = false;
}
