/** What the ranks tell each other of their shares of a batch, and what follows from that. */
import { fail } from '../ir/errors.js';
import { range, sizeOf } from '../ir/shape.js';
import type { Data, Tensor } from '../ir/tensor.js';
import { listOf, tensorOf } from '../ir/tensor-tools.js';
import type { LossTerm, SharedStep, Term } from './programs.js';
import { joined, slopeOf } from './terms.js';

interface Report {
  readonly rows: number;
  /** How many terms its program has. */
  readonly termCount: number;
  /** The elements of those that it has computed. They are text, as JSON has no NaN. */
  readonly values: readonly (readonly string[])[];
}

export const reportOf = (rows: number, termCount: number, values: readonly Data[]): Report => ({
  rows,
  termCount,
  values: values.map((x) => listOf(x as Tensor).map(String)),
});

export class Reports {
  /** Of the whole batch. */
  readonly rows: number;
  /** Those of the ranks that have rows. */
  readonly #reports: readonly Report[];
  readonly #shares: readonly number[];
  /** This rank's place among them. */
  readonly #own: number;

  constructor(all: readonly Report[], rank: number) {
    if (all.some(({ termCount }) => termCount !== all[0].termCount)) {
      const advice = 'If the model has a fixed batch size, call freeBatchSize first.';
      fail('REPLICA_MISMATCH', `The ranks compute different losses or metrics. ${advice}`);
    }
    this.#reports = all.filter(({ rows }) => rows > 0);
    this.rows = this.#reports.reduce((sum, { rows }) => sum + rows, 0);
    if (this.rows === 0) fail('INVALID_FEED', 'The batch has no rows on any rank.');
    this.#shares = this.#reports.map(({ rows }) => rows / this.rows);
    this.#own = this.#reports.indexOf(all[rank]);
  }

  /** Of the rows. */
  get share(): number {
    return this.#shares[this.#own];
  }

  #valuesOf(position: number, element: number): number[] {
    return this.#reports.map(({ values }) => Number(values[position][element]));
  }

  /** The elements of a term, for the whole batch. */
  whole({ joint, dims }: Term, position: number): number[] {
    return range(0, sizeOf(dims)).map((element) => joined(joint, this.#valuesOf(position, element), this.#shares));
  }

  /**
   * The line through this rank's value of an element that gives the whole batch's value there. It is steeper than their
   * true relation by the share that the rank's loss is then multiplied by.
   */
  lineOf({ joint, hasGradient, ahead }: LossTerm, element: number): { offset: number; scale: number } {
    const values = ahead === undefined ? [] : this.#valuesOf(ahead, element);
    const scale = hasGradient ? slopeOf(joint, values, this.#shares, this.#own) / this.share : 0;
    if (ahead === undefined) return { offset: 0, scale };
    const offset = joined(joint, values, this.#shares) - (scale && scale * values[this.#own]);
    // A NaN stays with the rank that made it, which can then tell its cause.
    return Number.isFinite(offset) ? { offset, scale } : { offset: 0, scale: 1 };
  }
}

/** What the job of a step takes after the batch. `ahead` has the results of the job of that name. */
export function scalarsFor({ lossTerms }: SharedStep, ahead: Reports): Tensor[] {
  const scalars = lossTerms.flatMap((term) => {
    const lines = range(0, sizeOf(term.dims)).map((element) => ahead.lineOf(term, element));
    const parts = term.hasGradient ? (['offset', 'scale'] as const) : (['offset'] as const);
    return parts.map((part) =>
      tensorOf(
        term.type,
        lines.map((line) => line[part]),
        term.dims,
      ),
    );
  });
  return [tensorOf('float64', [ahead.share], []), ...scalars];
}
