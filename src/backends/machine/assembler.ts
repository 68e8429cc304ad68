/** Bytes, and the labels that they refer to. */

export class Label {
  /** -1 until it is placed. */
  position = -1;
}

/** Gives the 32 bits at a reference, now that it is known how many bytes after their start the label is. */
export type Patch = (word: number, distance: number) => number;

const FIRST_CAPACITY = 4096;

export class Assembler {
  length = 0;
  #bytes = new Uint8Array(FIRST_CAPACITY);
  readonly #references: { at: number; label: Label; patch: Patch }[] = [];

  /** Takes the low 8 bits. */
  byte(value: number): void {
    if (this.length === this.#bytes.length) {
      const larger = new Uint8Array(2 * this.length);
      larger.set(this.#bytes);
      this.#bytes = larger;
    }
    this.#bytes[this.length++] = value;
  }

  bytes(values: ArrayLike<number>): void {
    for (let i = 0; i < values.length; i++) this.byte(values[i]);
  }

  /** 32 bits, the low ones first. */
  word(value: number): void {
    for (let shift = 0; shift < 32; shift += 8) this.byte(value >> shift);
  }

  /** A word that depends on where a label is. */
  refer(word: number, label: Label, patch: Patch): void {
    this.#references.push({ at: this.length, label, patch });
    this.word(word);
  }

  place(label: Label): void {
    label.position = this.length;
  }

  /** How many bytes are missing to the next multiple of a power of two. */
  gapTo(alignment: number): number {
    return -this.length & (alignment - 1);
  }

  finish(): Uint8Array {
    const view = new DataView(this.#bytes.buffer);
    for (const { at, label, patch } of this.#references) {
      view.setInt32(at, patch(view.getInt32(at, true), label.position - at), true);
    }
    return this.#bytes.subarray(0, this.length);
  }
}
