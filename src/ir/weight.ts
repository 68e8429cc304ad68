import { discard } from './discard.js';
import type { DataOf, DType, TypedArray } from './dtype.js';
import { Tensor } from './tensor.js';

/**
 * An executor's handle on a large constant. Once a backend holds every element of it, packed or not, the handle lets go of
 * the model's array, which is then freed unless the caller still has the model. Reading `data` brings it back.
 */
export class Weight extends Tensor {
  #held: DataOf[DType] | undefined;
  #restore: (() => Tensor) | undefined;
  /** Whether nothing else can refer to the array. */
  #isOwner: boolean;

  constructor({ type, data, dims }: Tensor, isOwner = false) {
    super(type, data, dims);
    this.#held = data;
    this.#isOwner = isOwner;
    Object.defineProperty(this, 'data', {
      get(this: Weight) {
        this.reclaim();
        this.#isOwner = false;
        return this.#held;
      },
    });
  }

  /** Unlike a reader of `data`, it keeps no reference to the array. */
  copyTo(target: Uint8Array): void {
    this.reclaim();
    const { buffer, byteOffset, byteLength } = this.#held as TypedArray;
    target.set(new Uint8Array(buffer, byteOffset, byteLength));
  }

  /** Holds the elements itself again. */
  reclaim(): void {
    if (this.#held) return;
    this.#held = (this.#restore as () => Tensor)().data;
    this.#isOwner = true;
  }

  /** `restore` must give the same elements until the next `reclaim`. */
  release(restore: () => Tensor): void {
    if (this.#held && this.#isOwner) discard((this.#held as TypedArray).buffer);
    this.#restore = restore;
    this.#held = undefined;
  }
}

/** What tensors that share their elements have in common. Asking for it brings no weight back. */
export const storageOf = (x: Tensor): object => (x instanceof Weight ? x : x.data);
