/** The tensors that a training has changed, by name. */

import { computeType } from '../../ir/dtype.js';
import { fail, listLines, quote, suggest } from '../../ir/errors.js';
import { type TensorLike, toTensor } from '../../ir/model.js';
import { entriesIn } from '../../ir/options.js';
import { sameShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { copyOf, numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { formatType, typeOfData } from '../../ir/value-type.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import type { Variable } from '../../runtime/backend.js';
import { settled, type Task } from '../../runtime/task.js';
import { cellFor, firstContents, type Setup, withUntrained } from '../step/setup.js';
import { weightsIn } from './selection.js';
import type { WeightPool } from './weight-pool.js';

/** The model with these constants, each rounded to the type that the model has it in. */
export function withContents(model: AnyModel, contents: ReadonlyMap<string, Tensor>): AnyModel {
  const rounded = new Map<string, Tensor>();
  for (const [name, x] of contents) {
    const { dtype } = model.value(name);
    rounded.set(name, dtype === x.type ? x : tensorOf(dtype, numbersOf(x), x.dims));
  }
  return model.withParameters(rounded);
}

export type NewParameters = Readonly<Record<string, TensorLike>> | ReadonlyMap<string, TensorLike>;

/** Copies of a user's tensors, in the types that training keeps them in. One error lists all that do not fit. */
export function contentsFor(model: AnyModel, changes: NewParameters): Map<string, Tensor> {
  const { usual, allowed } = weightsIn(model);
  const known = new Set(allowed);
  const contents = new Map<string, Tensor>();
  const differences: string[] = [];
  for (const [name, given] of entriesIn('setParameters', changes)) {
    if (!known.has(name)) fail('UNKNOWN_NAME', `${quote(name)} is no parameter. ${suggest(name, usual)}`);
    const value = model.value(name);
    const x = toTensor(given);
    const type = computeType(value.dtype);
    if (computeType(x.type) === type && sameShape(x.dims, value.dims))
      contents.set(name, tensorOf(type, numbersOf(copyOf(x)), x.dims));
    else differences.push(`${value} cannot be replaced by ${formatType(typeOfData(x))}`);
  }
  if (differences.length > 0) fail('SHAPE_MISMATCH', `No parameter was set.${listLines(differences)}`);
  return contents;
}

/**
 * The setup's cells are variables on the backend. So is each constant that changes although this trainer does not train
 * it: one that was set, that a sharing trainer trains, or that an older checkpoint had trained.
 */
export class Store {
  /** The optimizer's state and the scratch cells, which no other trainer sees. */
  readonly #own = new Map<string, Variable>();
  #setup: Setup;
  #poolSize = 0;

  constructor(
    /** As the options made it. */
    readonly base: Setup,
    private readonly pool: WeightPool,
    /** The scratch cells that have a place already. */
    placed?: ReadonlyMap<string, Variable>,
  ) {
    this.#setup = base;
    const isHeld = new Set(base.held);
    for (const [name, cell] of base.cells) {
      if (!isHeld.has(name))
        this.#own.set(name, placed?.get(name) ?? pool.engine.backend.createVariable(firstContents(cell)));
    }
  }

  /** The base, with the untrained variables among what is held. It is a new object when there are more of them. */
  get setup(): Setup {
    const { base, pool } = this;
    if (this.#poolSize !== pool.variables.size) {
      const untrained = base.model.graph.constants.filter((value) => pool.holds(value) && !base.cells.has(value.name));
      if (base.held.length + untrained.length !== this.#setup.held.length) this.#setup = withUntrained(base, untrained);
      this.#poolSize = pool.variables.size;
    }
    return this.#setup;
  }

  get untrained(): string[] {
    return this.setup.held.slice(this.base.held.length);
  }

  /** The names of the model's constants that training has changed. */
  get changed(): readonly string[] {
    return this.setup.held;
  }

  /** The variable of a cell. */
  get(name: string): Variable {
    return this.#own.get(name) ?? (this.pool.variables.get(name) as Variable);
  }

  *read(names: readonly string[]): Task<Map<string, Tensor>> {
    const contents = new Map<string, Tensor>();
    for (const name of names) contents.set(name, yield* settled(this.get(name).read()));
    return contents;
  }

  /** What a constant that is held was before any training. */
  initialOf(name: string): Tensor {
    return firstContents(cellFor(this.pool.initialOf(name)));
  }

  /** Goes back to an earlier state. An untrained variable that `contents` lacks was still a constant then. */
  restore(contents: ReadonlyMap<string, Tensor>): void {
    for (const name of this.untrained) if (!contents.has(name)) this.get(name).write(this.initialOf(name));
    this.write(contents);
  }

  /** A constant that is written becomes a variable, so that only its first change plans anew. */
  write(contents: ReadonlyMap<string, Tensor>): void {
    for (const name of contents.keys()) if (!this.#own.has(name)) this.pool.hold(this.base.model.value(name));
    for (const [name, data] of contents) this.get(name).write(data);
  }
}
