/** Shows what the network makes of the drawing. */
import type { Trainer } from 'onnxgrad';
import { byId, create, setStatus } from './dom.js';
import { DIGITS, toImages } from './mnist.js';
import { Pad } from './pad.js';

export class DigitReader {
  trainer: Trainer | undefined;
  readonly #pad = new Pad(byId('pad'), () => this.refresh());
  readonly #bars = Array.from({ length: DIGITS }, (_, digit) => create('li', String(digit)));
  #isScheduled = false;

  constructor() {
    byId('bars').append(...this.#bars);
    byId('clear').onclick = () => this.#pad.clear();
  }

  /** Reads at most once a frame. */
  refresh(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    requestAnimationFrame(() => {
      this.#isScheduled = false;
      this.#read().catch((error: Error) => setStatus('train-status', 'error', error.message));
    });
  }

  async #read(): Promise<void> {
    const pixels = this.#pad.pixels();
    const results = pixels && (await this.trainer?.predict({ image: toImages(pixels) }));
    const logits = results ? [...(results.logits.data as Float32Array)] : [];
    const largest = Math.max(...logits);
    const odds = logits.map((logit) => Math.exp(logit - largest));
    const total = odds.reduce((sum, x) => sum + x, 0);
    byId('guess').textContent = results ? String(logits.indexOf(largest)) : '?';
    for (const [digit, bar] of this.#bars.entries())
      bar.style.setProperty('--share', `${results ? (100 * odds[digit]) / total : 0}%`);
  }
}
