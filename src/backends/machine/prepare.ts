/** The third stage: small rewrites that make selected code ready for register allocation. */
import {
  COLD_END,
  COLD_START,
  forEachRead,
  type Instruction,
  instruction,
  LOOP_END,
  LOOP_START,
  MOVE,
  replaceReads,
  Virtual,
} from './code.js';

const addReader = (virtual: Virtual) => virtual.readers++;
const dropReader = (virtual: Virtual) => virtual.readers--;

/** From the end, so that what only dead instructions read dies in its turn. */
function removeDead(code: readonly Instruction[]): Instruction[] {
  for (const current of code) forEachRead(current, addReader);
  const kept: Instruction[] = [];
  let areFlagsRead = false;
  for (let i = code.length - 1; i >= 0; i--) {
    const { form, result } = code[i];
    const isDead = form.flags === 'sets' ? !areFlagsRead : result?.readers === 0 && !form.isCall;
    if (isDead) {
      forEachRead(code[i], dropReader);
      continue;
    }
    if (form.flags) areFlagsRead = form.flags === 'reads';
    kept.push(code[i]);
  }
  return kept.reverse();
}

/** `t = sum + x; sum = t` becomes `sum = sum + x`. That is what keeps a sum in one register. */
function assignInPlace(code: readonly Instruction[]): Instruction[] {
  const kept: Instruction[] = [];
  for (const current of code) {
    const previous = kept[kept.length - 1];
    const source = previous?.result;
    const isOnlyMoved = current.form === MOVE && current.inputs[0] === source && source.readers === 1;
    if (isOnlyMoved && !source.isLocal && source.bytes === current.result?.bytes) {
      previous.result = current.result;
    } else kept.push(current);
  }
  return kept;
}

/** Makes each instruction that overwrites its first input overwrite a copy. Allocation drops the copies that it can. */
function tie(code: readonly Instruction[]): Instruction[] {
  const tied: Instruction[] = [];
  for (const current of code) {
    const { form, result, inputs } = current;
    if (form.isTied && form.commutes && inputs[1] === result) inputs.reverse();
    if (!form.isTied || !result || inputs[0] === result) {
      tied.push(current);
      continue;
    }
    let isResultRead = false;
    forEachRead(current, (virtual) => {
      isResultRead ||= virtual === result;
    });
    const copy = isResultRead ? new Virtual(result) : result;
    tied.push(instruction(MOVE, copy, inputs[0]), current);
    inputs[0] = current.result = copy;
    if (isResultRead) tied.push(instruction(MOVE, result, copy));
  }
  return tied;
}

/** Makes a loop read copies of what it does not change, and gives the moves that fill them. */
function copyInvariants(loop: readonly Instruction[]): Instruction[] {
  const written = new Set(loop.map(({ result }) => result));
  const copies = new Map<Virtual, Virtual>();
  const copyOf = (original: Virtual) => {
    if (written.has(original)) return original;
    const copy = copies.get(original) ?? new Virtual(original);
    copy.original = original;
    copies.set(original, copy);
    return copy;
  };
  let isCold = false;
  for (const current of loop) {
    if (current.form === COLD_START || current.form === COLD_END) isCold = current.form === COLD_START;
    if (!isCold) replaceReads(current, copyOf);
  }
  return Array.from(copies, ([original, copy]) => instruction(MOVE, copy, original));
}

/**
 * A virtual register is in a real one for all its life or not at all. With copies of its own, each innermost loop can
 * have the registers to itself, and what only other loops need waits in memory meanwhile.
 */
function splitAtInnermostLoops(code: readonly Instruction[]): Instruction[] {
  const split: Instruction[] = [];
  let start = -1;
  for (const current of code) {
    if (current.form === LOOP_START) start = split.length;
    if (current.form === LOOP_END && start >= 0) {
      split.splice(start, 0, ...copyInvariants(split.slice(start)));
      start = -1;
    }
    split.push(current);
  }
  return split;
}

export const prepare = (code: readonly Instruction[]): Instruction[] =>
  splitAtInnermostLoops(tie(assignInPlace(removeDead(code))));
