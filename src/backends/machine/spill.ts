/**
 * The first half of register allocation: which virtual registers have to live in memory.
 *
 * It starts as if all did, so that each needs a register only at the instructions that name it. Then, the most valuable
 * first, each takes a register for its whole life if one is free all the way. No position ends up with more values than
 * registers, and since lifetimes are intervals, that is enough for `assign` to succeed.
 */
import {
  type Address,
  type Bank,
  COLD_END,
  COLD_START,
  forEachRead,
  type Instruction,
  type Lifetime,
  LOOP_END,
  LOOP_START,
  type Virtual,
} from './code.js';
import type { Convention, Frame } from './frame.js';

/** How many rounds a loop is taken to have. */
const ROUNDS = 8;
/** A spilled result costs a store, and then the wait for it. */
const WRITE_COST = 2;

interface Loop {
  readonly start: number;
  /** Of what was there before the loop and is named in it. */
  readonly lifetimes: Lifetime[];
}

/**
 * In the order of their starts. Control flow is structured, so a life runs from the first mention to the last, or
 * to the end of a loop.
 */
function measureLifetimes(code: readonly Instruction[]): Lifetime[] {
  const lifetimes: Lifetime[] = [];
  const loops: Loop[] = [];
  /** About how many instructions run before each one. */
  const elapsed = new Float64Array(code.length + 1);
  let position = 0;
  let depth = 0;
  let frequency = 1;
  const mention = (virtual: Virtual) => {
    if (!virtual.lifetime) {
      virtual.lifetime = { virtual, start: position, end: position, references: [], depth, worth: 0 };
      lifetimes.push(virtual.lifetime);
    }
    const { lifetime } = virtual;
    const { references, start } = lifetime;
    if (references.length > 0 && lifetime.end === position) return;
    references.push(position);
    lifetime.end = position;
    lifetime.depth = Math.max(lifetime.depth, depth);
    lifetime.worth += position & 1 ? WRITE_COST * frequency : frequency;
    let outermost = loops.length;
    while (outermost > 0 && loops[outermost - 1].start > start) outermost--;
    if (outermost < loops.length) loops[outermost].lifetimes.push(lifetime);
  };
  for (let i = 0; i < code.length; i++) {
    const { form, result } = code[i];
    position = 2 * i;
    if (form === LOOP_START) loops.push({ start: position, lifetimes: [] });
    if (form === LOOP_END) for (const lifetime of (loops.pop() as Loop).lifetimes) lifetime.end = position;
    if (form === LOOP_START || form === COLD_END) frequency = ROUNDS ** ++depth;
    if (form === LOOP_END || form === COLD_START) frequency = ROUNDS ** --depth;
    elapsed[i + 1] = elapsed[i] + frequency;
    forEachRead(code[i], mention);
    position++;
    if (result) mention(result);
  }
  for (const lifetime of lifetimes) lifetime.worth /= elapsed[(lifetime.end >> 1) + 1] - elapsed[lifetime.start >> 1];
  return lifetimes;
}

/** Takes one of the free registers at each position of a life, if there is one at each. */
function admit(free: Int8Array, { start, end, references }: Lifetime): boolean {
  for (let i = 0; i < references.length; i++) free[references[i]]++;
  let position = start;
  while (position <= end && free[position] > 0) position++;
  const fits = position > end;
  if (fits) for (position = start; position <= end; position++) free[position]--;
  else for (let i = 0; i < references.length; i++) free[references[i]]--;
  return fits;
}

/** Gives them homes in the frame. Those whose lives do not overlap share one. */
function house(spilled: readonly Lifetime[], frame: Frame): void {
  const slots: { address: Address; bytes: number; busyUntil: number }[] = [];
  for (const { virtual, start, end } of spilled) {
    // A loop's copy of what is in memory anyway can stay there.
    const shared = virtual.original?.home;
    let slot = slots.find(({ address, bytes, busyUntil }) =>
      shared ? address === shared : bytes === virtual.bytes && busyUntil < start,
    );
    if (!slot && !shared) {
      slot = { address: frame.reserve(virtual), bytes: virtual.bytes, busyUntil: end };
      slots.push(slot);
    }
    if (slot) slot.busyUntil = Math.max(slot.busyUntil, end);
    virtual.home = shared ?? slot?.address;
  }
}

/** Gives each virtual register its lifetime, and a home to each that gets no real one. */
export function spill(code: readonly Instruction[], { registers }: Convention, frame: Frame): void {
  const lifetimes = measureLifetimes(code);
  const freeIn = (bank: Bank) => new Int8Array(2 * code.length).fill(registers[bank].length);
  const free = { integer: freeIn('integer'), vector: freeIn('vector'), mask: freeIn('mask') };
  for (const { virtual, references } of lifetimes) {
    for (let i = 0; i < references.length; i++) free[virtual.bank][references[i]]--;
  }
  // Nothing but its result is in a register after a call.
  for (let i = 0; i < code.length; i++) {
    if (code[i].form.isCall) for (const bank of Object.values(free)) bank[2 * i + 1] = 0;
  }
  const spilled = lifetimes
    .filter(({ virtual }) => !virtual.home)
    .sort((a, b) => b.depth - a.depth || b.worth - a.worth)
    .filter((lifetime) => !admit(free[lifetime.virtual.bank], lifetime));
  house(
    spilled.sort((a, b) => a.start - b.start),
    frame,
  );
}
