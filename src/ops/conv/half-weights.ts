import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { CONV_DEFINITION, ConvOp } from './conv.js';

/** A convolution in a plan whose weights stay in 16 bits. Its twin is the graph without the pass that makes it. */
export class HalfWeightsConvOp extends ConvOp {
  static override readonly definition = define({
    ...CONV_DEFINITION,
    domain: INTERNAL_DOMAIN,
    inputs: ['x: float32', 'w: T', 'bias?: float32'],
    outputs: ['y: float32'],
    types: { T: ['float16', 'bfloat16'] },
  }) as unknown as typeof CONV_DEFINITION;
}
