/**
 * The second half of register allocation: one scan that gives out real registers, and adds the loads and stores for
 * what lives in memory. `spill` has seen to it that a register is always free.
 */
import {
  type Bank,
  forEachRead,
  type Instruction,
  instruction,
  MOVE,
  perform,
  real,
  replaceReads,
  type Shape,
  Virtual,
} from './code.js';
import type { Convention, Frame, Transfers } from './frame.js';

const MOST_REGISTERS = 32;
const unused = () => new Int32Array(MOST_REGISTERS).fill(-1);

const endOf = ({ lifetime }: Virtual) => lifetime?.end ?? -1;

class Scan {
  readonly code: Instruction[] = [];
  /** For each real register, the last position at which it is taken. */
  readonly #busyUntil: Record<Bank, Int32Array> = { integer: unused(), vector: unused(), mask: unused() };

  constructor(
    private readonly convention: Convention,
    private readonly transfers: (shape: Shape) => Transfers,
    private readonly frame: Frame,
  ) {}

  /** `reads` is the position at which it reads. */
  visit(current: Instruction, next: Instruction | undefined, reads: number): void {
    if (current.form === MOVE) {
      let to = current.result as Virtual;
      // A copy that the next instruction overwrites need not go through memory on the way.
      if (to.home && !to.isLocal && next?.form.isTied && next.result === to) {
        to = next.inputs[0] = new Virtual(to);
        this.#define(to, reads + 1, reads + 2, (current.inputs[0] as Virtual).register);
      }
      this.#move(to, current.inputs[0] as Virtual, reads);
      return;
    }
    const { form, result, inputs } = current;
    this.#reload(current, reads);
    if (result?.home) {
      const register = form.isTied ? (inputs[0] as Virtual).register : this.#take(result, reads + 1, reads + 1);
      current.result = real(result, register);
    } else if (result) this.#define(result, reads + 1, endOf(result));
    if (form.expand) this.code.push(...form.expand(current));
    else this.code.push(current);
    if (result?.home) this.code.push(perform(this.transfers(result).store, result.home, current.result as Virtual));
  }

  /** Reads what is in memory from there if the instruction can, and else from a register for the moment. */
  #reload(current: Instruction, position: number): void {
    const { form, inputs } = current;
    const foldable = form.memoryInput < 0 ? undefined : inputs[form.memoryInput];
    if (foldable instanceof Virtual && foldable.home) inputs[form.memoryInput] = foldable.home;
    let isAnyInMemory = false;
    forEachRead(current, ({ home }) => {
      isAnyInMemory ||= home !== undefined;
    });
    if (!isAnyInMemory) return;
    const loaded = new Map<Virtual, Virtual>();
    replaceReads(current, (virtual) => {
      if (!virtual.home) return virtual;
      if (!loaded.has(virtual)) loaded.set(virtual, this.#load(virtual, virtual, position));
      return loaded.get(virtual) as Virtual;
    });
  }

  #load(shape: Shape, { home }: Virtual, position: number): Virtual {
    const loaded = real(shape, this.#take(shape, position, position));
    this.code.push(instruction(this.transfers(shape).load, loaded, home as NonNullable<typeof home>));
    return loaded;
  }

  #move(to: Virtual, from: Virtual, reads: number): void {
    const { copy, load, store } = this.transfers(to);
    if (to.home) {
      if (to.home === from.home) return;
      const source = from.home ? this.#load(to, from, reads) : real(to, from.register);
      this.code.push(perform(store, to.home, source));
      return;
    }
    this.#define(to, reads + 1, endOf(to), from.register);
    if (from.home) this.code.push(instruction(load, to, from.home));
    else if (from.register !== to.register) this.code.push(instruction(copy, to, real(to, from.register)));
  }

  #define(virtual: Virtual, start: number, end: number, preferred = -1): void {
    if (virtual.register < 0) virtual.register = this.#take(virtual, start, end, preferred);
  }

  #take({ bank }: Shape, start: number, end: number, preferred = -1): number {
    const busyUntil = this.#busyUntil[bank];
    const registers = this.convention.registers[bank];
    let register = preferred;
    for (let next = 0; register < 0 || busyUntil[register] >= start; next++) {
      if (next === registers.length) throw new Error(`No ${bank} register is free.`);
      register = registers[next];
    }
    busyUntil[register] = end;
    this.frame.written[bank] |= 1 << register;
    return register;
  }
}

export function assign(
  code: readonly Instruction[],
  convention: Convention,
  transfers: (shape: Shape) => Transfers,
  frame: Frame,
): Instruction[] {
  const scan = new Scan(convention, transfers, frame);
  for (let i = 0; i < code.length; i++) scan.visit(code[i], code[i + 1], 2 * i);
  return scan.code;
}
