/** The two calling conventions of x86-64, and the code that enters, leaves and calls a function. */
import {
  Address,
  FLOAT64,
  form,
  INTEGER64,
  type Instruction,
  type InstructionForm,
  instruction,
  perform,
  real,
  upTo,
} from '../code.js';
import { type Convention, FIXED, stepsOf } from '../frame.js';
import { RSP } from './encode.js';
import { DOUBLE, INTEGER, PACKED } from './forms.js';
import { transfers } from './memory.js';
import { RAX, RDX, XMM } from './scalars.js';

export const RCX = 1;
export const RBX = 3;
export const RBP = 5;
export const RSI = 6;
export const RDI = 7;
export const R8 = 8;
export const R9 = 9;
export const R10 = 10;
export const R11 = 11;

export const SYSTEM_V = { arguments: [RDI, RSI, RDX, RCX, R8, R9], integers: [RBX, RBP, ...upTo(12, 15)], vectors: [] };
/** Only the low 128 bits of these vectors are preserved. */
export const WINDOWS = {
  arguments: [RCX, RDX, R8, R9],
  integers: [RBX, RBP, RSI, RDI, ...upTo(12, 15)],
  vectors: upTo(6, 15),
};

export function conventionOf(isWindows: boolean, vectorCount: number): Convention {
  const { arguments: inRegisters, integers, vectors } = isWindows ? WINDOWS : SYSTEM_V;
  const unsavedFirst = (all: number[], saved: number[]) => [
    ...all.filter((number) => !saved.includes(number)),
    ...saved,
  ];
  return {
    registers: {
      integer: unsavedFirst(
        upTo(0, 15).filter((number) => number !== RSP),
        integers,
      ),
      vector: unsavedFirst(upTo(0, vectorCount - 1), vectors),
      // In the mask field, k0 means that there is no mask.
      mask: upTo(1, 7),
    },
    preserved: [
      { shape: INTEGER64, registers: integers },
      { shape: XMM, registers: vectors },
    ],
    arguments: inRegisters,
  };
}

const stackPointer = real(INTEGER64, RSP);
/** So that no spilled vector lies across two cache lines. */
const FRAME_ALIGNMENT = 64;

/** The caller's stack pointer is kept in the frame, which leaves rbp free for kernels. */
export function enter(frameBytes: number): Instruction[] {
  const callers = real(INTEGER64, RAX);
  const touch = instruction(INTEGER.mov, real(INTEGER64, R11), new Address(undefined));
  return [
    instruction(INTEGER.mov, callers, stackPointer),
    ...stepsOf(frameBytes).flatMap((bytes) => [
      touch,
      instruction(INTEGER.addImmediate, stackPointer, stackPointer, -bytes),
    ]),
    instruction(INTEGER.andImmediate, stackPointer, stackPointer, -FRAME_ALIGNMENT),
    perform(INTEGER.movStore, FIXED.link, callers),
  ];
}

/** Code from before AVX is slow while the upper halves of the vector registers are in use. */
const clearUpperHalves = perform(PACKED.vzeroupper);

export const leave = (): Instruction[] => [
  instruction(INTEGER.mov, stackPointer, FIXED.link),
  clearUpperHalves,
  perform(INTEGER.ret),
];

export const IN_FRAME = form({
  expand: ({ result, inputs }) => [instruction(INTEGER.lea, result, new Address(undefined, inputs[0] as number))],
});

export function callOf(convention: Convention): InstructionForm {
  return form({
    isCall: true,
    expand({ result, inputs }) {
      const [integers, floats] = inputs as number[];
      return [
        clearUpperHalves,
        ...convention.arguments
          .slice(0, integers)
          .map((number, i) => instruction(INTEGER.mov, real(INTEGER64, number), FIXED.argument(i))),
        ...upTo(0, floats - 1).map((i) => instruction(DOUBLE.vmov, real(FLOAT64, i), FIXED.argument(i))),
        perform(INTEGER.call, FIXED.callee),
        // Results come in rax or xmm0, which are both number 0.
        ...(result ? [instruction(transfers(result).copy, result, real(result, 0))] : []),
      ];
    },
  });
}
