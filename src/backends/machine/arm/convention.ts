/**
 * The calling convention of AArch64, and the code that enters, leaves and calls a function. With only registers for
 * arguments, Linux, Apple and Windows differ in two things, and both are respected everywhere: x18 belongs to the
 * system, and x29 always points to a valid frame record, which here stays the caller's.
 */
import {
  Address,
  FLOAT64,
  form,
  INTEGER64,
  type Instruction,
  instruction,
  perform,
  real,
  type Shape,
  upTo,
} from '../code.js';
import { type Convention, FIXED, stepsOf } from '../frame.js';
import { SCRATCH, SP } from './encode.js';
import { INTEGER, MEMORY } from './forms.js';
import { transfers } from './memory.js';

export const CONVENTION: Convention = {
  registers: {
    integer: [...upTo(0, 15), ...upTo(19, 28)],
    vector: [...upTo(0, 7), ...upTo(16, 31), ...upTo(8, 15)],
    mask: [],
  },
  preserved: [
    { shape: INTEGER64, registers: upTo(19, 28) },
    { shape: FLOAT64, registers: upTo(8, 15) },
  ],
  arguments: upTo(0, 7),
};

const stackPointer = real(INTEGER64, SP);
const link = real(INTEGER64, 30);
const scratch = real(INTEGER64, SCRATCH);
const STACK_ALIGNMENT = 16;
const alignedSteps = (frameBytes: number) => stepsOf(Math.ceil(frameBytes / STACK_ALIGNMENT) * STACK_ALIGNMENT);

export const enter = (frameBytes: number): Instruction[] => [
  ...alignedSteps(frameBytes).flatMap((bytes) => [
    instruction(MEMORY.ldrX, scratch, new Address(undefined)),
    instruction(INTEGER.subImmediate, stackPointer, stackPointer, bytes),
  ]),
  perform(MEMORY.strX, FIXED.link, link),
];

export const leave = (frameBytes: number): Instruction[] => [
  instruction(MEMORY.ldrX, link, FIXED.link),
  ...alignedSteps(frameBytes).map((bytes) => instruction(INTEGER.addImmediate, stackPointer, stackPointer, bytes)),
  perform(INTEGER.ret),
];

export const IN_FRAME = form({
  expand: ({ result, inputs }) => [instruction(INTEGER.addImmediate, result, stackPointer, inputs[0])],
});

export const CALL = form({
  isCall: true,
  expand({ result, inputs }) {
    const [integers, floats] = inputs as number[];
    const fetch = (shape: Shape, count: number) =>
      upTo(0, count - 1).map((i) => instruction(transfers(shape).load, real(shape, i), FIXED.argument(i)));
    return [
      ...fetch(INTEGER64, integers),
      ...fetch(FLOAT64, floats),
      instruction(MEMORY.ldrX, scratch, FIXED.callee),
      perform(INTEGER.blr, scratch),
      ...(result ? [instruction(transfers(result).copy, result, real(result, 0))] : []),
    ];
  },
});
