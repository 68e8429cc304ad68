/** A quick hash of tensors and text. It finds damage and mix-ups, and is no defence against forgery. */
import { scramble } from '../../ir/random.js';
import { type Data, isMap, Tensor } from '../../ir/tensor.js';
import { bytesOf } from '../../ir/tensor-tools.js';

const WORD_BYTES = 4;

/** Each step maps states one to one, so a change within one word always shows. Checkpoints store its results. */
export class Hash {
  #state = 0;

  addBytes(bytes: Uint8Array): this {
    const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    let state = scramble(this.#state + bytes.length + 1) | 0;
    let at = 0;
    for (; at + WORD_BYTES <= bytes.length; at += WORD_BYTES) state = scramble(state ^ words.getInt32(at, true)) | 0;
    for (; at < bytes.length; at++) state = scramble(state ^ bytes[at]) | 0;
    this.#state = state >>> 0;
    return this;
  }

  addText(text: string): this {
    return this.addBytes(new TextEncoder().encode(text));
  }

  #addData(data: Data): void {
    if (data instanceof Tensor) {
      this.addText(`${data.type}[${data.dims}]`);
      if (data.type === 'string') this.addText(JSON.stringify(data.data));
      else this.addBytes(bytesOf(data));
    } else if (isMap(data)) {
      this.addText(JSON.stringify([...data].flat().map(String)));
    } else {
      this.addText(String(data?.length));
      for (const item of data ?? []) this.#addData(item);
    }
  }

  /** The order in which they are given does not count. */
  addNamed(entries: Iterable<readonly [string, Data]>): this {
    const byName = new Map(entries);
    for (const name of [...byName.keys()].sort()) this.addText(name).#addData(byName.get(name) as Data);
    return this;
  }

  toString(): string {
    return this.#state.toString(16).padStart(8, '0');
  }
}
