/**
 * A plan's shapes hold symbols, such as `#0`, where a size may change from run to run. `Sizes` are the numbers that
 * one run gives them.
 */
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import type { DType } from '../../ir/dtype.js';
import { Op, Value } from '../../ir/graph.js';
import { type Dim, type Dims, isStatic, type Shape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { formatType, tensorType, type ValueType } from '../../ir/value-type.js';
import { constantKey, identityOf, LARGEST_COMPARED, workKey } from '../../ops/keys.js';

/** A small tensor that follows from a run's sizes: a shape, a count, the scale of a mean. */
export interface SizeTensor {
  readonly dtype: DType;
  readonly dims: Dims;
  /** Set for a scalar or a vector of integers. */
  readonly entries?: Shape;
}

/** Stands in a plan for all the shape arithmetic that leads to one size tensor. */
export class SizeTensorOp extends Op<typeof SizeTensorOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'SizeTensor',
    since: [1],
    inputs: [],
    outputs: ['y: any'],
  });

  constructor(readonly tensor: SizeTensor) {
    super();
  }

  override setup(): ValueType[] {
    return [tensorType(this.tensor.dtype, this.tensor.dims)];
  }

  override propagateEntries(): Shape | undefined {
    return this.tensor.entries;
  }
}

export const sizeTensorOf = (value: Value): SizeTensor | undefined =>
  value.producer instanceof SizeTensorOp ? value.producer.tensor : undefined;

/** Whether a run has a say in the value's shape, or gives it its contents before any kernel runs. */
export const dependsOnSizes = (value: Value | undefined): boolean =>
  !!value && value.type.kind === 'tensor' && (!isStatic(value.maybeShape) || !!sizeTensorOf(value));

/** Equal for two nodes whose shapes and sizes are the same in every run, as in the blocks of a network that repeat. */
export function sizedKey(op: Op, inputs: Op['inputs']): string {
  const keys = inputs.map((input, position) => {
    if (!input) return '';
    const { known } = input;
    if (known && (known.size <= LARGEST_COMPARED || op.needsValue(position, inputs.length))) return constantKey(known);
    const tensor = sizeTensorOf(input);
    return tensor ? `#${identityOf(tensor)}` : formatType(input.type);
  });
  return `${workKey(op, inputs)} ${keys.join(' ')}`;
}

export class Sizes {
  readonly symbols = new Map<string, number>();
  readonly tensors = new Map<SizeTensor, Tensor>();

  dim(dim: Dim): number {
    return typeof dim === 'number' ? dim : (this.symbols.get(dim as string) as number);
  }

  dims(shape: Shape): number[] {
    return shape.map((dim) => this.dim(dim));
  }

  tensor(tensor: SizeTensor): Tensor {
    let data = this.tensors.get(tensor);
    if (!data) {
      data = tensorOf(tensor.dtype, this.dims(tensor.entries as Shape), tensor.dims);
      this.tensors.set(tensor, data);
    }
    return data;
  }

  /** A value of the plan as this run has it: with a static shape, and known if it is a size tensor. */
  value(value: Value): Value {
    if (!dependsOnSizes(value)) return value;
    const sized = new Value(value.graph, value.name, tensorType(value.dtype, this.dims(value.shape)));
    const tensor = sizeTensorOf(value);
    sized.known = tensor && this.tensor(tensor);
    return sized;
  }

  /** A copy of an op of the plan, on this run's values. */
  op(op: Op): Op {
    const sized = op.clone();
    sized.inputs = op.inputs.map((input) => input && this.value(input));
    sized.outputs = op.outputs.map((output) => this.value(output));
    return sized;
  }
}
