/** Prints a GPU program as WGSL. */
import { isBigInt } from '../../ir/dtype.js';
import type { Operation, Register, RegisterType } from '../../kernels/language/program.js';
import { type GpuProgram, type GpuStatement, type Memory, WORKGROUP_SIZE } from './language/program.js';

const TYPE_NAMES: Partial<Record<RegisterType, string>> = {
  float32: 'f32',
  int32: 'i32',
  uint32: 'u32',
  int64: 'vec2u',
  uint64: 'vec2u',
  bool: 'bool',
};

const typeName = ({ type, vector }: Omit<Register, 'id'>): string =>
  vector ? `vec4<${TYPE_NAMES[type]}>` : `${TYPE_NAMES[type]}`;
const nameOf = ({ id }: Register): string => `v${id}`;

/**
 * What WGSL lacks. A shader gets the functions that it calls, and each calls only later ones. WGSL lets a compiler assume
 * that no float is NaN, so comparisons test the bits. A 64-bit integer is a `vec2u` with its low word first.
 */
const FUNCTIONS: Readonly<Record<string, string>> = {
  equalFloat: '(a: f32, b: f32) -> bool { return (a == b) & areNumbers(a, b); }',
  lessFloat: '(a: f32, b: f32) -> bool { return (a < b) & areNumbers(a, b); }',
  lessOrEqualFloat: '(a: f32, b: f32) -> bool { return (a <= b) & areNumbers(a, b); }',
  areNumbers: `(a: f32, b: f32) -> bool {
    return max(bitcast<u32>(a) & 0x7fffffffu, bitcast<u32>(b) & 0x7fffffffu) <= 0x7f800000u;
  }`,
  // The compiler cannot know that the uniform is zero, so it can neither fold this nor regroup sums across it.
  opaque: '(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ sizes.zero); }',
  signedToFloat: `(x: vec2u) -> f32 {
    let isNegative = bitcast<i32>(x.y) < 0;
    let magnitude = unsignedToFloat(select(x, subLong(vec2u(), x), isNegative));
    return select(magnitude, -magnitude, isNegative);
  }`,
  // Bits that are dropped leave a mark in the last one, so that rounding sees them.
  unsignedToFloat: `(x: vec2u) -> f32 {
    if (x.y == 0u) { return f32(x.x); }
    let zeros = countLeadingZeros(x.y);
    let top = (x.y << zeros) | ((x.x >> 1u) >> (31u - zeros)) | u32((x.x << zeros) != 0u);
    return f32(top) * bitcast<f32>((127u + 32u - zeros) << 23u);
  }`,
  floatToLong: `(x: f32) -> vec2u {
    let high = floor(abs(x) * 0x1p-32f);
    let magnitude = vec2u(u32(abs(x) - high * 0x1p32f), u32(high));
    return select(magnitude, subLong(vec2u(), magnitude), x < 0);
  }`,
  addLong: '(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }',
  subLong: '(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0u, u32(a.x < b.x)); }',
  mulLong: `(a: vec2u, b: vec2u) -> vec2u {
    let first = (a.x & 0xffffu) * (b.x >> 16u) + (((a.x & 0xffffu) * (b.x & 0xffffu)) >> 16u);
    let second = (a.x >> 16u) * (b.x & 0xffffu) + (first & 0xffffu);
    let carried = (a.x >> 16u) * (b.x >> 16u) + (first >> 16u) + (second >> 16u);
    return vec2u(a.x * b.x, carried + a.x * b.y + a.y * b.x);
  }`,
  lessSigned:
    '(a: vec2u, b: vec2u) -> bool { return lessUnsigned(a ^ vec2u(0u, 1u << 31u), b ^ vec2u(0u, 1u << 31u)); }',
  lessUnsigned: '(a: vec2u, b: vec2u) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }',
};

type Templates = Partial<Record<Operation, (...operands: string[]) => string>>;

const infix = (operator: string) => (a: string, b: string) => `${a} ${operator} ${b}`;
const call =
  (name: string) =>
  (...operands: string[]) =>
    `${name}(${operands.join(', ')})`;

const ARITHMETIC: Templates = { add: infix('+'), sub: infix('-'), mul: infix('*'), div: infix('/') };
const BITWISE: Templates = { and: infix('&'), or: infix('|'), xor: infix('^'), not: (a) => `~${a}` };

const ON_WORDS: Templates = {
  ...ARITHMETIC,
  ...BITWISE,
  ...{ rem: infix('%'), equal: infix('=='), less: infix('<'), lessOrEqual: infix('<=') },
  shiftLeft: (a, b) => `${a} << u32(${b})`,
  shiftRight: (a, b) => `${a} >> u32(${b})`,
};

const onLongs = (less: string): Templates => ({
  ...BITWISE,
  ...{ add: call('addLong'), sub: call('subLong'), mul: call('mulLong'), less: call(less) },
  equal: (a, b) => `all(${a} == ${b})`,
  lessOrEqual: (a, b) => `!${less}(${b}, ${a})`,
});

/** By the type of the operands. What is not here has no kernel. */
const TEMPLATES: Partial<Record<RegisterType, Templates>> = {
  float32: {
    ...ARITHMETIC,
    ...{ abs: call('abs'), floor: call('floor'), ceil: call('ceil'), round: call('round'), sqrt: call('sqrt') },
    ...{ fma: call('fma'), equal: call('equalFloat'), less: call('lessFloat'), lessOrEqual: call('lessOrEqualFloat') },
    neg: (a) => `bitcast<f32>(bitcast<u32>(${a}) ^ 0x80000000u)`,
  },
  int32: ON_WORDS,
  uint32: ON_WORDS,
  int64: onLongs('lessSigned'),
  uint64: onLongs('lessUnsigned'),
  bool: { ...BITWISE, xor: infix('!='), not: (a) => `!${a}` },
};

/** An element from its word, or from its two. */
const fromWords = (type: RegisterType, word: (position: number) => string): string =>
  isBigInt(type) ? `vec2u(${word(0)}, ${word(1)})` : `bitcast<${TYPE_NAMES[type]}>(${word(0)})`;

function literal(type: RegisterType, value: number | bigint): string {
  if (type === 'bool') return String(value === 1);
  if (typeof value === 'bigint') return fromWords(type, (word) => `${BigInt.asUintN(32, value >> BigInt(32 * word))}u`);
  const [bits] = new Uint32Array(Float32Array.of(value).buffer);
  // A constant that is not finite is a compile error.
  return `bitcast<f32>(${bits}u${Number.isFinite(value) ? '' : ' ^ sizes.zero'})`;
}

function conversion(x: string, from: RegisterType, to: RegisterType): string {
  if (TYPE_NAMES[from] === TYPE_NAMES[to]) return x;
  if (isBigInt(from) && to === 'float32') return `${from === 'int64' ? 'signedToFloat' : 'unsignedToFloat'}(${x})`;
  if (isBigInt(from)) return `${TYPE_NAMES[to]}(${x}.x)`;
  if (!isBigInt(to)) return `${TYPE_NAMES[to]}(${x})`;
  if (from === 'float32') return `floatToLong(${x})`;
  return from === 'uint32' ? `vec2u(${x}, 0u)` : `bitcast<vec2u>(vec2i(${x}, ${x} >> 31u))`;
}

/** Gives nothing if WGSL cannot compute it. */
function operationText(result: Register, operation: Operation, operands: readonly Register[], names: string[]) {
  const [a, b, c] = names;
  if (operation === 'copy') return a;
  if (operation === 'splat' || operation === 'pack') return call(typeName(result))(...names);
  if (operation === 'select') return `select(${c}, ${b}, ${a})`;
  if (operation === 'cast') return conversion(a, operands[0].type, result.type);
  if (operation === 'bitcast') return `bitcast<${typeName(result)}>(${a})`;
  return TEMPLATES[operands[0].type]?.[operation]?.(...names);
}

export function isPrintable(statement: GpuStatement): boolean {
  if (statement.kind !== 'define') return true;
  const { result, as } = statement;
  if (!TYPE_NAMES[result.type] || as.kind === 'call') return false;
  if (as.kind !== 'operation') return true;
  return operationText(result, as.operation, as.operands, as.operands.map(nameOf)) !== undefined;
}

function statementsIn(block: readonly GpuStatement[]): GpuStatement[] {
  return block.flatMap((statement) => {
    if (statement.kind === 'if') return statementsIn([...statement.yes, ...statement.no]);
    return statement.kind === 'repeat' ? statementsIn(statement.body) : statement;
  });
}

function bodyText(body: readonly GpuStatement[], nameOfMemory: (memory: Memory) => string): string {
  const locals = new Set(
    statementsIn(body).flatMap((statement) => (statement.kind === 'assign' ? statement.local : [])),
  );
  const floatSums = new Set<Register>();
  const wordOf = (memory: Memory, index: Register, { type }: Register, word: number) =>
    `${nameOfMemory(memory)}[${isBigInt(type) ? `2 * ${nameOf(index)} + ${word}` : nameOf(index)}]`;

  const valueText = ({ result, as }: GpuStatement & { kind: 'define' }): string | undefined => {
    switch (as.kind) {
      case 'builtin':
        return as.which;
      case 'argument':
        return fromWords(result.type, (word) => `sizes.n${as.slot + word}`);
      case 'constant':
        return result.vector
          ? `${typeName(result)}(${literal(result.type, as.value)})`
          : literal(result.type, as.value);
      case 'lane':
        return `${nameOf(as.source)}[${as.lane}]`;
      case 'load':
        if (as.memory.space === 'buffer' && as.memory.element === 'word')
          return fromWords(result.type, (word) => wordOf(as.memory, as.index, result, word));
        return `${typeName(result)}(${nameOfMemory(as.memory)}[${nameOf(as.index)}])`;
      case 'operation': {
        const names = as.operands.map(nameOf);
        if (result.type === 'float32' && ['add', 'sub', 'fma'].includes(as.operation)) floatSums.add(result);
        // The transcendental functions round by (x + c) - c, which a compiler with fast math would take for x.
        if (as.operation === 'sub' && floatSums.has(as.operands[0])) names[0] = `opaque(${names[0]})`;
        return operationText(result, as.operation, as.operands, names);
      }
      case 'call':
        throw new Error(`WGSL has no ${as.name} in float64.`);
    }
  };

  const storeText = ({ memory, index, source }: GpuStatement & { kind: 'store' }): string => {
    const value = nameOf(source);
    const element = `${nameOfMemory(memory)}[${nameOf(index)}]`;
    if (memory.space !== 'buffer') return `${element} = ${value};`;
    if (memory.element === 'float16') return `${element} = f16(${value});`;
    if (!isBigInt(source.type)) return `${element} = bitcast<u32>(${value});`;
    return [0, 1].map((word) => `${wordOf(memory, index, source, word)} = ${value}[${word}];`).join(' ');
  };

  const statementText = (statement: GpuStatement): string => {
    switch (statement.kind) {
      case 'define':
        return `${locals.has(statement.result) ? 'var' : 'let'} ${nameOf(statement.result)} = ${valueText(statement)};`;
      case 'assign':
        return `${nameOf(statement.local)} = ${nameOf(statement.source)};`;
      case 'store':
        return storeText(statement);
      case 'if':
        return `if ${nameOf(statement.condition)} {\n${blockText(statement.yes)}} else {\n${blockText(statement.no)}}`;
      case 'repeat':
        return `loop {\n${blockText(statement.body)}continuing { break if !${nameOf(statement.condition)}; }\n}`;
      case 'barrier':
        return 'workgroupBarrier();';
      case 'fail':
        return 'atomicMax(&failure, sizes.stepsLeft);';
    }
  };
  const blockText = (block: readonly GpuStatement[]) =>
    block.map((statement) => `${statementText(statement)}\n`).join('');
  return blockText(body);
}

/** The contents of the uniform. `stepsLeft` tells which step failed: the first one has the most. */
export const uniformWords = ({ sizes }: GpuProgram, groups: number, stepsLeft: number): number[] => [
  0,
  stepsLeft,
  groups,
  ...sizes,
];

/**
 * `bufferOf` numbers the buffer of each port, from 0 up. WebGPU forbids two bindings of memory that is written, so ports
 * that are updated in place share a number. The bindings are the uniform, those buffers, and the failure flag if there is one.
 */
export function printWgsl({ ports, arrays, sizes, mayFail, body }: GpuProgram, bufferOf: readonly number[]): string {
  const nameOfMemory = (memory: Memory) =>
    memory.space === 'buffer' ? `buffer${bufferOf[ports.indexOf(memory)]}` : `array${arrays.indexOf(memory)}`;
  const buffers = [...new Set(bufferOf)].map((buffer) => {
    const sharing = ports.filter((_, port) => bufferOf[port] === buffer);
    const access = sharing.some(({ isWritten }) => isWritten) ? 'read_write' : 'read';
    return `var<storage, ${access}> buffer${buffer}: array<${sharing[0].element === 'word' ? 'u32' : 'f16'}>`;
  });
  const failure = mayFail ? ['var<storage, read_write> failure: atomic<u32>'] : [];
  const bindings = ['var<uniform> sizes: Sizes', ...buffers, ...failure];
  const code = `${ports.some(({ element }) => element === 'float16') ? 'enable f16;' : ''}
struct Sizes { zero: u32, stepsLeft: u32, groups: u32, ${sizes.map((_, i) => `n${i}: u32`).join(', ')} }
${bindings.map((text, i) => `@group(0) @binding(${i}) ${text};`).join('\n')}
${arrays.map((array) => `var<${array.space}> ${nameOfMemory(array)}: array<${typeName(array)}, ${array.length}>;`).join('\n')}
@compute @workgroup_size(${WORKGROUP_SIZE})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
let group = i32(id.x + grid.x * (id.y + grid.y * id.z));
let thread = i32(local);
if u32(group) >= sizes.groups { return; }
${bodyText(body, nameOfMemory)}}`;
  return Object.entries(FUNCTIONS).reduce(
    (text, [name, rest]) => (text.includes(`${name}(`) ? `${text}\nfn ${name}${rest}` : text),
    code,
  );
}
