/** An engine, and the weights that are variables on it. Trainers that share their weights have one pool. */
import { fail, listLines, quote } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { sameShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { sameData } from '../../ir/tensor-tools.js';
import { formatType } from '../../ir/value-type.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import type { Variable } from '../../runtime/backend.js';
import type { Engine, RunOptions } from '../../runtime/engine.js';
import { cellFor, firstContents, type Setup } from '../step/setup.js';

type PoolOptions = RunOptions & { readonly replicas?: unknown };

const ENGINE_KEYS = ['backend', 'threads', 'fallback', 'disable', 'target'] as const;

function constantIn(model: AnyModel, name: string): Value | undefined {
  const value = model.values.get(name);
  return value?.constant && value.name === name ? value : undefined;
}

const haveOneType = (one: Value, other: Value): boolean => one.dtype === other.dtype && sameShape(one.dims, other.dims);

export class WeightPool {
  /** By the names of the constants that they stand for. */
  readonly variables = new Map<string, Variable>();
  /** The constant that each variable started from. */
  readonly #sources = new Map<string, Value>();
  readonly #models: AnyModel[] = [];
  #users = 0;

  constructor(
    readonly engine: Engine,
    readonly options: PoolOptions,
  ) {}

  /** A trainer that shares runs where the first one does, so it can only repeat that one's options. */
  checkOptions(given: PoolOptions): void {
    if (given.replicas !== this.options.replicas)
      fail('INVALID_ARGUMENT', 'Trainers that share weights need the same replicas.');
    const { name, threads } = this.engine.backend;
    const inUse: RunOptions = { backend: name, threads };
    for (const key of ENGINE_KEYS) {
      const agrees = (options: RunOptions) => String(options[key]) === String(given[key]);
      if (given[key] !== undefined && !agrees(this.options) && !agrees(inUse))
        fail('INVALID_ARGUMENT', `With share, ${key} is that of the other trainer. Leave it out.`);
    }
  }

  /** Of two models with a constant of this name, the one that came first has its value. */
  #earlier(name: string): Value | undefined {
    return this.#sources.get(name) ?? this.#models.map((model) => constantIn(model, name)).find(Boolean);
  }

  /** The weights and statistics that a model has in common with the others, each with the earlier constant. */
  #commonWith({ model, held }: Setup): [Value, Value][] {
    const isHeld = new Set([...held, ...this.variables.keys()]);
    return model.graph.constants.flatMap((value): [Value, Value][] => {
      const earlier = this.#earlier(value.name);
      return earlier && (value.isParameter || earlier.isParameter || isHeld.has(value.name)) ? [[value, earlier]] : [];
    });
  }

  /** Makes variables of what the setup changes, and runs `start`. If that fails, the pool is as it was. */
  join<T>(setup: Setup, start: () => T): T {
    const common = this.#commonWith(setup);
    if (this.#models.length > 0 && common.length === 0)
      fail('INVALID_ARGUMENT', 'There is nothing to share: the two models have no weight of the same name.');
    const differences = common
      .filter(([value, earlier]) => !haveOneType(value, earlier))
      .map(
        ([value, earlier]) =>
          `${quote(value.name)} is ${formatType(earlier.type)} there, and ${formatType(value.type)} here`,
      );
    if (differences.length > 0)
      fail('SHAPE_MISMATCH', `These weights cannot be shared with the other trainer:${listLines(differences)}`);

    const before = new Set(this.variables.keys());
    try {
      for (const name of setup.held) this.hold(setup.model.value(name));
      for (const [value, earlier] of common)
        if (!sameData(value.constant as Tensor, earlier.constant as Tensor)) this.hold(value);
      const started = start();
      this.#models.push(setup.model);
      this.#users++;
      return started;
    } catch (error) {
      for (const name of this.variables.keys()) {
        if (before.has(name)) continue;
        this.variables.delete(name);
        this.#sources.delete(name);
      }
      throw error;
    }
  }

  /** Makes a constant a variable, for every trainer of the pool. */
  hold(value: Value): void {
    if (this.holds(value)) return;
    const source = this.#earlier(value.name) ?? value;
    if (!haveOneType(value, source)) fail('SHAPE_MISMATCH', `${value} is ${source} to a trainer that shares weights.`);
    this.variables.set(value.name, this.engine.backend.createVariable(firstContents(cellFor(source))));
    this.#sources.set(value.name, source);
  }

  holds(value: Value): boolean {
    const source = this.#sources.get(value.name);
    return !!source && haveOneType(value, source);
  }

  /** What a variable held before any training. */
  initialOf(name: string): Value {
    return this.#sources.get(name) as Value;
  }

  /** The engine goes with the last trainer. */
  leave(): void {
    if (--this.#users === 0) this.engine.dispose();
  }
}
