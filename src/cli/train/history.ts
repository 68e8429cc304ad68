/** The scores of a run, as a file of metrics and as a plot. */

import { extensionOf } from '../../data/files.js';
import type { BatchResult, EpochResult } from '../../node.js';
import { type Point, plot } from '../../pictures/plot.js';
import { writeFile } from '../files.js';
import type { TrainFlags } from './flags.js';

/** How many points the curve of the batches has at most. */
const CURVE_POINTS = 400;

function toCsv(epochs: readonly EpochResult[]): string {
  const rows = epochs.map(({ epoch, loss, metrics, validation }) => {
    const held = validation ? Object.entries({ loss: validation.loss, ...validation.metrics }) : [];
    return {
      epoch,
      loss,
      ...metrics,
      ...Object.fromEntries(held.map(([name, x]) => [`validation_${name}`, x])),
    } as Record<string, number>;
  });
  const names = [...new Set(rows.flatMap(Object.keys))];
  return [names, ...rows.map((row) => names.map((name) => row[name]))].map((cells) => `${cells.join(',')}\n`).join('');
}

export class History {
  /** Each is the mean of some batches. A checkpoint does not hold them, so they start where this process did. */
  readonly #curve: Point[] = [];
  #pending: number[] = [];

  /** `epochs` has those that are done already. */
  constructor(
    private readonly flags: Pick<TrainFlags, 'metrics' | 'plot' | 'epochs'>,
    private readonly batches: number,
    readonly epochs: EpochResult[],
  ) {}

  addBatch({ epoch, batch, loss }: BatchResult): void {
    if (this.#pending.push(loss) < (this.flags.epochs * this.batches) / CURVE_POINTS) return;
    this.#curve.push([epoch - 1 + batch / this.batches, this.#pending.reduce((a, b) => a + b) / this.#pending.length]);
    this.#pending = [];
  }

  async write(): Promise<void> {
    const { flags, epochs } = this;
    if (flags.metrics)
      await writeFile(
        flags.metrics,
        extensionOf(flags.metrics) === '.csv' ? toCsv(epochs) : `${JSON.stringify(epochs, null, 2)}\n`,
      );
    if (!flags.plot) return;
    const held = epochs.flatMap(({ epoch, validation }): Point[] => (validation ? [[epoch, validation.loss]] : []));
    const series = [
      { name: 'batches', colour: '#a9c6ea', points: this.#curve },
      {
        name: "epoch's mean",
        colour: '#1f5fae',
        points: epochs.map(({ epoch, loss }): Point => [epoch, loss]),
        hasDots: true,
      },
      { name: 'validation', colour: '#c9590a', points: held, hasDots: true },
    ];
    await writeFile(flags.plot, plot(series, 'epoch', 'loss'));
  }
}
