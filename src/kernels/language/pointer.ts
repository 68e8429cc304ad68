/** Typed memory access. Indices count elements. */
import { DTYPES, type DType, isHalf } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { bitsToHalf, halfToBits } from '../math/half.js';
import type { Lowering } from './lower.js';
import { type MemoryType, type Place, registerType } from './program.js';

/** A size, stride or position: an expression of the target's index type, or a plain number. */
export type Index = Scalar | number;

/** The elements that one step of a loop handles. With one lane, the same code works on scalars. */
export interface Span {
  /** 1, or the target's lane count. */
  readonly lanes: number;
  /** How many elements are left. Lanes from this one on load junk and are not stored. All count if it is absent. */
  readonly count?: Scalar;
}

export const ONE_ELEMENT: Span = { lanes: 1 };

const memoryType = (type: DType): MemoryType =>
  isHalf(type) ? 'uint16' : type === 'bool' ? 'uint8' : (type as MemoryType);

export class Pointer {
  readonly #code: Lowering;

  constructor(
    code: Lowering,
    readonly type: DType,
    /** In bytes, of the index type. */
    readonly address: Scalar,
  ) {
    this.#code = code;
  }

  /** The pointer `index` elements further on. */
  at(index: Index): Pointer {
    return index === 0 ? this : this.withAddress(this.address.add(this.address.like(index).mul(this.#elementBytes)));
  }

  withAddress(address: Scalar, type = this.type): Pointer {
    return new Pointer(this.#code, type, address);
  }

  /** One element, or a whole vector from `index` on, whatever the span's count: buffers have slack for that. */
  load(index: Index = 0, span = ONE_ELEMENT): Scalar {
    return this.#load('load', index, span.lanes > 1);
  }

  /** One element in every lane. Faster than `load` where the element only meets vectors. */
  loadSplat(index: Index, span: Span): Scalar {
    return span.lanes > 1 && DTYPES[this.type].bits === 32 ? this.#load('loadSplat', index, true) : this.load(index);
  }

  /** Elements `stride` apart, one by one. It touches none past the span's count, which must be positive. */
  loadStrided(index: Index, stride: Index, span: Span): Scalar {
    if (span.lanes === 1) return this.load(index);
    const code = this.#code;
    const first = this.at(index);
    const type = memoryType(this.type);
    const last = span.count?.sub(1);
    const lanes = Array.from({ length: span.lanes }, (_, lane) => {
      const place = first.#place((last?.min(lane) ?? this.address.like(lane)).mul(stride));
      return code.define(registerType(type), false, { kind: 'load', place });
    });
    return this.#decode(code.variable(code.operate('pack', registerType(type), true, lanes), type));
  }

  store(index: Index, value: Scalar | number, span = ONE_ELEMENT): void {
    const code = this.#code;
    const register = code.lower(this.#encode(value));
    if (register.vector && span.lanes === 1) throw new Error('A kernel stores a vector without a span.');
    const [source, count] =
      span.lanes > 1 ? [code.splat(register), span.count && code.lower(span.count)] : [register, undefined];
    code.emit({ kind: 'store', place: this.#place(index), source, count });
  }

  /** A hint that the element will soon be loaded. It may lie outside the buffer. */
  prefetch(index: Index): void {
    this.#code.emit({ kind: 'prefetch', place: this.#place(index) });
  }

  get #elementBytes(): number {
    return DTYPES[this.type].bits / 8;
  }

  #place(index: Index): Place {
    const [base, elements] = typeof index === 'number' && index >= 0 ? [this, index] : [this.at(index), 0];
    const address = this.#code.lower(base.address);
    if (address.vector) throw new Error('A kernel indexes with a vector.');
    return { memory: memoryType(this.type), address, offset: elements * this.#elementBytes };
  }

  #load(kind: 'load' | 'loadSplat', index: Index, vector: boolean): Scalar {
    const place = this.#place(index);
    const register = this.#code.define(registerType(place.memory), vector, { kind, place });
    return this.#decode(this.#code.variable(register, place.memory));
  }

  #decode(stored: Scalar): Scalar {
    if (isHalf(this.type)) return bitsToHalf(stored, this.type);
    return this.type === 'bool' ? stored.cast('bool') : stored;
  }

  #encode(given: Scalar | number): Scalar {
    const value = given instanceof Scalar ? given : Scalar.constant(given, this.type);
    if (value.type !== this.type) throw new Error(`A kernel stores ${value.type} as ${this.type}.`);
    if (isHalf(this.type)) return halfToBits(value, this.type);
    return this.type === 'bool' ? value.cast('uint8') : value;
  }
}
