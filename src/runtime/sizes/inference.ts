/** Works out the shapes of a plan, as symbols, and writes the program that will check them against each run. */

import { OnnxgradError } from '../../ir/errors.js';
import type { Op, Value } from '../../ir/graph.js';
import { type Inferred, LARGEST_FOLDED } from '../../ir/inference.js';
import { type Dim, type Dims, isStatic, type Shape, sizeOf } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { listOf } from '../../ir/tensor-tools.js';
import { type TensorType, tensorType, type ValueType } from '../../ir/value-type.js';
import { contentKey } from '../../ops/keys.js';
import { fitsAnySizes } from './any-size.js';
import { evaluateSizes, type Pattern, type Rule, SizeProgram, setUp } from './program.js';
import { dependsOnSizes, type Sizes, type SizeTensor, sizedKey, sizeTensorOf } from './sizes.js';
import { Symbols } from './symbols.js';

/** What is known of one output of a node. With `contents`, it is a size tensor. */
export type Sized = Inferred & Pick<Pattern, 'contents'>;

type Node = Pick<Rule, 'op' | 'inputs'>;

/** Gives nothing where the probe's sizes break a rule of the op. */
function probing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof OnnxgradError) return undefined;
    throw error;
  }
}

const isSmall = (shape: Shape | undefined): boolean => isStatic(shape) && sizeOf(shape) <= LARGEST_FOLDED;

/** What the inputs have at a position that is counted from the end, and then all else that they have. */
function likelySizes(inputs: Op['inputs'], fromEnd: number): (Dim | undefined)[] {
  const lists = inputs.flatMap((input) => (input ? [input.entries ?? [], input.maybeShape ?? []] : []));
  return [...lists.map((list) => list.at(fromEnd)), ...lists.flat().filter((dim) => typeof dim === 'string')];
}

export class SizeInference {
  readonly program = new SizeProgram();
  readonly #symbols = new Symbols();
  readonly #named = new Map<string, string>();
  readonly #nodes = new Map<string, readonly Sized[]>();
  readonly #pinnedTensors = new Set<SizeTensor>();

  /** The sizes of the run that the plan is made for. */
  get sample(): Sizes {
    return this.#symbols.sample;
  }

  /** Sizes that a graph declares by one name share a symbol, if the sample bears that out. */
  #inputSize(sample: number, declared: Dim | undefined): Dim {
    if (declared === sample) return sample;
    if (typeof declared !== 'string') return this.#symbols.open(sample);
    const key = `${sample} ${declared}`;
    if (!this.#named.has(key)) this.#named.set(key, this.#symbols.open(sample));
    return this.#named.get(key) as string;
  }

  /** The shape of an input, with a symbol for each size that the graph leaves open. */
  inputShape(dims: Dims, declared: Shape | undefined): Shape {
    const stated = declared?.length === dims.length ? declared : [];
    return dims.map((size, axis) => this.#inputSize(size, stated[axis]));
  }

  /** A small input whose value decides shapes. A negative entry is no size, but a sign such as a Reshape's -1. */
  inputTensor(data: Tensor, declared: Shape | undefined): SizeTensor {
    const entryFor = (entry: number, position: number) =>
      entry < 0 && !declared?.[position] ? entry : this.#inputSize(entry, declared?.[position]);
    return this.#symbols.tensorOfData(data, data, entryFor);
  }

  tensorOfShape(shape: Shape): SizeTensor {
    return this.#symbols.tensorOfEntries('int64', [shape.length], shape);
  }

  /**
   * Completes what `symbolic` says of a node's outputs, so that every size is a number or a symbol. Only sizes that depend
   * on data stay unknown. It throws if the sample does not fit.
   */
  infer(op: Op, inputs: Op['inputs'], symbolic: () => readonly Inferred[]): readonly Sized[] {
    const key = sizedKey(op, inputs);
    const sized = this.#nodes.get(key) ?? this.#inferAnew({ op, inputs }, symbolic());
    this.#nodes.set(key, sized);
    return sized.map((output) => ({ ...output, type: this.#settledType(output.type) }));
  }

  #inferAnew(node: Node, symbolic: readonly Inferred[]): readonly Sized[] {
    const { op, inputs } = node;
    const [first] = symbolic;
    const { dtype, shape } = first.type as TensorType;
    if (first.known) return symbolic;
    // A Shape, or entries picked from one, needs no rule: it only lists sizes that are defined elsewhere.
    if (first.entries?.every((entry) => typeof entry === 'string' || Number.isSafeInteger(entry)) && isSmall(shape)) {
      return [{ ...first, contents: this.#symbols.tensorOfEntries(dtype, shape as Dims, first.entries) }];
    }
    const isOfSizes = !!op.evaluate && !op.definition.random && inputs.every((x) => !x || x.known || sizeTensorOf(x));
    if (!isOfSizes && fitsAnySizes(op, inputs, shape)) {
      checkDims(dtype, this.sample.dims(shape as Shape));
      this.program.limit(dtype, shape as Shape);
      return symbolic;
    }

    const types = setUp(node, this.sample);
    if (types.some(({ kind }) => kind !== 'tensor')) return symbolic;
    if (!types.every((type) => isStatic(type.shape))) return isOfSizes ? this.#sizedByContents(node, types) : symbolic;
    const probed = probing(() => setUp(node, this.#symbols.probe));
    const shapes = types.map((type, position) => {
      checkDims(type.dtype, type.shape as Dims);
      const stated = (symbolic[position]?.type as TensorType | undefined)?.shape;
      return this.#guessAll(type.shape as Dims, probed?.[position]?.shape, stated, inputs);
    });
    const contents = isOfSizes && shapes.every(isSmall) ? this.#contentsOf(node, types, probed) : [];
    const outputs = shapes.map((shape, position) => ({ shape, contents: contents[position] }));
    this.program.add({ ...node, outputs });
    return outputs.map(({ shape, contents }, position) => ({
      type: tensorType(types[position].dtype, shape),
      known: undefined,
      entries: contents?.entries,
      contents,
    }));
  }

  /** What the op's rule states is sure, unless the sample shows that it took a symbol for a plain length. */
  #guessAll(sample: Dims, probed: Shape | undefined, stated: Shape | undefined, inputs: Op['inputs']): Shape {
    const probe = probed?.length === sample.length ? (probed as Dims) : undefined;
    return sample.map((size, axis) => {
      const sure = stated?.length === sample.length ? stated[axis] : null;
      if (sure !== null && this.sample.dim(sure) === size) return sure;
      return this.#symbols.guess(size, probe?.[axis] ?? undefined, likelySizes(inputs, axis - sample.length));
    });
  }

  #contentsOf(node: Node, types: readonly TensorType[], probedTypes: readonly TensorType[] | undefined): SizeTensor[] {
    const results = evaluateSizes(node, types, this.sample);
    const probed = probedTypes && probing(() => evaluateSizes(node, probedTypes, this.#symbols.probe));
    return types.map((_, position) => {
      const sample = results[position];
      const probe = probed?.[position].size === sample.size ? probed[position] : undefined;
      const entryFor = (entry: number, at: number) =>
        this.#symbols.guess(entry, probe && listOf(probe)[at], likelySizes(node.inputs, at - sample.size));
      return this.#symbols.tensorOfData(sample, probe ?? sample, entryFor);
    });
  }

  /** Shape arithmetic whose length depends on the sizes themselves, such as the axes along which two shapes differ. */
  #sizedByContents(node: Node, types: readonly TensorType[]): Sized[] {
    const results = evaluateSizes(node, types, this.sample).slice(0, types.length);
    const outputs = results.map((data) => ({ shape: data.dims, contents: { dtype: data.type, dims: data.dims } }));
    this.program.add({ ...node, outputs });
    return results.map((data, position) => {
      this.program.add({ tensor: outputs[position].contents, contents: contentKey(data) });
      return { type: tensorType(data.type, data.dims), known: data, entries: undefined };
    });
  }

  /** Makes the plan hold only for runs in which two sizes are equal. Gives false if the sample is not one of those. */
  assumeEqual(left: Dim, right: Dim): boolean {
    if (this.sample.dim(left) !== this.sample.dim(right)) return false;
    if (left !== right) this.program.add({ left, right });
    return true;
  }

  #pinAll(dims: Shape): void {
    for (const dim of dims) if (this.#symbols.pin(dim)) this.assumeEqual(dim, this.sample.dim(dim));
  }

  /** Makes the plan hold only for the sample's shape of a value, and for its contents if it is a size tensor. */
  pin(value: Value): void {
    this.#pinAll(value.maybeShape ?? []);
    const tensor = sizeTensorOf(value);
    if (tensor) this.pinTensor(tensor);
  }

  pinTensor(tensor: SizeTensor): void {
    if (this.#pinnedTensors.has(tensor)) return;
    this.#pinnedTensors.add(tensor);
    this.#pinAll(tensor.entries ?? []);
    this.program.add({ tensor, contents: contentKey(this.sample.tensor(tensor)) });
  }

  /** The contents of a size tensor that no run of this plan can change. */
  fixedContents(tensor: SizeTensor): Tensor | undefined {
    const isFixed =
      this.#pinnedTensors.has(tensor) || isStatic(tensor.entries?.map((dim) => this.#symbols.settled(dim)));
    return isFixed ? this.sample.tensor(tensor) : undefined;
  }

  #settledType(type: ValueType): ValueType {
    if (type.kind !== 'tensor') return type;
    return tensorType(
      type.dtype,
      type.shape?.map((dim) => this.#symbols.settled(dim)),
    );
  }

  /** Writes the sizes that have been pinned since into a value's shape. */
  settle(value: Value): void {
    if (dependsOnSizes(value)) value.type = this.#settledType(value.type);
  }
}
