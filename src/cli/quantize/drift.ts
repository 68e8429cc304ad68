/** How far one model's outputs are from another's, over all batches. */
import { isFloat } from '../../ir/dtype.js';
import { sameShape } from '../../ir/shape.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { type Results, Tensor } from '../../node.js';

export interface Moved {
  readonly name: string;
  /** The length of the difference over that of the original. */
  readonly relativeError: number;
  readonly largestDifference: number;
  /** The share of rows whose largest entry is in the same place, as a classifier's answer. */
  readonly sameTop?: number;
}

const NOTHING_YET = { squaredError: 0, squaredSize: 0, largest: 0, rows: 0, sameRows: 0 };

function topOf(values: ArrayLike<number>, start: number, width: number): number {
  let top = start;
  for (let i = start; i < start + width; i++) if (values[i] > values[top]) top = i;
  return top;
}

/** Of an output with a row for each token, which elements belong to tokens that the mask leaves out. */
function paddingOf(x: Tensor, mask: Tensor | undefined): (index: number) => boolean {
  if (!mask || x.dims.length !== 3 || !sameShape(x.dims.slice(0, 2), mask.dims)) return () => false;
  const counts = numbersOf(mask);
  return (index) => !counts[Math.floor(index / x.dims[2])];
}

export class Drift {
  readonly #sums = new Map<string, typeof NOTHING_YET>();

  /** Only numbers in one shape can be compared. A detector may find another number of boxes. Padding does not count. */
  add(original: Results, changed: Results, mask?: Tensor): void {
    for (const [name, x] of Object.entries(original)) {
      if (!(x instanceof Tensor) || x.type === 'string' || !sameShape(x.dims, changed[name].dims)) continue;
      const sums = this.#sums.get(name) ?? { ...NOTHING_YET };
      this.#sums.set(name, sums);
      const before = numbersOf(x);
      const after = numbersOf(changed[name]);
      const isPadding = paddingOf(x, mask);
      for (let i = 0; i < x.size; i++) {
        if (isPadding(i)) continue;
        // Masked scores are infinite in both.
        if (!Number.isFinite(before[i]) && Object.is(before[i], after[i])) continue;
        sums.squaredError += (after[i] - before[i]) ** 2;
        sums.squaredSize += before[i] ** 2;
        sums.largest = Math.max(sums.largest, Math.abs(after[i] - before[i]));
      }
      const width = isFloat(x.type) && x.dims.length > 1 ? x.dims[x.dims.length - 1] : 0;
      for (let start = 0; width > 1 && start < x.size; start += width) {
        if (isPadding(start)) continue;
        sums.rows++;
        if (topOf(before, start, width) === topOf(after, start, width)) sums.sameRows++;
      }
    }
  }

  get outputs(): Moved[] {
    return Array.from(this.#sums, ([name, { squaredError, squaredSize, largest, rows, sameRows }]) => ({
      name,
      relativeError: squaredError === 0 ? 0 : Math.sqrt(squaredError / squaredSize),
      largestDifference: largest,
      sameTop: rows > 0 ? sameRows / rows : undefined,
    }));
  }
}
