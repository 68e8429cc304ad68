/** A loop program as the body of a WebAssembly function `(arguments, begin, end, thread) -> failed`. */
import { DTYPES, isBigInt, isFloat } from '../../ir/dtype.js';
import {
  type Block,
  type Definition,
  type Instruction,
  LIBRARY_FUNCTIONS,
  type LoopProgram,
  type Operation,
  type Place,
  type Register,
  type RegisterType,
} from '../../kernels/language/program.js';
import { SLOT_BYTES } from '../cpu/arguments.js';
import {
  CONTROL,
  LANE_STORES,
  LOADS,
  SCALAR_BITCASTS,
  SCALAR_CASTS,
  SCALAR_OPERATIONS,
  STORES,
  signed,
  simd,
  unsigned,
  VALUE_TYPES,
  VECTOR,
  VECTOR_CASTS,
  VECTOR_OPERATIONS,
  WIDENING_LOADS,
} from './opcodes.js';

/** Bytes, nested as is convenient. */
export type Code = number | readonly Code[];

export function flatten(code: Code, bytes: number[] = []): number[] {
  if (typeof code === 'number') bytes.push(code);
  else for (const part of code) flatten(part, bytes);
  return bytes;
}

const PARAMETERS = ['arguments', 'begin', 'end', 'thread'];
const LANES = [0, 1, 2, 3];

const get = ({ id }: Register): Code => [CONTROL.get, unsigned(PARAMETERS.length + id)];
const set = ({ id }: Register): Code => [CONTROL.set, unsigned(PARAMETERS.length + id)];
const memoryArgument = (offset: number): Code => [0, unsigned(offset)];
const when = (condition: Code, yes: Code, no?: Code): Code => [
  [condition, CONTROL.if, CONTROL.noResult, yes],
  [no ? [CONTROL.else, no] : [], CONTROL.end],
];
const scalar = (type: RegisterType, operation: Operation) => SCALAR_OPERATIONS[type][operation] as number;
const bytesOf = (values: Float32Array | Float64Array | Int32Array): Code => [...new Uint8Array(values.buffer)];

function valueType({ type, vector }: Register): number {
  if (vector) return VALUE_TYPES.v128;
  if (isFloat(type)) return type === 'float32' ? VALUE_TYPES.f32 : VALUE_TYPES.f64;
  return isBigInt(type) ? VALUE_TYPES.i64 : VALUE_TYPES.i32;
}

function constant(value: number | bigint, type: RegisterType): Code {
  if (type === 'float32') return [CONTROL.float32, bytesOf(Float32Array.of(Number(value)))];
  if (type === 'float64') return [CONTROL.float64, bytesOf(Float64Array.of(Number(value)))];
  const bits = isBigInt(type) ? 64 : 32;
  return [bits === 64 ? CONTROL.int64 : CONTROL.int32, signed(BigInt.asIntN(bits, BigInt(value)))];
}

function vectorConstant(value: number, type: RegisterType): Code {
  const lanes = type === 'float32' ? new Float32Array(LANES.length) : new Int32Array(LANES.length);
  return [simd(VECTOR.constant), bytesOf(lanes.fill(type === 'bool' ? -value : value))];
}

function operateOnScalars(operation: Operation, result: Register, operands: readonly Register[]): Code {
  const [a, b, c] = operands.map(get);
  const { type } = operands[0];
  switch (operation) {
    case 'copy':
      return a;
    case 'fma': {
      // There is no scalar instruction, and the result must not depend on whether an element falls in a vector.
      const vectors = [a, b, c].map((value) => [value, simd(VECTOR.splatFloat)]);
      return [vectors, simd(VECTOR_OPERATIONS.float32?.fma as number), simd(VECTOR.floatLane), 0];
    }
    case 'not':
      return type === 'bool' ? [a, CONTROL.isZero] : [a, constant(-1, type), scalar(type, 'xor')];
    case 'select':
      return [b, c, a, CONTROL.select];
    case 'cast':
    case 'bitcast':
      return [a, (operation === 'cast' ? SCALAR_CASTS : SCALAR_BITCASTS)[type]?.[result.type] ?? []];
    default:
      return [operands.map(get), scalar(type, operation)];
  }
}

function operateOnVectors(operation: Operation, result: Register, operands: readonly Register[]): Code {
  const [a, b, c] = operands.map(get);
  const { type } = operands[0];
  switch (operation) {
    case 'copy':
    case 'bitcast':
      return a;
    case 'select':
      return [b, c, a, simd(VECTOR.select)];
    case 'dotBytes':
      // The instruction takes the signed bytes first.
      return [b, a, c, simd(VECTOR_OPERATIONS.int32?.dotBytes as number)];
    case 'cast':
      return [a, VECTOR_CASTS[type]?.[result.type] ?? []];
    case 'splat':
    case 'pack': {
      const [splat, setLane] = isFloat(type)
        ? [VECTOR.splatFloat, VECTOR.setFloatLane]
        : [VECTOR.splatInteger, VECTOR.setIntegerLane];
      const asLane = (value: Code) => (type === 'bool' ? [constant(0, type), value, scalar(type, 'sub')] : value);
      return operands.map((value, lane) => [asLane(get(value)), lane === 0 ? simd(splat) : [simd(setLane), lane]]);
    }
    default:
      return [operands.map(get), simd(VECTOR_OPERATIONS[type]?.[operation] as number)];
  }
}

function define(result: Register, as: Definition): Code {
  const { type, vector } = result;
  switch (as.kind) {
    case 'argument': {
      const load = LOADS[isFloat(type) ? 'float64' : type === 'bool' ? 'int32' : type];
      const narrow = (type === 'float32' && SCALAR_CASTS.float64?.float32) || [];
      return [CONTROL.get, 0, load, memoryArgument(as.slot * SLOT_BYTES), narrow];
    }
    case 'range':
      return [CONTROL.get, PARAMETERS.indexOf(as.which)];
    case 'constant':
      return vector ? vectorConstant(Number(as.value), type) : constant(as.value, type);
    case 'operation':
      return (vector ? operateOnVectors : operateOnScalars)(as.operation, result, as.operands);
    case 'call':
      return [as.operands.map(get), CONTROL.call, LIBRARY_FUNCTIONS.indexOf(as.name)];
    case 'lane': {
      const lane = [get(as.source), simd(isFloat(type) ? VECTOR.floatLane : VECTOR.integerLane), as.lane];
      return type === 'bool' ? [lane, constant(1, type), scalar(type, 'and')] : lane;
    }
    case 'shuffle': {
      const bytes = as.lanes.map((lane) => [0, 1, 2, 3].map((byte) => 4 * lane + byte));
      return [get(as.first), get(as.second), simd(VECTOR.shuffle), bytes];
    }
    case 'loadSplat':
      return [get(as.place.address), simd(VECTOR.loadSplat), memoryArgument(as.place.offset)];
    case 'load': {
      const { address, memory, offset } = as.place;
      const [load, ...widen] = WIDENING_LOADS[memory] ?? [VECTOR.load];
      if (!vector) return [get(address), LOADS[memory], memoryArgument(offset)];
      return [get(address), simd(load), memoryArgument(offset), widen.map(simd)];
    }
  }
}

function store({ address, memory, offset }: Place, source: Register, count?: Register): Code {
  const operands = [get(address), get(source)];
  if (!source.vector) return [operands, STORES[memory], memoryArgument(offset)];
  const bytes = DTYPES[memory].bits / 8;
  const lowBytes = Array.from({ length: 16 }, (_, byte) => (4 * Math.floor(byte / bytes) + (byte % bytes)) % 16);
  const whole =
    bytes === 4
      ? [operands, simd(VECTOR.store), memoryArgument(offset)]
      : [
          operands,
          get(source),
          simd(VECTOR.shuffle),
          lowBytes,
          simd(LANE_STORES[4 * bytes]),
          memoryArgument(offset),
          0,
        ];
  if (!count) return whole;
  const reaches = (lane: number) => [constant(lane, 'int32'), get(count), scalar('int32', 'less')];
  const one = (lane: number) => [
    operands,
    simd(LANE_STORES[bytes]),
    memoryArgument(offset + lane * bytes),
    (4 * lane) / bytes,
  ];
  const some = LANES.slice(0, -1).map((lane) => when(reaches(lane), one(lane)));
  return when(reaches(LANES.length - 1), whole, some);
}

function statement(instruction: Instruction): Code {
  switch (instruction.kind) {
    case 'define':
      return [define(instruction.result, instruction.as), set(instruction.result)];
    case 'assign':
      return [get(instruction.source), set(instruction.local)];
    case 'store':
      return store(instruction.place, instruction.source, instruction.count);
    case 'prefetch':
      return [];
    case 'if':
      return when(get(instruction.condition), statements(instruction.yes), statements(instruction.no));
    case 'repeat': {
      const { body, condition } = instruction;
      return [CONTROL.loop, CONTROL.noResult, statements(body), get(condition), CONTROL.branchIf, 0, CONTROL.end];
    }
    case 'fail':
      return [constant(1, 'int32'), CONTROL.return];
  }
}

const statements = (block: Block): Code => block.map(statement);

export function emitFunction({ registers, body }: LoopProgram): number[] {
  const locals = registers.map((register) => [1, valueType(register)]);
  return flatten([unsigned(locals.length), locals, statements(body), constant(0, 'int32'), CONTROL.end]);
}
