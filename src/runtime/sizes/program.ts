/**
 * What a plan does with a run's sizes before any kernel runs. Each kind of node is set up once, by its op's own shape
 * rule, on the real numbers. That gives the symbols their values, and checks all that the plan took for granted.
 */
import type { DType } from '../../ir/dtype.js';
import { OnnxgradError } from '../../ir/errors.js';
import { type Op, Value } from '../../ir/graph.js';
import { NO_SUBGRAPHS } from '../../ir/inference.js';
import { type Dim, type Dims, isStatic, type Shape } from '../../ir/shape.js';
import { checkDims, Tensor } from '../../ir/tensor.js';
import { listOf } from '../../ir/tensor-tools.js';
import type { TensorType } from '../../ir/value-type.js';
import { contentKey } from '../../ops/keys.js';
import { dependsOnSizes, Sizes, type SizeTensor, sizeTensorOf } from './sizes.js';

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

function matchDim(dim: Dim, size: number, sizes: Sizes): boolean {
  const expected: number | undefined = sizes.dim(dim);
  if (expected === undefined) sizes.symbols.set(dim as string, size);
  return expected === undefined || expected === size;
}

function matchDims(shape: Shape, dims: Dims, sizes: Sizes): boolean {
  if (shape.length !== dims.length) return false;
  for (let axis = 0; axis < shape.length; axis++) if (!matchDim(shape[axis], dims[axis], sizes)) return false;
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

/** The sizes that a rule reads or gives, as flat lists. Most rules of most runs need no more than a look at these. */
interface Footprint {
  readonly symbols: readonly string[];
  /** Those that their entries do not tell. */
  readonly tensors: readonly SizeTensor[];
}

function footprintOf(patterns: readonly Pattern[]): Footprint {
  const dims = patterns.flatMap(({ shape, contents }) => [...shape, ...(contents?.entries ?? [])]);
  const isTold = ({ entries }: SizeTensor) =>
    !!entries?.every((entry) => typeof entry === 'string' || Number.isSafeInteger(entry));
  return {
    symbols: [...new Set(dims.filter((dim) => typeof dim === 'string'))],
    tensors: patterns.flatMap(({ contents }) => (contents && !isTold(contents) ? contents : [])),
  };
}

interface RuleStep {
  readonly rule: Rule;
  readonly reads: Footprint;
  readonly gives: Footprint;
}

function stepOf(rule: Rule): RuleStep {
  const read = rule.inputs.filter(dependsOnSizes) as Value[];
  const reads = footprintOf(read.map((input) => ({ shape: input.shape, contents: sizeTensorOf(input) })));
  return { rule, reads, gives: footprintOf(rule.outputs) };
}

function agree({ symbols, tensors }: Footprint, sizes: Sizes, earlier: Sizes): boolean {
  for (const symbol of symbols) if (sizes.dim(symbol) !== earlier.dim(symbol)) return false;
  for (const tensor of tensors) if (sizes.tensor(tensor) !== earlier.tensor(tensor)) return false;
  return true;
}

/** Takes a rule's results over from a run in which it read the same. */
function repeats({ symbols, tensors }: Footprint, sizes: Sizes, earlier: Sizes): boolean {
  for (const tensor of tensors) sizes.tensors.set(tensor, earlier.tensor(tensor));
  for (const symbol of symbols) if (!matchDim(symbol, earlier.dim(symbol), sizes)) return false;
  return true;
}

function holds(guard: Guard, sizes: Sizes): boolean {
  if ('tensor' in guard) return contentKey(sizes.tensor(guard.tensor)) === guard.contents;
  return sizes.dim(guard.left) === sizes.dim(guard.right);
}

export class SizeProgram {
  /** For each input of the job. It has none for an input that is no tensor, or that the plan takes as a constant. */
  readonly inputs: (Pattern | undefined)[] = [];
  readonly #steps: (RuleStep | Guard)[] = [];
  /** The results of nodes that have no rule. They may still be too large. */
  readonly #limited = new Map<string, { readonly dtype: DType; readonly shape: Shape }>();
  /** Most sizes are those of the run before. */
  #latest: Sizes | undefined;

  add(step: Rule | Guard): void {
    this.#steps.push('op' in step ? stepOf(step) : step);
  }

  limit(dtype: DType, shape: Shape): void {
    this.#limited.set(`${dtype} ${shape.filter((dim) => dim !== 1).sort()}`, { dtype, shape });
  }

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
    const passes = (step: RuleStep | Guard) => {
      if (!('rule' in step)) return holds(step, sizes);
      const isRepeated = earlier && agree(step.reads, sizes, earlier);
      return isRepeated ? repeats(step.gives, sizes, earlier) : follows(step.rule, sizes);
    };
    try {
      if (!fits || !this.#steps.every(passes)) return undefined;
      for (const { dtype, shape } of this.#limited.values()) checkDims(dtype, sizes.dims(shape));
      this.#latest = sizes;
      return sizes;
    } catch (error) {
      if (error instanceof OnnxgradError) return undefined;
      throw error;
    }
  }
}
