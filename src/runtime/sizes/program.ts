/**
 * What a plan does with a run's sizes before any kernel runs. Each kind of node is set up once, by its op's own shape
 * rule, on the real numbers. That gives the symbols their values, and checks all that the plan took for granted.
 */
import { OnnxgradError } from '../../ir/errors.js';
import { type Op, Value } from '../../ir/graph.js';
import { NO_SUBGRAPHS } from '../../ir/inference.js';
import { type Dim, type Dims, isStatic, type Shape } from '../../ir/shape.js';
import { checkDims, Tensor } from '../../ir/tensor.js';
import { listOf } from '../../ir/tensor-tools.js';
import type { TensorType } from '../../ir/value-type.js';
import { contentKey } from '../../ops/keys.js';
import { Sizes, type SizeTensor, sizeTensorOf } from './sizes.js';

/** What a tensor has to look like. A symbol is defined where it first appears, and must agree everywhere after. */
export interface Pattern {
  readonly shape: Shape;
  /** Set if its contents are sizes too. */
  readonly contents?: SizeTensor;
}

/** One op that stands for all nodes with its `sizedKey`. */
export interface Rule {
  readonly op: Op;
  readonly inputs: Op['inputs'];
  readonly outputs: readonly Pattern[];
}

/** A decision of the plan that holds only while two sizes are equal, or while a size tensor keeps its contents. */
export type Guard =
  { readonly left: Dim; readonly right: Dim } | { readonly tensor: SizeTensor; readonly contents: string };

/** The op on a run's values, and the types of its results. It throws if the sizes do not fit each other. */
export function setUp({ op, inputs }: Pick<Rule, 'op' | 'inputs'>, sizes: Sizes): TensorType[] {
  const sized = inputs.map((input) => input && sizes.value(input));
  const types = op.setup?.(op.nameInputs(sized)) as TensorType[];
  return types.slice(0, op.outputCount);
}

/** The results of an op whose inputs are all constants or size tensors. */
export function evaluateSizes(rule: Pick<Rule, 'op' | 'inputs'>, types: readonly TensorType[], sizes: Sizes): Tensor[] {
  const op = rule.op.clone();
  op.inputs = rule.inputs.map((input) => input && sizes.value(input));
  op.outputs = types.map((type) => new Value((op.inputs[0] as Value).graph, '', type));
  return op.evaluate?.(op.nameInputs(op.inputs.map((input) => input?.known)), NO_SUBGRAPHS) as Tensor[];
}

function matchDims(shape: Shape, dims: Dims, { symbols }: Sizes): boolean {
  if (shape.length !== dims.length) return false;
  for (let axis = 0; axis < shape.length; axis++) {
    const dim = shape[axis] as number | string;
    const expected = typeof dim === 'number' ? dim : symbols.get(dim);
    if (expected === undefined) symbols.set(dim as string, dims[axis]);
    else if (expected !== dims[axis]) return false;
  }
  return true;
}

function matchTensor({ shape, contents }: Pattern, data: Tensor, sizes: Sizes): boolean {
  if (!matchDims(shape, data.dims, sizes)) return false;
  if (!contents) return true;
  sizes.tensors.set(contents, data);
  return !contents.entries || matchDims(contents.entries, listOf(data), sizes);
}

function follows(rule: Rule, sizes: Sizes): boolean {
  const types = setUp(rule, sizes);
  if (types.length !== rule.outputs.length) return false;
  if (rule.outputs[0].contents) {
    const results = evaluateSizes(rule, types, sizes);
    return rule.outputs.every((pattern, position) => matchTensor(pattern, results[position], sizes));
  }
  return types.every(({ dtype, shape }, position) => {
    if (!isStatic(shape)) return false;
    checkDims(dtype, shape);
    return matchDims(rule.outputs[position].shape, shape, sizes);
  });
}

/** Whether a rule reads the same in two runs. */
function readsTheSame({ inputs }: Rule, sizes: Sizes, earlier: Sizes): boolean {
  const agree = (shape: Shape) => shape.every((dim) => sizes.dim(dim) === earlier.dim(dim));
  return inputs.every((input) => {
    if (!input || input.known) return true;
    const tensor = sizeTensorOf(input);
    if (!tensor) return agree(input.shape);
    return tensor.entries ? agree(tensor.entries) : sizes.tensor(tensor) === earlier.tensor(tensor);
  });
}

/** Takes a rule's results over from a run in which it read the same. */
function repeats({ outputs }: Rule, sizes: Sizes, earlier: Sizes): boolean {
  return outputs.every((pattern) =>
    pattern.contents
      ? matchTensor(pattern, earlier.tensor(pattern.contents), sizes)
      : matchDims(pattern.shape, earlier.dims(pattern.shape), sizes),
  );
}

function holds(guard: Guard, sizes: Sizes): boolean {
  if ('tensor' in guard) return contentKey(sizes.tensor(guard.tensor)) === guard.contents;
  return sizes.dim(guard.left) === sizes.dim(guard.right);
}

export class SizeProgram {
  /** For each input of the job. It has none for an input that is no tensor, or that the plan takes as a constant. */
  readonly inputs: (Pattern | undefined)[] = [];
  readonly steps: (Rule | Guard)[] = [];
  /** Most sizes are those of the run before. */
  #latest: Sizes | undefined;

  /** Gives nothing if the plan does not serve these inputs. Planning for them then tells whether they are wrong. */
  solve(inputs: readonly unknown[]): Sizes | undefined {
    const sizes = new Sizes();
    const fits = this.inputs.every((pattern, position) => {
      const given = inputs[position] as Tensor;
      if (!pattern) return true;
      return given instanceof Tensor && pattern.contents
        ? matchTensor(pattern, given, sizes)
        : matchDims(pattern.shape, given.dims, sizes);
    });
    const earlier = this.#latest;
    const passes = (step: Rule | Guard) => {
      if (!('op' in step)) return holds(step, sizes);
      return earlier && readsTheSame(step, sizes, earlier) ? repeats(step, sizes, earlier) : follows(step, sizes);
    };
    try {
      if (!fits || !this.steps.every(passes)) return undefined;
      this.#latest = sizes;
      return sizes;
    } catch (error) {
      if (error instanceof OnnxgradError) return undefined;
      throw error;
    }
  }
}
