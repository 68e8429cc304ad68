/** A plan's symbols as the inputs of a tape. */
import type { Op, Value } from '../../ir/graph.js';
import type { Dim } from '../../ir/shape.js';
import { pinned } from '../../kernels/sizes/arithmetic.js';
import { type Size, Tape, type Unknown } from '../../kernels/sizes/tape.js';
import { entriesOf } from '../../ops/core/shape-tools.js';
import { contentKey } from '../../ops/keys.js';
import type { State } from '../../runtime/backend.js';
import { type Sizes, type SizeTensor, sizeTensorOf } from '../../runtime/sizes/sizes.js';

export class OpenSizes {
  readonly tape = new Tape();
  readonly #inputs: { readonly unknown: Unknown; read(sizes: Sizes): number }[] = [];
  readonly #symbols = new Map<string, Size>();
  readonly #pinnedContents = new Map<SizeTensor, string>();

  constructor(
    /** Those of the run that the tape is recorded on. */
    readonly sample: Sizes,
    /** Without this, recipes get plain numbers, and the tape serves those alone. */
    private readonly staysOpen: boolean,
  ) {}

  #input(read: (sizes: Sizes) => number): Size {
    const unknown = this.tape.input(read(this.sample));
    this.#inputs.push({ unknown, read });
    return this.staysOpen ? unknown : pinned(unknown);
  }

  dim(dim: Dim): Size {
    if (typeof dim === 'number') return dim;
    const symbol = dim as string;
    if (!this.#symbols.has(symbol))
      this.#symbols.set(
        symbol,
        this.#input((sizes) => sizes.dim(symbol)),
      );
    return this.#symbols.get(symbol) as Size;
  }

  dimsOf({ shape }: Value): Size[] {
    return shape.map((dim) => this.dim(dim));
  }

  /** The numbers in an integer scalar or vector that is a constant or a size tensor. */
  entriesOf(value: Value): Size[] {
    return entriesOf(value).map((dim) => this.dim(dim));
  }

  /** The dims of the memory that a state lies in. */
  roomOf(state: State): Size[] {
    return state.dims.map((_, axis) => this.#input(() => state.storage.dims[axis]));
  }

  /** The op on the sample's values. The tape then serves only the runs in which those are the same. */
  pin(op: Op): Op {
    for (const value of [...op.inputs, ...op.outputs]) {
      if (!value) continue;
      this.dimsOf(value).forEach(pinned);
      const tensor = sizeTensorOf(value);
      if (tensor) this.#pinnedContents.set(tensor, contentKey(this.sample.tensor(tensor)));
    }
    return this.sample.op(op);
  }

  /** All that the tape computes for a run, or nothing if it does not serve that run. */
  play(sizes: Sizes): Float64Array | undefined {
    for (const [tensor, contents] of this.#pinnedContents)
      if (contentKey(sizes.tensor(tensor)) !== contents) return undefined;
    const numbers = new Float64Array(this.tape.length);
    for (const { unknown, read } of this.#inputs) numbers[unknown.index] = read(sizes);
    return this.tape.play(numbers) ? numbers : undefined;
  }
}
