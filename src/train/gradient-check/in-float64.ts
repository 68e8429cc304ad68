/** The same graph in float64, in which finite differences are exact enough to judge a gradient. */

import { GraphBuilder } from '../../ir/builder.js';
import { portAt } from '../../ir/definition.js';
import { isDType, isFloat } from '../../ir/dtype.js';
import { Graph, type Op, type Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { rebuild } from '../../ir/rebuild.js';
import { allowedTypes } from '../../ir/signature.js';
import { type Data, isMap, Tensor } from '../../ir/tensor.js';
import { elementsOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { GradOp } from '../../ops/core/grad-op.js';
import { castTo } from '../../ops/core/shape-tools.js';

const widenTensor = (x: Tensor): Tensor => (isFloat(x.type) ? tensorOf('float64', elementsOf(x), x.dims) : x);

export const widenData = (data: Data): Data =>
  data instanceof Tensor ? widenTensor(data) : isMap(data) ? data : (data?.map(widenData) ?? null);

function widenType(type: ValueType): ValueType {
  if (type.kind === 'tensor') return isFloat(type.dtype) ? tensorType('float64', type.shape) : type;
  return 'element' in type ? { kind: type.kind, element: widenType(type.element) } : type;
}

const isFloatTensor = ({ type }: Value): boolean => type.kind === 'tensor' && isFloat(type.dtype);

function widenAttribute(value: unknown): unknown {
  if (value instanceof Graph) return widen(value, true);
  if (value instanceof Tensor) return widenTensor(value);
  if (typeof value === 'object' && value !== null && 'kind' in value) return widenType(value as ValueType);
  return isDType(value) && isFloat(value) ? 'float64' : value;
}

/** An input that cannot be float64, such as Resize's scales, is narrowed again just before its op. */
function widenOp(op: Op, inputs: Op['inputs'], b: GraphBuilder): readonly Value[] {
  const readsBits = isOp(op, 'BitCast');
  const operands = inputs.map((input, position) => {
    const constraint = portAt(op.definition.inputs, position)?.constraint ?? 'any';
    const isCaptured = position >= inputs.length - op.captureCount;
    const fits = isCaptured || constraint === 'any' || allowedTypes(op.definition, constraint).includes('float64');
    if (!input || !isFloatTensor(input) || (fits && !readsBits)) return input;
    const original = op.inputs[position] as Value;
    return original.known ? b.adopt(original.known) : castTo(b, input, original.dtype);
  });
  const attributes = Object.entries(readsBits ? {} : op.attrs).map(([name, value]) => [name, widenAttribute(value)]);
  const results = b.copy(op.withAttributes(Object.fromEntries(attributes)), operands);
  return results.map((result) => (isFloatTensor(result) ? castTo(b, result, 'float64') : result));
}

function widenSource(value: Value, b: GraphBuilder): Value {
  const { name, type, constant, isParameter, overridable, known } = value;
  if (!constant) return b.graph.addInput(name, widenType(type));
  const copy = b.graph.addConstant(name, widenTensor(constant));
  return Object.assign(copy, {
    isParameter,
    overridable: overridable && widenType(overridable),
    known: known && copy.constant,
  });
}

/** Values keep their names. */
export function widen(source: Graph, lenient = false): Graph {
  const builder = () => Object.assign(new GraphBuilder(), { lenient });
  let graph = source;
  // A grad op is made for the types of its forward op, unlike the ops that it expands into.
  while (graph.ops.some((op) => op instanceof GradOp)) {
    const expand = (op: Op, inputs: Op['inputs'], b: GraphBuilder) =>
      op instanceof GradOp ? op.expand(b, op.nameInputs(inputs)).map((result) => b.identity(result)) : undefined;
    graph = rebuild(graph, { op: expand }, builder());
  }
  return rebuild(graph, { source: widenSource, op: widenOp }, builder());
}
