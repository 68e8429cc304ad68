/** An activation of one tensor, times another of the same shape. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { unifyShapes } from '../../ir/shape.js';
import { castTo, widened } from '../core/shape-tools.js';
import { GeluOp } from './activations.js';

const PORTS = { inputs: ['gate: T', 'x: T'], outputs: ['y: T'], types: { T: FLOAT } } as const;

function gated(b: GraphBuilder, opening: Value, x: Value): Value[] {
  if (opening.maybeShape && x.maybeShape) unifyShapes(opening.shape, x.shape);
  return [castTo(b, b.mul(opening, widened(b, x)), x.dtype)];
}

export class SwiGLUOp extends Op<typeof SwiGLUOp.definition> {
  static readonly definition = define({
    type: 'SwiGLU',
    since: [28],
    ...PORTS,
    attributes: { alpha: attribute.float(1) },
    method: 'swiglu',
  });

  override expand(b: GraphBuilder, { gate, x }: Inputs<SwiGLUOp>): Value[] {
    return gated(b, b.swish(widened(b, gate), this.attrs), x);
  }
}

export class GeGLUOp extends Op<typeof GeGLUOp.definition> {
  static readonly definition = define({
    type: 'GeGLU',
    since: [29],
    ...PORTS,
    attributes: GeluOp.definition.attributes,
    method: 'geglu',
  });

  override expand(b: GraphBuilder, { gate, x }: Inputs<GeGLUOp>): Value[] {
    return gated(b, b.gelu(widened(b, gate), this.attrs), x);
  }
}
