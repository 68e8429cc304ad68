/** The arguments of launches as kernels read them: a slot each, with a float64 or an int64 in it. */
import { isFloat } from '../../ir/dtype.js';
import { PointerParameter } from '../../kernels/language/index.js';
import { absoluteAddress, type Launch, NEXT_ARGUMENTS } from './device.js';

export const SLOT_BYTES = 8;

const floatSlots = new Map<string, readonly boolean[]>();

function holdsFloats(signature: unknown): boolean[] {
  if (signature instanceof PointerParameter || signature === 'index') return [false];
  if (typeof signature === 'string') return [isFloat(signature as Parameters<typeof isFloat>[0])];
  return Object.values(signature as object).flatMap(holdsFloats);
}

/** Writes an int64 as two halves, the low one first. Going through a bigint would take longer than all else in a binding. */
export function writeSlot(table: Int32Array, slot: number, value: number): void {
  table[2 * slot] = value;
  table[2 * slot + 1] = Math.floor(value / 2 ** 32);
}

export class ArgumentTable {
  /** For each launch, the slot of its first argument. */
  readonly starts: number[] = [];
  /** Pairs of a slot and the index of the number that goes into it. */
  readonly #open: Int32Array;

  /** Writes the arguments that are the same in every run, from the slot `first` on. `address` is the table's. */
  constructor(launches: readonly Launch[], table: Int32Array, address: number, first: number) {
    const memory = new DataView(table.buffer, table.byteOffset, table.byteLength);
    const open: number[] = [];
    let slot = first;
    for (const { kernel, args } of launches) {
      const floats = floatSlots.get(kernel.key) ?? holdsFloats(kernel.signature);
      floatSlots.set(kernel.key, floats);
      if (floats.length !== args.length) throw new Error(`${kernel.name} takes ${floats.length} arguments.`);
      this.starts.push(slot);
      const end = slot + args.length;
      args.forEach((arg, position) => {
        if (floats[position]) memory.setFloat64(slot * SLOT_BYTES, Number(arg), true);
        else if (typeof arg === 'bigint') memory.setBigInt64(slot * SLOT_BYTES, arg, true);
        else if (typeof arg === 'number') writeSlot(table, slot, arg);
        else if (arg === NEXT_ARGUMENTS) writeSlot(table, slot, address + end * SLOT_BYTES);
        else if ('block' in arg) writeSlot(table, slot, absoluteAddress(arg));
        else open.push(slot, arg.index);
        slot++;
      });
    }
    this.#open = Int32Array.from(open);
  }

  static slotsOf(launches: readonly Launch[]): number {
    return launches.reduce((sum, { args }) => sum + args.length, 0);
  }

  bind(table: Int32Array, numbers: Float64Array): void {
    const open = this.#open;
    for (let i = 0; i < open.length; i += 2) writeSlot(table, open[i], numbers[open[i + 1]]);
  }
}

export const wordsOf = ({ buffer, byteOffset, byteLength }: Uint8Array): Int32Array =>
  new Int32Array(buffer, byteOffset, byteLength / Int32Array.BYTES_PER_ELEMENT);
