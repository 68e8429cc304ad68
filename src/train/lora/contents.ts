/** An adapter file, once it is read for a model, whatever its format. */
import type { Model } from '../../ir/model.js';
import type { Tensor } from '../../ir/tensor.js';

/** One site's adapter, in the shapes and the type that the model has it in. */
export interface AdapterTensors {
  readonly down: Tensor;
  readonly up: Tensor;
  readonly rank: number;
  readonly scale: number;
  readonly dropout?: number;
}

export interface AdapterContents {
  /** By the names of their sites. */
  readonly adapters: ReadonlyMap<string, AdapterTensors>;
  /** Gives a model the other weights that came with them, such as a head. */
  withOthers<In, Out>(model: Model<In, Out>): Model<In, Out>;
}
