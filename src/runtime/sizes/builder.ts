import { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import type { TensorType } from '../../ir/value-type.js';
import type { Sized, SizeInference } from './inference.js';
import { dependsOnSizes } from './sizes.js';

/** Whether an op's shape rule can be run on a run's sizes alone. */
const hasRule = (op: Op, inputs: Op['inputs']): boolean =>
  !!op.setup &&
  op.subgraphs.length === 0 &&
  inputs.every((input) => !input || input.type.kind === 'tensor') &&
  inputs.some(dependsOnSizes);

/** A builder for the graphs of a plan, in which every size is a number or a symbol. */
export class SizedBuilder extends GraphBuilder {
  constructor(readonly sizes: SizeInference) {
    super();
  }

  protected override infer(op: Op, inputs: Op['inputs']): readonly Sized[] {
    if (!hasRule(op, inputs)) return super.infer(op, inputs);
    const symbolic = () => super.infer(op, inputs, true);
    return this.sizes.infer(op, inputs, symbolic);
  }

  /** What an op's own rule says, where its inputs' types are no more than hints. */
  protected inferLoosely(op: Op, inputs: Op['inputs']): readonly Sized[] {
    return super.infer(op, inputs, true);
  }

  /**
   * Makes sure that each op of a finished graph has a rule which gives the very shapes that its kernel will be handed.
   * An expansion or a pass may have stated a shape on its own authority.
   */
  guard(graph: Graph): void {
    for (const value of graph.values()) this.sizes.settle(value);
    for (const op of graph.ops) {
      for (const body of op.subgraphs) this.guard(body);
      if (!hasRule(op, op.inputs)) continue;
      for (const [position, { type }] of this.infer(op, op.inputs).entries())
        this.#assumeShape(op.outputs[position], type as TensorType);
    }
  }

  #assumeShape(value: Value, { shape = [] }: TensorType): void {
    const agrees =
      shape.length === value.rank && shape.every((dim, axis) => this.sizes.assumeEqual(dim, value.shape[axis]));
    if (!agrees) fail('SHAPE_MISMATCH', `${value} does not have the shape that its op gives.`);
  }
}
