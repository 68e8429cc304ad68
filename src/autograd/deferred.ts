import { GraphBuilder } from '../ir/builder.js';
import { fail } from '../ir/errors.js';
import type { Op, Value } from '../ir/graph.js';
import { range } from '../ir/shape.js';
import type { ValueType } from '../ir/value-type.js';
import { forwardIn, type GradContext, type GradInputs, GradOp, gradOut, optional } from '../ops/core/grad-op.js';
import { gradientType } from './arithmetic.js';
import { expansionTags } from './path.js';
import { isRandom } from './recompute.js';

/**
 * The gradient of a composite op whose expansion needs what is known only at run time, most often a rank. It expands
 * and differentiates the op when a plan is made, and so computes the op's values a second time.
 */
export class DeferredGradOp extends GradOp {
  private readonly flowing: number[];
  private readonly served: number[];

  constructor(
    forward: Op,
    private readonly context: GradContext,
  ) {
    super(forward);
    if (isRandom(forward)) fail('NO_GRADIENT', 'it draws random numbers, so its inputs need known ranks.');
    this.flowing = range(0, forward.outputs.length).filter(context.flows);
    this.served = range(0, forward.inputs.length).filter(context.wants);
  }

  override gradInputInfo() {
    return { dys: this.flowing.map(gradOut), all: this.forward.inputs.map((_, at) => optional(forwardIn(at))) };
  }

  override gradOutToNonGradIn(): number[] {
    return this.served;
  }

  override setup({ all }: GradInputs<DeferredGradOp>): ValueType[] {
    return this.served.map((position) => gradientType(all[position] as Value));
  }

  override expand(b: GraphBuilder, { dys, all }: GradInputs<DeferredGradOp>): Value[] {
    const { forward } = this;
    const inner = new GraphBuilder();
    const standIns = all.map((x) => x && inner.graph.addInput(inner.freshName('input'), x.type).knowing(x));
    const varying = this.served.map((position) => standIns[position] as Value);
    inner.graph.outputs = inner.tagging(expansionTags(forward, varying), () =>
      (forward.expand as NonNullable<Op['expand']>).call(forward, inner, forward.nameInputs(standIns)),
    );
    const wrt = varying.map((input) => inner.graph.inputs.indexOf(input));
    const gradient = this.context.differentiate(inner.graph, { of: this.flowing, wrt });
    return b.inline(gradient, [...all.filter((input) => input !== undefined), ...dys]);
  }
}
