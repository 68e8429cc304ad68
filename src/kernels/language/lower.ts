/** Turns scalar expressions into instructions. An expression is a vector if any variable in it is. */
import { COMPUTABLE, DTYPES, type DType, isFloat, isInteger } from '../../ir/dtype.js';
import { Scalar, scalarFolder } from '../../ir/scalar.js';
import { isFused } from '../math/marks.js';
import { simplify } from '../math/simplify.js';
import {
  type CoreDefinition,
  type CpuEffect,
  type CpuSource,
  LIBRARY_FUNCTIONS,
  type LibraryFunction,
  type Operation,
  type Register,
  type RegisterType,
  registerType,
  type Statement,
} from './program.js';
import type { Target } from './target.js';

export const hasVectors = (type: DType): boolean => COMPUTABLE.includes(type) && DTYPES[type].bits <= 32;

/** Whether these expressions can be computed on vectors: they can unless a 64-bit type is in them. */
export function vectorizes(roots: readonly Scalar[]): boolean {
  return roots.every(scalarFolder<boolean>((node, operands) => hasVectors(node.type) && operands.every(Boolean)));
}

export function constantValue({ type, value }: Scalar): number | bigint {
  if (type === 'bool') return value ? 1 : 0;
  if (!isInteger(type)) return type === 'float64' ? value : Math.fround(Number(value));
  const whole = typeof value === 'bigint' ? value : BigInt(Math.trunc(value));
  const { kind, bits } = DTYPES[type];
  return kind === 'int' ? BigInt.asIntN(bits, whole) : BigInt.asUintN(bits, whole);
}

/** As much of a target as its expressions depend on. */
export type Arithmetic = Pick<Target, 'lanes' | 'index' | 'fma' | 'laneShifts'>;

export class Lowering<Sources = CpuSource, Effects = CpuEffect> {
  readonly registers: Register[] = [];
  #instructions: Statement<Sources, Effects>[] = [];
  /** What is already computed, for each block that is open. */
  readonly #scopes = [new Map<Scalar, Register>()];
  /** The same for expressions that read a local: these hold only until the next assignment or block. */
  readonly #fleeting = new Map<Scalar, Register>();
  readonly #locals = new Set<Scalar>();
  readonly #constants = new Map<Register, number | bigint>();

  constructor(readonly target: Arithmetic) {}

  emit(instruction: Statement<Sources, Effects>): void {
    this.#instructions.push(instruction);
  }

  assign(local: Register, source: Register): void {
    this.#fleeting.clear();
    this.emit({ kind: 'assign', local, source });
  }

  block(build: () => void): readonly Statement<Sources, Effects>[] {
    const outer = this.#instructions;
    const inner: Statement<Sources, Effects>[] = [];
    this.#instructions = inner;
    this.#scopes.push(new Map());
    this.#fleeting.clear();
    build();
    this.#fleeting.clear();
    this.#scopes.pop();
    this.#instructions = outer;
    return inner;
  }

  define(type: RegisterType, vector: boolean, as: CoreDefinition | Sources): Register {
    if (vector && !hasVectors(type)) throw new Error(`There are no vectors of ${type}.`);
    const result = { id: this.registers.length, type, vector };
    this.registers.push(result);
    this.emit({ kind: 'define', result, as });
    return result;
  }

  #constant(type: RegisterType, vector: boolean, value: number | bigint): Register {
    const result = this.define(type, vector, { kind: 'constant', value });
    this.#constants.set(result, value);
    return result;
  }

  operate(operation: Operation, type: RegisterType, vector: boolean, operands: readonly Register[]): Register {
    return this.define(type, vector, { kind: 'operation', operation, operands });
  }

  /** An expression that stands for a register, until the current block ends. */
  variable(register: Register, type: DType = register.type, mutable = false): Scalar {
    const variable = Scalar.input(register.id, type);
    this.#scopes[this.#scopes.length - 1].set(variable, register);
    if (mutable) this.#locals.add(variable);
    return variable;
  }

  splat(source: Register): Register {
    if (source.vector) return source;
    const value = this.#constants.get(source);
    if (value !== undefined) return this.#constant(source.type, true, value);
    return this.operate('splat', source.type, true, [source]);
  }

  lane(source: Register, lane: number): Register {
    return source.vector ? this.define(source.type, false, { kind: 'lane', source, lane }) : source;
  }

  lower(node: Scalar): Register {
    const known = this.#fleeting.get(node) ?? this.#scopes.findLast((scope) => scope.has(node))?.get(node);
    if (known) return known;
    if (node.kind === 'input') throw new Error('A kernel uses a variable outside the block that defines it.');
    const simpler = simplify(node);
    const fused = this.target.fma && isFused(node);
    const operands = simpler ? [simpler] : fused ? [...node.operands[0].operands, node.operands[1]] : node.operands;
    const registers = operands.map((operand) => this.lower(operand));
    const result = simpler ? registers[0] : this.#primitive(node, fused, registers);
    const fleeting = operands.some((operand) => this.#locals.has(operand) || this.#fleeting.has(operand));
    (fleeting ? this.#fleeting : this.#scopes[this.#scopes.length - 1]).set(node, result);
    return result;
  }

  #primitive(node: Scalar, fused: boolean, operands: Register[]): Register {
    const type = registerType(node.type);
    if (node.kind === 'constant') return this.#constant(type, false, constantValue(node));
    const operation = (fused ? 'fma' : node.kind) as Operation;
    if ((operation === 'cast' || operation === 'bitcast') && operands[0].type === type) return operands[0];
    const [first, second] = operation === 'select' ? operands.slice(1) : operands;
    if (second && first.type !== second.type) throw new Error(`${operation} mixes ${first.type} and ${second.type}.`);

    const name = (operation === 'rem' && isFloat(type) ? 'fmod' : operation) as LibraryFunction;
    const isCall = LIBRARY_FUNCTIONS.includes(name);
    const onScalars = (scalars: Register[]) =>
      isCall ? this.#call(name, type, scalars) : this.operate(operation, type, false, scalars);
    const isScalar = !operands.some(({ vector }) => vector);
    if (isScalar && (operation === 'min' || operation === 'max')) {
      const isBeyond = this.operate('less', 'bool', false, operation === 'min' ? [second, first] : [first, second]);
      return this.operate('select', type, false, [isBeyond, second, first]);
    }
    if (isScalar) return onScalars(operands);

    const isShift = operation === 'shiftLeft' || operation === 'shiftRight';
    if (isShift && !second.vector) return this.operate(operation, type, true, operands);
    const dividesIntegers = (operation === 'div' || operation === 'rem') && isInteger(type);
    if (isCall || dividesIntegers || (isShift && !this.target.laneShifts)) {
      const inLane = (lane: number) => onScalars(operands.map((operand) => this.lane(operand, lane)));
      const lanes = Array.from({ length: this.target.lanes }, (_, lane) => inLane(lane));
      return this.operate('pack', type, true, lanes);
    }
    const vectors = operands.map((operand) => this.splat(operand));
    return this.operate(operation, type, true, vectors);
  }

  #call(name: LibraryFunction, type: RegisterType, scalars: Register[]): Register {
    const as = (to: RegisterType, from: Register) =>
      from.type === to ? from : this.operate('cast', to, false, [from]);
    const operands = scalars.map((scalar) => as('float64', scalar));
    return as(type, this.define('float64', false, { kind: 'call', name, operands }));
  }
}
