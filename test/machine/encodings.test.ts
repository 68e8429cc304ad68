/**
 * Each row of the instruction tables against binutils' disassembler, with the operands that random programs give
 * it.
 */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import * as arm from '../../src/backends/machine/arm/forms.js';
import { armPrimitives } from '../../src/backends/machine/arm/primitives.js';
import { armProcessor } from '../../src/backends/machine/arm/processor.js';
import { Assembler, Label } from '../../src/backends/machine/assembler.js';
import { Address, type InstructionForm, type MachineOperand, Virtual } from '../../src/backends/machine/code.js';
import { compile, type MachineFunction, operandsOf } from '../../src/backends/machine/compile.js';
import type { Processor } from '../../src/backends/machine/selector.js';
import * as x86 from '../../src/backends/machine/x86/forms.js';
import { x86Primitives, x86Queries } from '../../src/backends/machine/x86/primitives.js';
import { x86Processor } from '../../src/backends/machine/x86/processor.js';
import { TARGETS } from '../../src/kernels/language/index.js';
import { randomKernel } from './random-program.js';

const PROGRAMS = 24;

/** A row's mnemonic is its name up to the first capital. */
function mnemonics(table: object, suffix = ''): [InstructionForm, string][] {
  return Object.entries(table).map(([name, form]) => [form, name.replace(/[A-Z].*/, '') + suffix]);
}

function randomFunctions(processors: readonly Processor[]): MachineFunction[] {
  return processors.flatMap((processor, number) =>
    Array.from({ length: PROGRAMS }, (_, i) =>
      compile(randomKernel(number * PROGRAMS + i).build(processor.target).body, processor, () => 0),
    ),
  );
}

/** The text of each instruction, by its position. */
function disassemble(command: string, flags: readonly string[], bytes: Uint8Array): Map<number, string> {
  const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-test-'));
  try {
    const path = join(folder, 'code.bin');
    writeFileSync(path, bytes);
    const listing = execFileSync(command, ['-Dz', '-b', 'binary', '--no-show-raw-insn', ...flags, path], {
      encoding: 'utf8',
      maxBuffer: 2 ** 28,
    });
    return new Map(
      Array.from(listing.matchAll(/^ *(\w+):\t(.*)$/gm), ([, at, text]) => [Number.parseInt(at, 16), text]),
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}

interface Syntax {
  readonly command: string;
  readonly flags: readonly string[];
  readonly rows: ReadonlyMap<InstructionForm, string>;
  readonly functions: () => MachineFunction[];
  readonly families: readonly object[];
  /** Both give the mnemonic, and then the numbers of the registers, the offsets, the immediates and the targets. */
  readonly parse: (lines: readonly string[]) => (string | number)[];
  readonly expected: (mnemonic: string, operands: readonly MachineOperand[]) => (string | number)[];
}

function numbersOf(operands: readonly MachineOperand[], ofAddress: (address: Address) => number[]): number[] {
  return operands.flatMap((operand) => {
    if (operand instanceof Address) return operand.label ? operand.label.position : ofAddress(operand);
    return operand instanceof Virtual ? operand.register : operand instanceof Label ? operand.position : operand;
  });
}

const X86_REGISTERS = ['ax|al', 'cx|cl', 'dx|dl', 'bx|bl', 'sp|spl', 'bp|bpl', 'si|sil', 'di|dil'];
const PREDICATES = ['eq', 'lt', 'le'];
const signed = (text: string) =>
  Number(BigInt.asIntN(32, text.startsWith('-') ? -BigInt(text.slice(1)) : BigInt(text)));

function parseX86([text = '']: readonly string[]): (string | number)[] {
  // An address from rip has its target in a comment.
  const [name, operands = ''] = text
    .replace(/^(lock|rex) /, '')
    .replace(/\[rip[^\]]*\](.*?) *# (\w+)/, '[$2]$1')
    .split(/ +(.*)/);
  const numbers = (operands.replace(/\{1to\d+\}/, '').match(/-?\b[a-z\d]+\b/g) ?? []).map((word) => {
    if (/^-?\d/.test(word)) return signed(word);
    return Number(
      /\d+/.exec(word)?.[0] ?? X86_REGISTERS.findIndex((names) => new RegExp(`^[er]?(${names})$`).test(word)),
    );
  });
  // A predicate is a part of the name, and EVEX has names of its own.
  const [, compare, predicate, type] = /^(vp?cmp)(eq|lt|le)(ps|d|ud)$/.exec(name) ?? [];
  if (compare) return [compare + type, ...numbers, PREDICATES.indexOf(predicate)];
  return [
    name
      .replace('vrndscale', 'vround')
      .replace('f32x4', 'f128')
      .replace(/^(vp(and|or|xor))d$/, '$1'),
    ...numbers,
  ];
}

const X86: Syntax = {
  command: 'x86_64-linux-gnu-objdump',
  flags: ['-m', 'i386:x86-64', '-M', 'intel'],
  rows: new Map([
    ...[x86.INTEGER, x86.CONVERSIONS, x86.PACKED, x86.AVX2, x86.AVX512, x86.SYSTEM].flatMap((table) =>
      mnemonics(table),
    ),
    ...mnemonics(x86.SINGLE, 'ss'),
    ...mnemonics(x86.DOUBLE, 'sd'),
    ...x86.CONDITIONAL.flatMap((table, condition) => mnemonics(table, x86.CONDITIONS[condition])),
  ]),
  functions: () => [
    ...randomFunctions([x86Processor(TARGETS.avx512vnni, false), x86Processor(TARGETS.avx2, true)]),
    ...Object.values({ ...x86Primitives(false), ...x86Queries(true) }).map((code) => ({ code })),
  ],
  families: x86.CONDITIONAL,
  parse: parseX86,
  expected(mnemonic, operands) {
    const numbers = numbersOf(operands, ({ base, index, shift, offset }) => {
      const register = base?.register ?? 4;
      // There is no way to leave out the offset after rbp and r13.
      return [
        register,
        ...(index ? [index.register, 2 ** shift] : []),
        ...(offset !== 0 || register % 8 === 5 ? [offset] : []),
      ];
    });
    // The disassembler has one name for these two.
    return mnemonic === 'vpcmpeqd' ? ['vpcmpd', ...numbers, 0] : [mnemonic, ...numbers];
  },
};

/** A far offset takes two more instructions, which build it in w16. */
function withFarOffset([low, high, access]: readonly string[]): string {
  const half = (text: string) => Number(/^movk?\tw16, #(\w+)/.exec(text)?.[1]);
  return access ? access.replace('w16, sxtw', `#${half(low) | (half(high) << 16)}`) : low;
}

function parseArm(lines: readonly string[]): (string | number)[] {
  const [name, operands = ''] = withFarOffset(lines)
    .replace(/\s*\/\/.*/, '')
    .split('\t');
  const words =
    operands
      .replace(/\.\d*[bhsd]\b/g, '')
      .replace(/\bsp\b/g, '31')
      .match(/-?(0x[\da-f]+|\d+)/g) ?? [];
  const condition = /\b(eq|ne|c[sc]|mi|pl|hi|l[ste]|g[et])$/.exec(operands)?.[0] ?? '';
  const numbers = words.map(signed);
  const mnemonic =
    name
      .replace('.', '')
      .replace(/^(ld|st)ur/, '$1r')
      .replace('prfum', 'prfm') + condition;
  // An access names its register first, where the tables have the address first. A prefetch has `pldl1keep` there.
  if (mnemonic === 'prfm') return [mnemonic, ...numbers.slice(1)];
  if (mnemonic.startsWith('str')) return [mnemonic, ...numbers.slice(1), numbers[0]];
  // A float goes from lane 0 into a vector.
  return [mnemonic, ...(/, v\d+\.s\[0\]$/.test(operands) && operands.startsWith('v') ? numbers.slice(0, -1) : numbers)];
}

const ARM: Syntax = {
  command: 'aarch64-linux-gnu-objdump',
  flags: ['-m', 'aarch64'],
  rows: new Map([
    ...[arm.INTEGER, arm.FLOAT, arm.NEON, arm.MEMORY, arm.SYSTEM].flatMap((table) => mnemonics(table)),
    ...arm.CONDITIONAL.flatMap((table, condition) => mnemonics(table, arm.CONDITIONS[condition])),
  ]),
  functions: () => [
    ...randomFunctions([armProcessor(TARGETS.neonDot)]),
    ...Object.values(armPrimitives()).map((code) => ({ code })),
  ],
  families: arm.CONDITIONAL,
  parse: parseArm,
  expected(mnemonic, operands) {
    const unlessZero = (number: number) => (number === 0 ? [] : [number]);
    const numbers = numbersOf(operands, ({ base, index, shift, offset }) => [
      base?.register ?? 31,
      ...(index ? [index.register, ...unlessZero(shift)] : unlessZero(offset)),
    ]);
    // The disassembler calls one thing a move, and leaves out a shift by nothing.
    if (mnemonic === 'orr' && numbers[1] === numbers[2] && (operands[0] as Virtual).bank === 'vector') {
      return ['mov', ...numbers.slice(0, 2)];
    }
    return [
      mnemonic,
      ...(numbers.length === 4 && mnemonic === 'add' && numbers[3] === 0 ? numbers.slice(0, 3) : numbers),
    ];
  },
};

describe.each([
  ['x86-64', X86],
  ['AArch64', ARM],
])('on %s', (_, { command, flags, rows, families, functions, parse, expected }) => {
  it('every form is what the disassembler takes it for', () => {
    const out = new Assembler();
    const written = functions().flatMap(({ code }) => {
      const placed = code.map((instruction) => {
        const start = out.length;
        instruction.form.encode(out, operandsOf(instruction));
        return { instruction, start, end: out.length };
      });
      // Constants would put the disassembler out of step. Any place will do for them.
      for (const input of code.flatMap(({ inputs }) => inputs))
        if (input instanceof Address && input.label) out.place(input.label);
      return placed.filter(({ instruction }) => rows.has(instruction.form));
    });
    const texts = disassemble(command, flags, out.finish());

    const wrong = new Map<string, string>();
    for (const { instruction, start, end } of written) {
      const mnemonic = rows.get(instruction.form) as string;
      const lines = Array.from({ length: end - start }, (_, i) => texts.get(start + i) ?? []).flat();
      const want = expected(mnemonic, operandsOf(instruction)).join(' ');
      if (!texts.has(start) || parse(lines).join(' ') !== want)
        wrong.set(mnemonic, `${lines.join('; ')} is not ${want}`);
    }
    expect([...wrong.values()].join('\n')).toBe('');

    // The forms for conditions come from one line, and some conditions are never asked for.
    const used = new Set(written.map(({ instruction }) => instruction.form));
    const excused = new Set<InstructionForm>(families.flatMap(Object.values));
    expect([...rows].filter(([form]) => !used.has(form) && !excused.has(form)).map(([, name]) => name)).toEqual([]);
  });
});
