import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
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
