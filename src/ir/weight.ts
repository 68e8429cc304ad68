import type { DataOf, DType } from './dtype.js';
import { Tensor } from './tensor.js';

/**
 * An executor's handle on a large constant. Once a backend holds every element of it, packed or not, the handle lets go of
 * the model's array, which is then freed unless the caller still has the model. Reading `data` brings it back.
 */
export class Weight extends Tensor {
  #held: DataOf[DType] | undefined;
  #restore: (() => Tensor) | undefined;

  constructor({ type, data, dims }: Tensor) {
    super(type, data, dims);
    this.#held = data;
    Object.defineProperty(this, 'data', {
      get(this: Weight) {
        this.reclaim();
        return this.#held;
      },
    });
  }

  /** Holds the elements itself again. */
  reclaim(): void {
    this.#held ??= (this.#restore as () => Tensor)().data;
  }

  /** `restore` must give the same elements until the next `reclaim`. */
  release(restore: () => Tensor): void {
    this.#restore = restore;
    this.#held = undefined;
  }
}

/** What tensors that share their elements have in common. Asking for it brings no weight back. */
export const storageOf = (x: Tensor): object => (x instanceof Weight ? x : x.data);
