/** Running single ops in plain TypeScript. */
import { GraphBuilder } from '../ir/builder.js';
import { blaming } from '../ir/errors.js';
import type { EvaluateContext, Op } from '../ir/graph.js';
import { describe, NO_SUBGRAPHS } from '../ir/inference.js';
import { type Data, Tensor } from '../ir/tensor.js';
import { typeOfData } from '../ir/value-type.js';

/** Evaluates an op whose values have the shapes that the data has. */
export function evaluateOp(op: Op, inputs: readonly (Data | undefined)[], context = NO_SUBGRAPHS): readonly Data[] {
  return blaming(
    () => describe(op, op.inputs),
    () => (op.evaluate as NonNullable<Op['evaluate']>).call(op, op.nameInputs(inputs), context),
  );
}

/** Evaluates an op on data of any shape, by setting up a copy of it for just that data. */
export function evaluateAnew(op: Op, inputs: readonly (Data | undefined)[], context: EvaluateContext): readonly Data[] {
  if (op.subgraphs.length > 0) return evaluateOp(op, inputs, context);
  const b = new GraphBuilder();
  const values = op.inputs.map((input, position) => {
    const data = inputs[position];
    if (!input || data === undefined) return undefined;
    // A sequence may be empty and an optional absent, so their data says less than their declared type.
    if (!(data instanceof Tensor))
      return b.graph.addInput(input.name, input.type.kind === 'unknown' ? typeOfData(data) : input.type);
    const value = b.graph.addInput(input.name, typeOfData(data));
    value.known = op.needsValue(position, inputs.length) ? data : undefined;
    return value;
  });
  b.copy(op, values);
  return evaluateOp(b.graph.ops[0], inputs, context);
}
