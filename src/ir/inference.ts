/** What can be told of an op's results before it runs: their types and shapes, and the data of small ones. */
import { blaming, fail, OnnxgradError } from './errors.js';
import type { EvaluateContext, Op, Value } from './graph.js';
import { checkLimit } from './limits.js';
import { isStatic, sizeOf } from './shape.js';
import { bindTypes, declaredTypes } from './signature.js';
import type { Tensor } from './tensor.js';
import { tensorOf } from './tensor-tools.js';

/** What is known of one output before it is computed. */
export type Inferred = Pick<Value, 'type' | 'known' | 'entries'>;

/** Shapes are computed with tensors of a few elements. Larger ones are not worth computing while building. */
export const LARGEST_FOLDED = 64;

export const NO_SUBGRAPHS: EvaluateContext = {
  runGraph: () => fail('INVALID_GRAPH', 'a subgraph cannot run here.'),
};

export const describe = (op: Op, inputs: Op['inputs']): string =>
  inputs.length > 0 ? `${op} on ${inputs.filter(Boolean).slice(0, 6).join(', ')}` : String(op);

/** Whether an op's results can be computed now, and would be the same on every run. */
export function isFoldable(op: Op, inputs: Op['inputs'] = op.inputs): boolean {
  return (
    !!op.evaluate &&
    inputs.every((input) => !input || input.known) &&
    !op.definition.random &&
    op.subgraphs.length === 0
  );
}

/** `lenient` lets an op through that cannot run on its inputs, as in a branch that may never be taken. */
function isTolerated(error: unknown, lenient: boolean): boolean {
  if (!(error instanceof OnnxgradError)) return false;
  return error.code === 'UNKNOWN_SHAPE' || (lenient && ['SHAPE_MISMATCH', 'INDEX_OUT_OF_RANGE'].includes(error.code));
}

function inferBySetup(op: Op, inputs: Op['inputs']): Inferred[] {
  const named = op.nameInputs(inputs);
  return (op.setup?.(named) ?? []).map((type, position) => {
    const shape = type.kind === 'tensor' ? type.shape : undefined;
    checkLimit('rank', shape?.length ?? 0, 'the rank of its result');
    if (shape?.some((dim) => typeof dim === 'number' && !(Number.isInteger(dim) && dim >= 0))) {
      fail('SHAPE_MISMATCH', `its result would have the shape [${shape}].`);
    }
    const holdsShape = position === 0 && type.kind === 'tensor' && /^int(32|64)$/.test(type.dtype) && isStatic(shape);
    const entries =
      holdsShape && shape.length <= 1 && sizeOf(shape) <= LARGEST_FOLDED ? op.propagateEntries?.(named) : undefined;
    // Past 2⁵³ only `evaluate()` is exact.
    const isKnown = holdsShape && isStatic(entries) && entries.every(Number.isSafeInteger);
    return { type, entries, known: isKnown ? tensorOf(type.dtype, entries, shape) : undefined };
  });
}

/** Checks an op's inputs, and gives what is known of its outputs. `byExpansion` serves ops without a `setup()`. */
export function inferOutputs(
  op: Op,
  inputs: Op['inputs'],
  lenient: boolean,
  byExpansion: (op: Op, inputs: Op['inputs']) => readonly Inferred[],
): readonly Inferred[] {
  return blaming(
    () => describe(op, inputs),
    () => {
      const bound = bindTypes(op, inputs);
      try {
        const inferred = op.setup ? inferBySetup(op, inputs) : byExpansion(op, inputs);
        const count = op.outputCount ?? inferred.length;
        if (count > inferred.length) fail('INVALID_GRAPH', `it has ${inferred.length} outputs here, not ${count}.`);
        return inferred.slice(0, count);
      } catch (error) {
        if (!isTolerated(error, lenient)) throw error;
        return declaredTypes(op, bound).map((type) => ({ type, known: undefined, entries: undefined }));
      }
    },
  );
}

const isSmall = ({ maybeShape, known }: Value): boolean =>
  !known && isStatic(maybeShape) && sizeOf(maybeShape) <= LARGEST_FOLDED;

/** Makes the results of a connected op known, where its inputs are and they are small. */
export function foldIfSmall(op: Op, lenient: boolean): void {
  if (!isFoldable(op) || !op.outputs.every(isSmall)) return;
  const inputs = op.nameInputs(op.inputs.map((input) => input?.known));
  try {
    const results = blaming(
      () => describe(op, op.inputs),
      () => op.evaluate?.(inputs, NO_SUBGRAPHS),
    );
    op.outputs.forEach((output, position) => {
      output.known = results?.[position] as Tensor;
    });
  } catch (error) {
    if (!isTolerated(error, lenient)) throw error;
  }
}
