/**
 * The one template behind all elementwise ops. An op gives its formula and its derivatives as scalar expressions, and
 * gets its shape rule, its reference evaluation, its grad ops and, on every backend, its fused kernel from them.
 */
import type { AttributeSpecs } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import type { Attributes, GivenAttributes, OpDefinition } from '../../ir/definition.js';
import { type DType, isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { Op, type Value } from '../../ir/graph.js';
import { inputReplacer, Scalar } from '../../ir/scalar.js';
import { evaluateScalar } from '../../ir/scalar-evaluate.js';
import { broadcastShapes, padShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { type TensorType, tensorType, type ValueType } from '../../ir/value-type.js';
import { forwardIn, forwardOut, type GradInput, GradOp, gradOut } from '../core/grad-op.js';
import { expandScalar } from './expand-scalar.js';

type Operands = readonly (Scalar | undefined)[];
/** An elementwise op's inputs, by name or in one list: a record's values are in the order of the ports. */
const listed = <T>(inputs: object): (T | undefined)[] => Object.values(inputs).flat();
const symbols = (types: readonly (DType | undefined)[]): Operands =>
  types.map((type, position) => type && Scalar.input(position, type));

/** An op that computes each element of its result from the same element of its broadcast inputs. */
export interface Pointwise {
  scalar(inputs: Operands): Scalar;
}

export const isPointwise = (op: Op): op is Op & Pointwise => 'scalar' in op;

/** The formula of a connected op, over its inputs by position. */
export const formulaOf = (op: Op & Pointwise, inputs: Op['inputs'] = op.inputs): Scalar =>
  op.scalar(symbols(inputs.map((input) => input?.dtype)));

function broadcastType(op: Op & Pointwise, inputs: Op['inputs']): TensorType {
  const given = inputs.filter((input) => input !== undefined);
  const hasRank = given.every((input) => input.maybeShape);
  return tensorType(formulaOf(op, inputs).type, hasRank ? broadcastShapes(given.map(({ shape }) => shape)) : undefined);
}

const evaluatePointwise = (op: Op & Pointwise, inputs: object): Tensor[] => [
  evaluateScalar(formulaOf(op), listed<Tensor>(inputs), op.outputs[0].dims),
];

/** Whether an input may be smaller than the result. */
function mayBroadcast(input: Value, inputs: Op['inputs']): boolean {
  return inputs.some((other) => {
    if (!other || other === input || other.maybeShape?.length === 0) return false;
    if (!other.maybeShape || !input.maybeShape || other.rank > input.rank) return true;
    return padShape(other.shape, input.rank).some(
      (dim, axis) => dim !== 1 && (dim === null || dim !== input.shape[axis]),
    );
  });
}

/** The base of ops that are one scalar expression over their broadcast inputs. */
export abstract class ElementWiseOp<D extends OpDefinition = OpDefinition> extends Op<D> implements Pointwise {
  abstract scalar(inputs: Operands): Scalar;

  /** The gradient of each input, from the result `y` and its gradient `dy`. An input that is left out has none. */
  protected derivatives(_inputs: Operands, _y: Scalar, _dy: Scalar): Operands {
    return fail('NO_GRADIENT', 'its op has neither derivatives nor noGradient in its definition.');
  }

  override setup(inputs: object): ValueType[] {
    return [broadcastType(this, listed<Value>(inputs))];
  }

  override evaluate(inputs: object): Tensor[] {
    return evaluatePointwise(this, inputs);
  }

  override getGradOps(): GradOp[] {
    const sources = [...this.inputs.map((_, position) => forwardIn(position)), forwardOut(0), gradOut(0)];
    const all = symbols([...this.inputs, this.outputs[0], this.outputs[0]].map((value) => value?.dtype));
    const [y, dy] = all.slice(-2) as Scalar[];
    return this.derivatives(all.slice(0, -2), y, dy).flatMap((formula, position) =>
      formula && isFloat(this.inputs[position]?.dtype) ? [new ElementWiseGradOp(this, position, formula, sources)] : [],
    );
  }
}

/** The gradient of one input of an elementwise op. It reads only what its formula uses. */
export class ElementWiseGradOp extends GradOp implements Pointwise {
  override readonly broadcasts: boolean;
  private readonly reads: GradInput[];
  private readonly formula: Scalar;

  /** The inputs of `formula` are positions in `sources`, of which the last is the result's gradient. */
  constructor(
    forward: Op,
    private readonly served: number,
    formula: Scalar,
    sources: readonly GradInput[],
  ) {
    super(forward);
    const used = [sources.length - 1];
    this.formula = inputReplacer((position, { type }) => {
      if (!used.includes(position)) used.push(position);
      return Scalar.input(used.indexOf(position), type);
    })(formula);
    this.reads = used.map((position) => sources[position]);
    this.broadcasts = mayBroadcast(forward.inputs[served] as Value, forward.inputs);
  }

  override gradInputInfo() {
    return { reads: this.reads };
  }

  override gradOutToNonGradIn(): number[] {
    return [this.served];
  }

  scalar(inputs: Operands): Scalar {
    return inputReplacer((position) => inputs[position] as Scalar)(this.formula);
  }

  override setup(inputs: object): ValueType[] {
    return [broadcastType(this, listed<Value>(inputs))];
  }

  override evaluate(inputs: object): Tensor[] {
    return evaluatePointwise(this, inputs);
  }

  /** Add passes its gradient on as it is, which needs no kernel. @internal */
  override specialize(_b: GraphBuilder, inputs: object): Value[] | undefined {
    return this.formula.kind === 'input' ? [listed<Value>(inputs)[0] as Value] : undefined;
  }

  override expand(b: GraphBuilder, inputs: object): Value[] {
    return [expandScalar(b, this.formula, listed<Value>(inputs))];
  }
}

/** Whether an op asks no more of its inputs' shapes than that they broadcast. */
export const onlyBroadcasts = ({ setup }: Op): boolean =>
  setup === ElementWiseOp.prototype.setup || setup === ElementWiseGradOp.prototype.setup;

/** What the derivative of a unary op is written with: its input, its result, and the result's gradient. */
export type UnaryPoint = Readonly<Record<'x' | 'y' | 'dy', Scalar>>;

/** The base of elementwise ops with one input. */
export abstract class ElementWiseUnaryOp<D extends OpDefinition = OpDefinition> extends ElementWiseOp<D> {
  protected abstract formula(x: Scalar): Scalar;
  protected derivative?(point: UnaryPoint): Scalar | undefined;

  override scalar([x]: readonly Scalar[]): Scalar {
    return this.formula(x);
  }

  protected override derivatives([x]: readonly Scalar[], y: Scalar, dy: Scalar): Operands {
    return this.derivative ? [this.derivative({ x, y, dy })] : super.derivatives([x], y, dy);
  }
}

export interface UnaryDefinition<Type extends string, Specs extends AttributeSpecs> extends OpDefinition {
  readonly type: Type;
  readonly inputs: readonly ['x: T'];
  readonly outputs: readonly ['y: T'];
  readonly attributes: Specs;
}

/** The definition of an op from one tensor to another of its type. */
export function unaryDefinition<Type extends string, Specs extends AttributeSpecs = Record<never, never>>(
  type: Type,
  {
    since,
    types,
    attributes,
    domain,
  }: { since: readonly number[]; types: readonly DType[]; attributes?: Specs; domain?: string },
): UnaryDefinition<Type, Specs> {
  return {
    domain,
    type,
    since,
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: types },
    attributes: attributes ?? ({} as Specs),
  };
}

export interface ElementWiseClass<D extends OpDefinition> {
  new (attributes?: GivenAttributes<D>): Op<D> & Pointwise & { evaluate(inputs: object): Tensor[] };
  readonly definition: D;
}

/** Makes the class of a unary op from its formula and its derivative, or `'flat'` where that is zero. */
export function unaryOp<D extends OpDefinition>(
  definition: D,
  formula: (x: Scalar, attributes: Attributes<D>) => Scalar,
  derivative: ((point: UnaryPoint, attributes: Attributes<D>) => Scalar) | 'flat',
): ElementWiseClass<D> {
  return class extends ElementWiseUnaryOp<D> {
    static readonly definition = derivative === 'flat' ? { ...definition, noGradient: true } : definition;

    protected override formula(x: Scalar): Scalar {
      return formula(x, this.attrs);
    }

    protected override derivative(point: UnaryPoint): Scalar | undefined {
      return derivative === 'flat' ? undefined : derivative(point, this.attrs);
    }
  };
}
