import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { Op, type Value } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import type { ConvOp } from './conv.js';
import { resultShape, windowGeometry } from './geometry.js';

export interface ChainLink {
  readonly attrs: ConvOp['attrs'];
  /** Positions among the op's inputs. The operands have one value for each channel, or one for all. */
  readonly weights: number;
  readonly operands: readonly number[];
  /** The bias and the activation. Input 0 is the sum, and input i + 1 is operand i. */
  readonly formula: Scalar;
}

/** Convolutions in a plan, each of which only feeds the next. Its twin is the graph without the pass that makes it. */
export class ConvChainOp extends Op<typeof ConvChainOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'ConvChain',
    since: [1],
    inputs: ['...values: float32'],
    outputs: ['y: float32'],
  });

  constructor(readonly links: readonly ChainLink[]) {
    super();
  }

  override setup({ values }: { values: readonly Value[] }): ValueType[] {
    let { shape } = values[0];
    for (const { attrs, weights } of this.links) {
      const [filters, , ...kernel] = values[weights].shape;
      const geometry = windowGeometry(attrs, shape.slice(2), kernel);
      shape = [shape[0], filters, ...resultShape(attrs, geometry, shape.slice(2), geometry.output)];
    }
    return [tensorType('float32', shape)];
  }
}
