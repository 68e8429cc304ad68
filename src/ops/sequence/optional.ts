/** An optional's data is its element, or `null`. */
import { attributeHelper } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { type Data, tensor } from '../../ir/tensor.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';

export class OptionalOp extends Op<typeof OptionalOp.definition> {
  static readonly definition = define({
    type: 'Optional',
    since: [15, 28],
    inputs: ['element?: any'],
    outputs: ['optional: any'],
    attributes: { type: attributeHelper<ValueType>('type')() },
  });

  override setup({ element }: Inputs<OptionalOp>): ValueType[] {
    const type = element?.type ?? this.attrs.type ?? fail('INVALID_ATTRIBUTE', 'it needs an input or a type.');
    return [{ kind: 'optional', element: type }];
  }

  override evaluate({ element }: Tensors<OptionalOp>): Data[] {
    return [element ?? null];
  }

  override getGradOps(): GradOp[] {
    return [new OptionalGradOp(this)];
  }
}

class OptionalGradOp extends FirstInputGradOp {
  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override expand(b: GraphBuilder, { dy }: GradInputs<OptionalGradOp>): Value[] {
    return [b.optionalGetElement(dy)];
  }
}

export class OptionalHasElementOp extends Op<typeof OptionalHasElementOp.definition> {
  static readonly definition = define({
    type: 'OptionalHasElement',
    since: [15, 18, 28],
    inputs: ['optional?: any'],
    outputs: ['has: bool'],
    noGradient: true,
  });

  override setup(): ValueType[] {
    return [tensorType('bool', [])];
  }

  override evaluate({ optional }: Tensors<OptionalHasElementOp>): Data[] {
    return [tensor(optional !== undefined && optional !== null, 'bool')];
  }
}

export class OptionalGetElementOp extends Op<typeof OptionalGetElementOp.definition> {
  static readonly definition = define({
    type: 'OptionalGetElement',
    since: [15, 18, 28],
    inputs: ['optional: any'],
    outputs: ['element: any'],
  });

  override setup({ optional: { type } }: Inputs<OptionalGetElementOp>): ValueType[] {
    return [type.kind === 'optional' ? type.element : type];
  }

  override evaluate({ optional }: Tensors<OptionalGetElementOp>): Data[] {
    return [optional ?? fail('INVALID_DATA', 'the optional is empty.')];
  }

  override getGradOps(): GradOp[] {
    return [new OptionalGetElementGradOp(this)];
  }
}

class OptionalGetElementGradOp extends FirstInputGradOp {
  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override expand(b: GraphBuilder, { dy }: GradInputs<OptionalGetElementGradOp>): Value[] {
    return [this.forward.inputs[0]?.type.kind === 'optional' ? b.optional(dy) : dy];
  }
}
