/**
 * A shape rule takes it on trust that a symbol fits wherever it stands, so each run has to repeat the rule on numbers.
 * Most nodes of a network need no such trust: they only carry their open sizes through to the result.
 */
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { isStatic, padShape, type Shape, sameShape, sizeOf } from '../../ir/shape.js';
import { onlyBroadcasts } from '../../ops/elementwise/template.js';
import { BlockMatMulOp } from '../../ops/quantize/block-mat-mul.js';
import { ReduceOp } from '../../ops/reduce/reduce.js';

const isSingle = (value: Value | undefined): boolean => !value || (isStatic(value.shape) && sizeOf(value.shape) === 1);
const isFixed = (value: Value | undefined): boolean => !value || isStatic(value.shape);

/** Whether elementwise operands fit each other, and give a result no larger than one of them. */
function alwaysBroadcast(inputs: Op['inputs'], result: Shape): boolean {
  const shapes = inputs.flatMap((input) => (input ? [input.shape] : []));
  if (!shapes.some((shape) => sameShape(shape, result))) return false;
  return shapes.every((shape) =>
    padShape(shape, result.length).every((dim, axis) => dim === 1 || dim === result[axis]),
  );
}

/** Whether a Reshape keeps its open sizes, and only regroups the fixed ones. */
function onlyRegroups({ shape }: Value, target: Shape | undefined, result: Shape, allowsZero: boolean): boolean {
  if (!target || !sameShape(target, result)) return false;
  const symbolsIn = (dims: Shape) => dims.filter((dim) => typeof dim === 'string');
  const fixedSizeOf = (dims: Shape) => sizeOf(dims.filter((dim) => typeof dim === 'number'));
  // Without allowzero, a size that turns out as 0 stands for the input's at that position.
  const isZeroSafe = allowsZero || result.every((dim, axis) => typeof dim === 'number' || dim === shape[axis]);
  return isZeroSafe && sameShape(symbolsIn(shape), symbolsIn(result)) && fixedSizeOf(shape) === fixedSizeOf(result);
}

/** Whether rows of a fixed length, however many, meet one fixed matrix. */
function multipliesRows([x, matrix, ...others]: Op['inputs']): boolean {
  const isMatrix = isFixed(matrix) && (matrix as Value).rank <= 2;
  return typeof x?.shape.at(-1) === 'number' && isMatrix && others.every(isFixed);
}

const multipliesMatrices = ([left, right]: Op['inputs']): boolean =>
  left?.rank === 2 && right?.rank === 2 && left.shape[1] === right.shape[0];

/** Whether a node accepts all values of its symbols, and its first result then has this shape. */
export function fitsAnySizes(op: Op, inputs: Op['inputs'], result: Shape | undefined): boolean {
  if (!result || result.includes(null) || inputs.some((input) => input && !input.maybeShape)) return false;
  const [x, ...others] = inputs;
  if (onlyBroadcasts(op)) return alwaysBroadcast(inputs, result);
  if (isOp(op, 'Gather', 'Identity', 'Size')) return true;
  if (isOp(op, 'Cast', 'Transpose', 'Unsqueeze') || op instanceof ReduceOp)
    return others.every((input) => !input || input.known);
  if (isOp(op, 'Reshape')) return onlyRegroups(x as Value, others[0]?.entries, result, op.attrs.allowzero);
  if (isOp(op, 'QuantizeLinear', 'DequantizeLinear')) return op.attrs.blockSize === 0 && others.every(isSingle);
  if (isOp(op, 'MatMulInteger')) return multipliesRows(inputs) && isSingle(inputs[2]);
  if (isOp(op, 'MatMul')) return multipliesRows(inputs) || multipliesMatrices(inputs);
  return op instanceof BlockMatMulOp && multipliesRows(inputs);
}
