/** Convolutions with something before or after them. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { castTo, dimOf, expectShape, joinSizes, sizeMath, widened, withRank } from '../core/shape-tools.js';
import { CONV_DEFINITION } from './conv.js';

export class FusedConvOp extends Op<typeof FusedConvOp.definition> {
  static readonly definition = define({
    ...CONV_DEFINITION,
    domain: 'com.microsoft',
    type: 'FusedConv',
    since: [1],
    inputs: ['x: T', 'w: T', 'bias?: T', 'addend?: T'],
    attributes: {
      ...CONV_DEFINITION.attributes,
      activation: attribute.oneOf('', 'Relu', 'Tanh', 'Sigmoid', 'LeakyRelu', 'Clip', 'HardSigmoid', 'HardSwish')(''),
      activation_params: attribute.floats([]),
    },
  });

  override expand(b: GraphBuilder, { x, w, bias, addend }: Inputs<FusedConvOp>): Value[] {
    const { activation, activationParams, ...options } = this.attrs;
    const convolved = b.conv(x, w, bias, options);
    const y = addend ? b.add(convolved, addend) : convolved;
    const parameter = (at: number) =>
      activationParams[at] ?? fail('INVALID_ATTRIBUTE', `"activation_params" is too short for ${activation}.`);
    const activations = {
      '': () => y,
      Relu: () => b.relu(y),
      Tanh: () => b.tanh(y),
      Sigmoid: () => b.sigmoid(y),
      LeakyRelu: () => b.leakyRelu(y, { alpha: parameter(0) }),
      Clip: () => b.clip(y, parameter(0), parameter(1)),
      HardSigmoid: () => b.hardSigmoid(y, { alpha: parameter(0), beta: parameter(1) }),
      HardSwish: () => b.hardSwish(y),
    };
    return [activations[activation]()];
  }
}

export class CausalConvWithStateOp extends Op<typeof CausalConvWithStateOp.definition> {
  static readonly definition = define({
    type: 'CausalConvWithState',
    since: [27],
    inputs: ['x: T', 'w: T', 'bias?: T', 'past?: T'],
    outputs: ['y: T', 'present: T'],
    types: { T: FLOAT },
    attributes: { activation: attribute.oneOf('none', 'silu', 'swish')('none') },
  });

  override expand(b: GraphBuilder, { x, w, bias, past }: Inputs<CausalConvWithStateOp>): Value[] {
    const [batch, channels] = withRank(x, 3).shape;
    expectShape(w, [channels, 1, null]);
    const kept = sizeMath(b, 'sub', dimOf(b, w, 2), 1);
    if (past) expectShape(past, [batch, channels, typeof kept === 'number' ? kept : null]);
    const history = past ? b.concat([past, x], { axis: 2 }) : b.pad(x, joinSizes(b, [0, 0, kept, 0, 0, 0]));
    const group = typeof channels === 'number' ? channels : w.dims[0];
    const y = b.conv(widened(b, history), widened(b, w), bias && widened(b, bias), { group });
    const present = b.slice(history, joinSizes(b, [dimOf(b, x, 2)]), [Number.MAX_SAFE_INTEGER], [2]);
    return [castTo(b, this.attrs.activation === 'none' ? y : b.mul(y, b.sigmoid(y)), x.dtype), present];
  }
}
