/** The primitives on x86-64, whose plain loads and stores already acquire and release. */
import {
  Address,
  INTEGER32,
  INTEGER64,
  type Instruction,
  type InstructionForm,
  instruction,
  perform,
  real,
} from '../code.js';
import type { Primitives } from '../primitives.js';
import { R10, R11, RBX, RCX, SYSTEM_V, WINDOWS } from './conventions.js';
import { RSP } from './encode.js';
import { INTEGER, SYSTEM } from './forms.js';
import { RAX, RDX } from './scalars.js';

/** The bits of MXCSR that make results and operands zero where they are denormal. */
const FLUSH_DENORMALS = 0x8040;

const { mov, movStore } = INTEGER;
const wide = (register: number) => real(INTEGER64, register);
const narrow = (register: number) => real(INTEGER32, register);
const argumentsOn = (isWindows: boolean) => (isWindows ? WINDOWS : SYSTEM_V).arguments.map(wide);
const ret = perform(INTEGER.ret);

export function x86Primitives(isWindows: boolean): Primitives {
  const [first, second, third] = argumentsOn(isWindows);
  const word = new Address(first);
  // The mode can only be moved to and from memory.
  const top = new Address(undefined);
  const moveStack = (bytes: number) => instruction(INTEGER.addImmediate, wide(RSP), wide(RSP), bytes);
  const setModeAndReturn = (mode: number) => [
    perform(movStore, top, narrow(mode)),
    perform(SYSTEM.ldmxcsr, top),
    moveStack(8),
    ret,
  ];
  return {
    loadAcquire: [instruction(mov, wide(RAX), word), ret],
    storeRelease: [perform(movStore, word, second), ret],
    compareAndSwap: [instruction(mov, wide(RAX), second), perform(SYSTEM.cmpxchgLocked, word, third), ret],
    atomicAdd: [perform(SYSTEM.xaddLocked, word, second), ret],
    pause: [perform(SYSTEM.pause), ret],
    flushDenormals: [
      moveStack(-8),
      perform(SYSTEM.stmxcsr, top),
      instruction(mov, narrow(RAX), top),
      instruction(mov, narrow(R10), top),
      instruction(INTEGER.orImmediate, narrow(R10), narrow(R10), FLUSH_DENORMALS),
      ...setModeAndReturn(R10),
    ],
    setFloatMode: [moveStack(-8), ...setModeAndReturn(first.register)],
  };
}

/**
 * Functions `(words)` that any x86-64 processor runs. Four 32-bit words stand for eax, ebx, ecx and edx, before
 * and after.
 */
export function x86Queries(isWindows: boolean): Record<'cpuid' | 'xgetbv', Instruction[]> {
  const registers = [RAX, RBX, RCX, RDX].map(
    (register, i) => [narrow(register), new Address(wide(R10), 4 * i)] as const,
  );
  const around = (query: InstructionForm) => [
    instruction(mov, wide(R10), argumentsOn(isWindows)[0]),
    instruction(mov, wide(R11), wide(RBX)),
    ...registers.map(([register, word]) => instruction(mov, register, word)),
    perform(query),
    ...registers.map(([register, word]) => perform(movStore, word, register)),
    instruction(mov, wide(RBX), wide(R11)),
    ret,
  ];
  return { cpuid: around(SYSTEM.cpuid), xgetbv: around(SYSTEM.xgetbv) };
}
