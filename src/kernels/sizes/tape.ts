/**
 * Recipes run once, on the sizes of one run. What they compute from those goes on a tape, and so does each comparison
 * that they act on, as a guard. Another run only plays the tape: if every guard holds, the same launches serve it.
 */

/** A number that may be another in the next run. */
export class Unknown {
  constructor(
    readonly tape: Tape,
    /** Its place among the numbers that the tape computes. */
    readonly index: number,
    /** What it is in the run that the tape is recorded on. */
    readonly sample: number,
    /** Set on a product, so that equal products are one unknown however they were multiplied out. */
    readonly product?: Product,
  ) {}

  toString(): string {
    return `n${this.index}`;
  }
}

export interface Product {
  readonly coefficient: number;
  /** In the order of their indices. None is a product itself. */
  readonly factors: readonly Unknown[];
}

/** A count, a stride or an offset. Code that is generic in `U` gives plain numbers for plain numbers. */
export type Size<U extends number | Unknown = Unknown> = number | U;

export const sampleOf = (size: Size): number => (typeof size === 'number' ? size : size.sample);
export const numberIn = (numbers: Float64Array, size: number | { readonly index: number }): number =>
  typeof size === 'number' ? size : numbers[size.index];

/** Writes its results. A guard gives false where it fails. */
type TapeStep = (numbers: Float64Array) => boolean;

export class Tape {
  readonly #steps: TapeStep[] = [];
  readonly #unknowns = new Map<string, Unknown>();
  readonly #guards = new Set<string>();
  #length = 0;

  /** How many numbers it computes, the inputs among them. */
  get length(): number {
    return this.#length;
  }

  /** A number that the caller writes before it plays the tape. */
  input(sample: number): Unknown {
    return new Unknown(this, this.#length++, sample);
  }

  /** `key` must tell the computation and its operands from all others. */
  computed(key: string, sample: number, compute: (numbers: Float64Array) => number, product?: Product): Unknown {
    const known = this.#unknowns.get(key);
    if (known) return known;
    const index = this.#length++;
    this.#steps.push((numbers) => {
      numbers[index] = compute(numbers);
      return true;
    });
    const unknown = new Unknown(this, index, sample, product);
    this.#unknowns.set(key, unknown);
    return unknown;
  }

  /** Several numbers from one computation. */
  computedTogether(samples: readonly number[], compute: (numbers: Float64Array) => readonly number[]): Unknown[] {
    const first = this.#length;
    this.#steps.push((numbers) => {
      numbers.set(compute(numbers), first);
      return true;
    });
    return samples.map((sample) => this.input(sample));
  }

  guard(key: string, holds: TapeStep): void {
    if (!this.#guards.has(key)) this.#steps.push(holds);
    this.#guards.add(key);
  }

  /** Frees what only recording needs. */
  finish(): void {
    this.#unknowns.clear();
    this.#guards.clear();
  }

  /** `numbers` has the inputs, and gets the rest. Gives whether every guard holds. */
  play(numbers: Float64Array): boolean {
    for (const step of this.#steps) if (!step(numbers)) return false;
    return true;
  }
}
