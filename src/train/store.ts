/** The tensors that a training has changed, by name. */
import { sizeOf } from '../ir/shape.js';
import { Tensor } from '../ir/tensor.js';
import { numbersOf, tensorOf, zeros } from '../ir/tensor-tools.js';
import type { AnyModel } from '../passes/rewrite-model.js';
import type { Backend, Variable } from '../runtime/backend.js';
import { settled, type Task } from '../runtime/task.js';
import type { Cell, Setup } from './setup.js';

export function firstContents({ type, dims, initial }: Cell): Tensor {
  if (initial instanceof Tensor) return initial.type === type ? initial : tensorOf(type, numbersOf(initial), dims);
  return initial === 0 ? zeros(type, dims) : tensorOf(type, new Float64Array(sizeOf(dims)).fill(initial), dims);
}

/** The model with these constants, each rounded to the type that the model has it in. */
export function withContents(model: AnyModel, contents: ReadonlyMap<string, Tensor>): AnyModel {
  const rounded = new Map<string, Tensor>();
  for (const [name, x] of contents) {
    const { dtype } = model.value(name);
    rounded.set(name, dtype === x.type ? x : tensorOf(dtype, numbersOf(x), x.dims));
  }
  return model.withParameters(rounded);
}

/**
 * The setup's cells are variables on the backend. A checkpoint may also bring retired weights: constants that an earlier
 * version trained and this one does not. They keep the value that they had reached.
 */
export class Store {
  readonly variables: ReadonlyMap<string, Variable>;
  #retired = new Map<string, Tensor>();
  #model: AnyModel;

  constructor(
    private readonly setup: Setup,
    backend: Backend,
  ) {
    this.#model = setup.model;
    this.variables = new Map(
      Array.from(setup.cells, ([name, cell]) => [name, backend.createVariable(firstContents(cell))]),
    );
  }

  /** The setup's model, with the retired weights. */
  get model(): AnyModel {
    return this.#model;
  }

  get retired(): string[] {
    return [...this.#retired.keys()];
  }

  /** The names of the model's constants that training has changed. */
  get changed(): string[] {
    return [...this.setup.held, ...this.retired];
  }

  *read(names: readonly string[]): Task<Map<string, Tensor>> {
    const contents = new Map<string, Tensor>();
    for (const name of names) {
      const data = this.#retired.get(name) ?? (yield* settled((this.variables.get(name) as Variable).read()));
      contents.set(name, data);
    }
    return contents;
  }

  /** What is no cell becomes the retired weights, in place of those that there were. */
  restore(contents: ReadonlyMap<string, Tensor>): void {
    const retired = new Map([...contents].filter(([name]) => !this.variables.has(name)));
    this.#model = retired.size > 0 ? withContents(this.setup.model, retired) : this.setup.model;
    this.#retired = retired;
    this.write(contents);
  }

  /** Writes the cells among `contents`. */
  write(contents: ReadonlyMap<string, Tensor>): void {
    for (const [name, data] of contents) this.variables.get(name)?.write(data);
  }
}
