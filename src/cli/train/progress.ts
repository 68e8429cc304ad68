/** Shows how far training is: a bar on a terminal, and plain lines where the output is piped. */
import cliProgress from 'cli-progress';
import { formatNumber } from '../../data/wording.js';
import type { BatchResult, EpochResult, Scores } from '../../node.js';
import { formatDuration, type Terminal } from '../terminal.js';

const SECONDS_BETWEEN_LINES = 10;
/** How much of the shown loss is the newest batch's. */
const SMOOTHING = 0.05;
const BAR_WIDTH = 20;

function formatScores({ loss, metrics }: Scores): string {
  const format = (name: string, x: number) => (name === 'accuracy' ? `${(100 * x).toFixed(2)}%` : formatNumber(x));
  return Object.entries({ loss, ...metrics })
    .map(([name, x]) => `${name} ${format(name, x)}`)
    .join('  ');
}

export const formatEpoch = (result: EpochResult, epochs: number): string =>
  `epoch ${result.epoch}/${epochs}  ${formatScores(result)}${result.validation ? `  validation: ${formatScores(result.validation)}` : ''}`;

export class Progress {
  #bar: cliProgress.SingleBar | undefined;
  /** Set by the first batch, whose time goes into compiling and says nothing of the others'. */
  #start: { readonly seconds: number; readonly done: number } | undefined;
  #lastLine = 0;
  #loss: number | undefined;

  constructor(
    private readonly terminal: Terminal,
    private readonly epochs: number,
    private readonly batches: number,
  ) {}

  update({ epoch, batch, loss }: BatchResult): void {
    const seconds = performance.now() / 1000;
    const done = (epoch - 1) * this.batches + batch;
    const total = this.epochs * this.batches;
    this.#loss = this.#loss === undefined ? loss : this.#loss + SMOOTHING * (loss - this.#loss);
    this.#start ??= { seconds, done };
    this.#lastLine ||= seconds;
    const { isTTY } = this.terminal.err;
    if (!isTTY && seconds - this.#lastLine < SECONDS_BETWEEN_LINES) return;
    const pace = (seconds - this.#start.seconds) / (done - this.#start.done);
    const left = Number.isFinite(pace) ? `  ${formatDuration(pace * (total - done))} left` : '';
    const status = `epoch ${epoch}/${this.epochs}  batch ${batch}/${this.batches}  loss ${formatNumber(this.#loss)}${left}`;
    if (!isTTY) {
      this.#lastLine = seconds;
      this.terminal.note(status);
    } else if (this.#bar) this.#bar.update(done, { status });
    else {
      // `linewrap` cuts a long line, where the default would switch the terminal's wrapping off until the bar stops.
      const settings = { stream: this.terminal.err, barsize: BAR_WIDTH, clearOnComplete: true, linewrap: true };
      this.#bar = new cliProgress.SingleBar(
        { ...settings, format: '{bar} {status}' },
        cliProgress.Presets.shades_classic,
      );
      this.#bar.start(total, done, { status });
    }
  }

  /** Frees the line. The next batch draws the bar again. */
  clear(): void {
    this.#bar?.stop();
    this.#bar = undefined;
    this.#lastLine = performance.now() / 1000;
  }
}
