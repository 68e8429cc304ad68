/** Loop programs as C: what generated machine code is held against, and what sanitizers can check. */
import { DTYPES, isFloat } from '../../../src/ir/dtype.js';
import type {
  Block,
  Definition,
  Instruction,
  LoopProgram,
  Operation,
  Place,
  Register,
} from '../../../src/kernels/language/program.js';

const name = ({ id }: Register) => `r${id}`;
const scalarType = ({ type }: Register) => (type === 'bool' ? 'truth' : type);
const typeOf = (register: Register) => scalarType(register) + (register.vector ? '_v' : '');
const addressOf = ({ address, offset }: Place) => (offset === 0 ? name(address) : `(${name(address)} + ${offset})`);
const inMemory = (place: Place, vector: boolean) => `*(${place.memory}${vector ? '_m' : ''} *)${addressOf(place)}`;

const INFIX: Partial<Record<Operation, string>> = {
  ...{ add: '+', sub: '-', mul: '*', div: '/', rem: '%', and: '&', or: '|', xor: '^' },
  ...{ shiftLeft: '<<', shiftRight: '>>', equal: '==', less: '<', lessOrEqual: '<=' },
};

const BUILTINS: Partial<Record<Operation, string>> = { abs: 'fabs', round: 'rint' };

function literal(value: number | bigint, result: Register): string {
  if (result.type === 'bool') return value ? (result.vector ? '-1' : '1') : '0';
  if (typeof value === 'bigint') return `(${result.type})${BigInt.asUintN(DTYPES[result.type].bits, value)}ull`;
  if (Number.isNaN(value)) return '__builtin_nanf("")';
  const sign = value < 0 || Object.is(value, -0) ? '-' : '';
  return sign + (Number.isFinite(value) ? Math.abs(value).toExponential() : '__builtin_inff()');
}

function operate(operation: Operation, result: Register, operands: readonly Register[]): string {
  const names = operands.map(name);
  const [a, b, c] = names;
  const [type, { vector }] = [typeOf(result), result];
  if (operation === 'shiftLeft' && !vector) return `(uint64)${a} << ${b}`;
  if (INFIX[operation]) return `${a} ${INFIX[operation]} ${b}`;
  switch (operation) {
    case 'copy':
      return a;
    case 'neg':
      return `-${a}`;
    case 'not':
      return result.type === 'bool' && !vector ? `!${a}` : `~${a}`;
    case 'select':
      return vector ? `(${type})((${a} & (int32_v)${b}) | (~${a} & (int32_v)${c}))` : `${a} ? ${b} : ${c}`;
    case 'cast':
      return vector ? `__builtin_convertvector(${a}, ${type})` : `(${type})${a}`;
    case 'bitcast':
      return vector ? `(${type})${a}` : `BITCAST(${typeOf(operands[0])}, ${type}, ${a})`;
    case 'splat':
      return `SPLAT(${result.type === 'bool' ? '-' : ''}${a})`;
    case 'pack':
      return `{${names.map((lane) => (result.type === 'bool' ? `-${lane}` : lane)).join(', ')}}`;
    default:
      if (!vector) return `__builtin_${BUILTINS[operation] ?? operation}${type === 'float32' ? 'f' : ''}(${names})`;
      return operation === 'abs' ? `(${type})((int32_v)${a} & 0x7fffffff)` : `${operation}_v(${names})`;
  }
}

function define(result: Register, as: Definition): string {
  switch (as.kind) {
    case 'argument':
      return `arguments[${as.slot}].${isFloat(result.type) ? 'real' : 'integer'}`;
    case 'range':
      return as.which;
    case 'constant':
      return result.vector ? `SPLAT(${literal(as.value, result)})` : literal(as.value, result);
    case 'operation':
      return operate(as.operation, result, as.operands);
    case 'call':
      return `${as.name}(${as.operands.map(name)})`;
    case 'lane':
      return `${name(as.source)}[${as.lane}]${result.type === 'bool' ? ' & 1' : ''}`;
    case 'shuffle':
      return `SHUFFLE(${name(as.first)}, ${name(as.second)}, ${as.lanes})`;
    case 'loadSplat':
      return `SPLAT(${inMemory(as.place, false)})`;
    case 'load': {
      const loaded = inMemory(as.place, result.vector);
      return result.vector && as.place.memory !== result.type ? `__builtin_convertvector(${loaded}, int32_v)` : loaded;
    }
  }
}

function store(place: Place, source: Register, count?: Register): string {
  const value = name(source);
  const narrows = source.vector && place.memory !== source.type;
  const whole = `${inMemory(place, source.vector)} = ${narrows ? `__builtin_convertvector(${value}, ${place.memory}_v)` : value};`;
  if (!count) return whole;
  const some = narrows
    ? `for (int i = 0; i < ${name(count)}; i++) ((${place.memory} *)${addressOf(place)})[i] = ${value}[i];`
    : `if (${name(count)} > 0) store_some(${addressOf(place)}, (int32_v)${value}, ${name(count)});`;
  return `if (__builtin_expect(${name(count)} >= LANES, 1)) ${whole} else ${some}`;
}

function statement(instruction: Instruction): string {
  switch (instruction.kind) {
    case 'define':
      return `${typeOf(instruction.result)} ${name(instruction.result)} = ${define(instruction.result, instruction.as)};`;
    case 'assign':
      return `${name(instruction.local)} = ${name(instruction.source)};`;
    case 'store':
      return store(instruction.place, instruction.source, instruction.count);
    case 'prefetch':
      return `__builtin_prefetch((void *)${addressOf(instruction.place)});`;
    case 'if': {
      const otherwise = instruction.no.length > 0 ? ` else {\n${statements(instruction.no)}}` : '';
      return `if (${name(instruction.condition)}) {\n${statements(instruction.yes)}}${otherwise}`;
    }
    case 'repeat':
      return `for (;;) {\n${statements(instruction.body)}if (!${name(instruction.condition)}) break;\n}`;
    case 'fail':
      return 'return 1;';
  }
}

const statements = (block: Block): string => block.map((instruction) => `${statement(instruction)}\n`).join('');

/** A function's parameters and body, to follow `int` and its name. */
export function emitC({ body }: LoopProgram): string {
  return `(const slot *arguments, int64 begin, int64 end, int64 thread) {\n${statements(body)}return 0;\n}\n`;
}
