import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';

/** Passes its input on, and no gradient back. */
export class StopGradientOp extends Op<typeof StopGradientOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'StopGradient',
    since: [1],
    inputs: ['x: any'],
    outputs: ['y: any'],
    noGradient: true,
  });

  override expand(b: GraphBuilder, { x }: Inputs<StopGradientOp>): Value[] {
    return [b.identity(x)];
  }
}
