/** The constants of a function, which lie behind its code. Each is a virtual register that has its home there. */
import type { RegisterType } from '../../kernels/language/program.js';
import { type Assembler, Label } from './assembler.js';
import { Address, type Shape, Virtual } from './code.js';

type Elements = Int8Array | Int16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;

export class ConstantPool {
  readonly #entries = new Map<string, { virtual: Virtual; label: Label; bytes: Uint8Array }>();

  /** The elements are repeated until they fill the shape. */
  get(shape: Shape, elements: Elements): Virtual {
    const pattern = new Uint8Array(elements.buffer);
    const key = `${shape.bank} ${shape.bytes} ${pattern.join()}`;
    const known = this.#entries.get(key);
    if (known) return known.virtual;
    const label = new Label();
    const virtual = new Virtual(shape);
    virtual.home = new Address(undefined, 0, undefined, 0, label);
    this.#entries.set(key, { virtual, label, bytes: pattern });
    return virtual;
  }

  /** A scalar, or a vector with these lanes. One lane stands for all. */
  ofLanes(shape: Shape, type: RegisterType, lanes: readonly (number | bigint)[]): Virtual {
    if (type === 'int64' || type === 'uint64') return this.get(shape, BigInt64Array.from(lanes, BigInt));
    if (type === 'float64') return this.get(shape, Float64Array.from(lanes, Number));
    if (type === 'float32') return this.get(shape, Float32Array.from(lanes, Number));
    if (shape.bank === 'mask') {
      const bits = lanes.reduce<number>((sum, lane, position) => sum | (Number(lane) << position), 0);
      return this.get(shape, Int16Array.of(lanes.length === 1 ? -bits : bits));
    }
    const sign = type === 'bool' && shape.bank === 'vector' ? -1 : 1;
    return this.get(
      shape,
      Int32Array.from(lanes, (lane) => sign * Number(lane)),
    );
  }

  /** The widest come first, so that each is aligned to its size. */
  write(out: Assembler): void {
    const entries = [...this.#entries.values()].sort((a, b) => b.virtual.bytes - a.virtual.bytes);
    for (const { virtual, label, bytes } of entries) {
      while (out.gapTo(virtual.bytes) > 0) out.byte(0);
      out.place(label);
      for (let i = 0; i < virtual.bytes; i++) out.byte(bytes[i % bytes.length]);
    }
  }
}
