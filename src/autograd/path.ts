/** Which values carry a gradient: those that depend on `wrt`, and on which `of` depends. */

import { portAt } from '../ir/definition.js';
import { DTYPES, type DType, isFloat } from '../ir/dtype.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { allowedTypes } from '../ir/signature.js';
import type { ValueType } from '../ir/value-type.js';

/** Marks the ops in the expansion of a quantizer, whose rounding lets gradients through. */
const STRAIGHT_THROUGH_TAG = 'straight-through';

/** Floats, and sequences and optionals of them. A value of unknown type may be one, so it is not passed over. */
export function isDifferentiable(type: ValueType): boolean {
  if (type.kind === 'tensor') return isFloat(type.dtype);
  return type.kind === 'unknown' || ('element' in type && isDifferentiable(type.element));
}

export const isQuantizedType = (dtype: DType): boolean => !isFloat(dtype) && dtype !== 'bool' && dtype !== 'string';
/** Integers and the smallest floats. They carry a gradient only on their way from a quantizer. */
export const isQuantized = ({ type }: Value): boolean => type.kind === 'tensor' && isQuantizedType(type.dtype);

export const isStraightThroughRound = (op: Op): boolean => isOp(op, 'Round') && op.tags.includes(STRAIGHT_THROUGH_TAG);

/** An op from quantized values to others, such as MatMulInteger, may compute in floats and round on the way back. */
export function expansionTags(op: Op, varying: readonly Value[]): string[] {
  const rounds = op.definition.straightThrough || (varying.some(isQuantized) && op.outputs.some(isQuantized));
  return rounds ? [STRAIGHT_THROUGH_TAG] : [];
}

export const needsExpansion = (op: Op): boolean => !op.getGradOps && !!op.expand;

/** Whether the gradients that this path asks of an op come from its expansion. */
export const isExpandedOn = (op: Op, path: ReadonlySet<Value>): boolean =>
  needsExpansion(op) ||
  op.inputs.some((input, position) => input && path.has(input) && op.expandsForGradientOf?.(position));

/** Whether the op would take floats at this input too. An index, say, is a position and no amount. */
export function takesFloats({ definition }: Op, position: number): boolean {
  const constraint = portAt(definition.inputs, position)?.constraint ?? 'any';
  return constraint === 'any' || allowedTypes(definition, constraint).includes('float32');
}

/** The inputs through which an op's results vary with the values in `varying`. */
export function varyingInputs(op: Op, varying: ReadonlySet<Value>): Value[] {
  if (op.definition.noGradient && !isStraightThroughRound(op)) return [];
  const isAmount = (position: number) => !op.getGradOps || op.definition.straightThrough || takesFloats(op, position);
  return op.inputs.filter(
    (input, position): input is Value => !!input && varying.has(input) && (!isQuantized(input) || isAmount(position)),
  );
}

function passesToQuantized(op: Op, position: number, inputs: readonly Value[]): boolean {
  // Of a composite op, only its expansion can tell.
  if (op.definition.straightThrough || needsExpansion(op)) return true;
  const isFromQuantized = inputs.some(isQuantized);
  if (isOp(op, 'Cast')) {
    return isFromQuantized || op.tags.includes(STRAIGHT_THROUGH_TAG) || DTYPES[op.attrs.to].kind === 'float';
  }
  // Where ports are of one type, the op moves or combines amounts. MaxPool's indices, say, have a type of their own.
  const isAmount = portAt(op.definition.outputs, position)?.constraint !== 'int64';
  return isFromQuantized && (!op.getGradOps || isAmount);
}

/** The values between `wrt` and `of`, both ends included. */
export function findPath(graph: Graph, of: readonly Value[], wrt: readonly Value[]): Set<Value> {
  const varying = new Set(wrt);
  for (const op of graph.ops) {
    const inputs = varyingInputs(op, varying);
    if (inputs.length === 0) continue;
    op.outputs.forEach((output, position) => {
      const carries = isQuantized(output) ? passesToQuantized(op, position, inputs) : isDifferentiable(output.type);
      if (carries) varying.add(output);
    });
  }
  const path = new Set(of.filter((value) => varying.has(value)));
  for (const op of graph.ops.toReversed()) {
    if (op.outputs.some((output) => path.has(output))) for (const input of varyingInputs(op, varying)) path.add(input);
  }
  return path;
}

export const isOnPath = (op: Op, path: ReadonlySet<Value>): boolean =>
  op.outputs.some((output) => path.has(output)) && varyingInputs(op, path).length > 0;
