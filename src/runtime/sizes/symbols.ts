/**
 * Gives sizes their symbols while a plan is made. Each size has two values by then: that of the run at hand, the
 * sample, and that of a made-up run in which every open input size is another, the probe. A size that is the same in
 * both is taken for a constant, and two that agree in both for one symbol. These are guesses, which each run checks.
 */
import type { DType } from '../../ir/dtype.js';
import type { Dim, Dims, Shape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { listOf } from '../../ir/tensor-tools.js';
import { Sizes, type SizeTensor } from './sizes.js';

/** The probe multiplies each input size by a prime of its own, which keeps what it is divisible by. */
const PROBE_FACTORS = [3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41];

export const holdsSizes = (dtype: DType, dims: Dims): boolean =>
  (dtype === 'int64' || dtype === 'int32') && dims.length <= 1;

export class Symbols {
  readonly sample = new Sizes();
  readonly probe = new Sizes();
  readonly #byValues = new Map<string, string>();
  readonly #tensors = new Map<string, SizeTensor>();
  /** The symbols that a guard holds at their sample's value. */
  readonly #pinned = new Set<Dim>();
  #opened = 0;

  #add(sample: number, probe: number): string {
    const symbol = `#${this.sample.symbols.size}`;
    this.sample.symbols.set(symbol, sample);
    this.probe.symbols.set(symbol, probe);
    this.#byValues.set(`${sample} ${probe}`, symbol);
    return symbol;
  }

  /** A symbol that follows from no other. */
  open(sample: number): string {
    const factor = PROBE_FACTORS[this.#opened++ % PROBE_FACTORS.length];
    return this.#add(sample, (sample || 1) * factor);
  }

  /**
   * The best guess at a size. Where the probe broke one of the graph's rules, as when two inputs have to be of one length,
   * it has no value. Then the first of the `likely` sizes that fits the sample serves.
   */
  guess(sample: number, probe: number | undefined, likely: readonly (Dim | undefined)[]): Dim {
    if (probe === sample) return sample;
    if (probe === undefined) {
      const fitting = likely.filter((dim) => dim !== undefined && dim !== null && this.sample.dim(dim) === sample);
      return fitting.find((dim) => typeof dim === 'string') ?? fitting[0] ?? this.open(sample);
    }
    return this.settled(this.#byValues.get(`${sample} ${probe}`) ?? this.#add(sample, probe));
  }

  /** One object for all size tensors with these entries. */
  tensorOfEntries(dtype: DType, dims: Dims, entries: Shape): SizeTensor {
    const key = `${dtype} ${dims} ${entries}`;
    const tensor = this.#tensors.get(key) ?? { dtype, dims, entries };
    this.#tensors.set(key, tensor);
    return tensor;
  }

  /** `entryFor` gives the size of an entry from its value in the sample. */
  tensorOfData(sample: Tensor, probe: Tensor, entryFor: (sample: number, position: number) => Dim): SizeTensor {
    const { type: dtype, dims } = sample;
    const entries = holdsSizes(dtype, dims) ? listOf(sample).map(entryFor) : undefined;
    // Past 2⁵³, as in the end of a slice, only the data is exact.
    if (entries && listOf(sample).every(Number.isSafeInteger)) return this.tensorOfEntries(dtype, dims, entries);
    const tensor = { dtype, dims, entries };
    this.sample.tensors.set(tensor, sample);
    this.probe.tensors.set(tensor, probe);
    return tensor;
  }

  /** Whether the symbol was still open. */
  pin(dim: Dim): boolean {
    if (typeof dim !== 'string' || this.#pinned.has(dim)) return false;
    this.#pinned.add(dim);
    return true;
  }

  settled(dim: Dim): Dim {
    return this.#pinned.has(dim) ? this.sample.dim(dim) : dim;
  }
}
