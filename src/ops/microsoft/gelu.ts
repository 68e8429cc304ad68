import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { MICROSOFT } from './domain.js';

class MicrosoftGeluOp extends Op<typeof MicrosoftGeluOp.definition> {
  static readonly definition = define({ ...MICROSOFT, type: 'Gelu', inputs: ['x: T'], outputs: ['y: T'] });

  override expand(b: GraphBuilder, { x }: Inputs<MicrosoftGeluOp>): Value[] {
    return [b.gelu(x)];
  }
}

class BiasGeluOp extends Op<typeof BiasGeluOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'BiasGelu',
    inputs: ['x: T', 'bias: T'],
    outputs: ['y: T'],
  });

  override expand(b: GraphBuilder, { x, bias }: Inputs<BiasGeluOp>): Value[] {
    return [b.gelu(b.add(x, bias))];
  }
}

class FastGeluOp extends Op<typeof FastGeluOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'FastGelu',
    inputs: ['x: T', 'bias?: T'],
    outputs: ['y: T'],
  });

  override expand(b: GraphBuilder, { x, bias }: Inputs<FastGeluOp>): Value[] {
    return [b.gelu(bias ? b.add(x, bias) : x, { approximate: 'tanh' })];
  }
}

class QuickGeluOp extends Op<typeof QuickGeluOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'QuickGelu',
    inputs: ['x: T'],
    outputs: ['y: T'],
    attributes: { alpha: attribute.float(1.702) },
  });

  override expand(b: GraphBuilder, { x }: Inputs<QuickGeluOp>): Value[] {
    return [b.mul(x, b.sigmoid(b.mul(x, this.attrs.alpha)))];
  }
}

export const GELU_OPS = [MicrosoftGeluOp, BiasGeluOp, FastGeluOp, QuickGeluOp] as const;
