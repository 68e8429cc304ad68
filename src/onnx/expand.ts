/** Which ops other runtimes cannot know, and what is saved in their place. */
import { GraphBuilder } from '../ir/builder.js';
import { INTERNAL_DOMAIN } from '../ir/definition.js';
import { blaming, fail } from '../ir/errors.js';
import type { Graph, Op } from '../ir/graph.js';
import { expandScalar } from '../ops/elementwise/expand-scalar.js';
import { formulaOf, isPointwise, type Pointwise } from '../ops/elementwise/template.js';
import { BUILT_IN_OPS } from '../ops/index.js';

const BUILT_IN: ReadonlySet<unknown> = new Set(Object.values(BUILT_IN_OPS).flat());
/** onnxruntime writes this op into the default domain, where ONNX's checker refuses it. */
const UNOFFICIAL = 'SimplifiedLayerNormalization';

/** A custom elementwise op needs no `expand()`: its formula can be written as standard ops. */
const isCustomFormula = (op: Op): op is Op & Pointwise => isPointwise(op) && !BUILT_IN.has(op.constructor);

/** Any other custom op without an expansion is saved as it is, for a runtime that has its own kernel for it. */
export function isSavedExpanded(op: Op): boolean {
  const { domain, type } = op.definition;
  return (
    domain === INTERNAL_DOMAIN ||
    isCustomFormula(op) ||
    !!op.lacksStandardForm?.() ||
    (!!op.expand && (!BUILT_IN.has(op.constructor) || type === UNOFFICIAL))
  );
}

/** An op's expansion as a graph, with one input for each that the op has. */
export function expansionOf(op: Op, lenient: boolean): Graph {
  const b = new GraphBuilder();
  b.lenient = lenient;
  const inputs = op.inputs.map((input) => input && b.graph.addInput(input.name, input.type).knowing(input));
  const expand = () =>
    op.expand?.(b, op.nameInputs(inputs)) ??
    (isCustomFormula(op)
      ? [expandScalar(b, formulaOf(op), inputs)]
      : fail('UNSUPPORTED_OP', 'it has no expansion into ONNX ops.'));
  b.graph.outputs = blaming(
    () => `cannot save ${op}`,
    () => b.expandOp(op, expand),
  );
  return b.graph;
}
