/**
 * The first stage. In one walk, it drops copies, folds constants, computes equal expressions once, and hoists each
 * out of every loop that does not change its operands.
 *
 * Arithmetic may move freely, even out of a branch, because none of it can trap: the builder has guarded each divisor.
 * Loads and calls stay where they are.
 */
import { DTYPES } from '../../ir/dtype.js';
import type { Block, Instruction, Operation, Place, Register, RegisterType } from '../../kernels/language/program.js';
import { fold, type Maker } from './fold.js';
import { type Location, type Origin, type Statement, type Statements, Value } from './values.js';

interface Scope {
  readonly depth: number;
  readonly statements: Statement[];
  /** If it is the body of a loop: the locals that are assigned anywhere in it. */
  readonly changes: ReadonlySet<Value> | undefined;
}

const NONE: readonly never[] = [];

function registersIn(as: Origin): readonly Register[] {
  switch (as.kind) {
    case 'operation':
    case 'call':
    case 'invoke':
      return as.operands;
    case 'lane':
      return [as.source];
    case 'shuffle':
      return [as.first, as.second];
    case 'load':
    case 'loadSplat':
      return [as.place.address];
    default:
      return NONE;
  }
}

/** What tells a pure definition from others of its type with the same operands. Nothing, if it is not pure. */
function nameOf(as: Origin): string | undefined {
  switch (as.kind) {
    case 'operation':
      return as.operation;
    case 'constant':
      return Object.is(as.value, -0) ? '-0' : `${as.value}`;
    case 'lane':
      return `lane${as.lane}`;
    case 'shuffle':
      return `shuffle${as.lanes}`;
    default:
      return undefined;
  }
}

/** The registers that a block assigns. Notes those of each loop in it on the way. */
function findAssigned(block: Block, inLoops: Map<Block, Register[]>, found: Register[] = []): Register[] {
  for (const instruction of block) {
    if (instruction.kind === 'assign') found.push(instruction.local);
    else if (instruction.kind === 'if') {
      findAssigned(instruction.yes, inLoops, found);
      findAssigned(instruction.no, inLoops, found);
    } else if (instruction.kind === 'repeat') {
      const first = found.length;
      inLoops.set(instruction.body, findAssigned(instruction.body, inLoops, found).slice(first));
    }
  }
  return found;
}

class CleanUp {
  readonly #assignedInLoops = new Map<Block, Register[]>();
  readonly #locals: ReadonlySet<Register>;
  /** By the id of the register. */
  readonly #values: Value[] = [];
  /** By the id of the value. A local's version goes up wherever it may have changed. */
  readonly #scopeOf: Scope[] = [];
  readonly #versions: number[] = [];
  readonly #open: Scope[] = [];
  readonly #computed = new Map<string, Value>();

  constructor(body: Block) {
    this.#locals = new Set(findAssigned(body, this.#assignedInLoops));
  }

  block(block: Block, changes?: ReadonlySet<Value>): Statements {
    const scope: Scope = { depth: this.#open.length, statements: [], changes };
    this.#open.push(scope);
    for (const instruction of block) {
      if (instruction.kind === 'define') this.#values[instruction.result.id] = this.#define(instruction);
      else scope.statements.push(this.#statement(instruction));
    }
    this.#open.pop();
    return scope.statements;
  }

  #statement(instruction: Exclude<Instruction, { kind: 'define' }>): Statement {
    switch (instruction.kind) {
      case 'assign': {
        const local = this.#values[instruction.local.id];
        this.#versions[local.id]++;
        return { kind: 'assign', local, source: this.#use(instruction.source) };
      }
      case 'store': {
        const { place, source, count } = instruction;
        return {
          kind: 'store',
          place: this.#locate(place),
          source: this.#use(source),
          count: count && this.#use(count),
        };
      }
      case 'prefetch':
        return { kind: 'prefetch', place: this.#locate(instruction.place) };
      case 'if': {
        const { condition, yes, no } = instruction;
        return { kind: 'if', condition: this.#use(condition), yes: this.block(yes), no: this.block(no) };
      }
      case 'repeat': {
        // Those that are defined inside the loop have no value yet.
        const changes = new Set(
          this.#assignedInLoops.get(instruction.body)?.flatMap(({ id }) => this.#values[id] ?? []),
        );
        for (const local of changes) this.#versions[local.id]++;
        const body = this.block(instruction.body, changes);
        return { kind: 'repeat', body, condition: this.#use(instruction.condition) };
      }
      case 'fail':
        return instruction;
    }
  }

  #use(register: Register): Value {
    const value = this.#values[register.id];
    value.uses++;
    return value;
  }

  #locate({ memory, address, offset }: Place): Location {
    return { memory, address: this.#use(address), offset };
  }

  #define({ result, as }: { result: Register; as: Origin }): Value {
    const operands = registersIn(as).map(({ id }) => this.#values[id]);
    if (this.#locals.has(result)) {
      const local = this.#add(this.#innermost, result.type, result.vector, as, operands);
      local.isLocal = true;
      return local;
    }
    if (as.kind === 'operation') return this.#operate(result.type, result.vector, as.operation, operands);
    return this.#compute(result.type, result.vector, as, operands);
  }

  #operate(type: RegisterType, vector: boolean, operation: Operation, operands: readonly Value[]): Value {
    if (operation === 'copy' && !operands[0].isLocal) return operands[0];
    const { kind } = DTYPES[type];
    const folded = kind === 'int' || kind === 'uint' ? fold(this.#maker(type, vector), operation, operands) : undefined;
    if (folded) return this.#operate(type, vector, 'copy', [folded]);
    return this.#compute(type, vector, { kind: 'operation', operation, operands: NONE }, operands);
  }

  #maker(type: RegisterType, vector: boolean): Maker {
    const { kind, bits } = DTYPES[type];
    const wrap = kind === 'int' ? BigInt.asIntN : BigInt.asUintN;
    return {
      constant: (value) => this.#compute(type, vector, { kind: 'constant', value: wrap(bits, value) }, NONE),
      operate: (operation, ...operands) => this.#operate(type, vector, operation, operands),
    };
  }

  #compute(type: RegisterType, vector: boolean, as: Origin, operands: readonly Value[]): Value {
    const name = nameOf(as);
    if (name === undefined) return this.#add(this.#innermost, type, vector, as, operands);
    let key = name + (vector ? '*' : ' ') + type;
    for (const { id, isLocal } of operands) key += isLocal ? ` ${id}.${this.#versions[id]}` : ` ${id}`;
    const earlier = this.#computed.get(key);
    if (earlier && this.#isOpen(this.#scopeOf[earlier.id])) return earlier;
    const value = this.#add(
      as.kind === 'constant' ? this.#open[0] : this.#hoisted(operands),
      type,
      vector,
      as,
      operands,
    );
    this.#computed.set(key, value);
    return value;
  }

  get #innermost(): Scope {
    return this.#open[this.#open.length - 1];
  }

  #isOpen(scope: Scope): boolean {
    return this.#open[scope.depth] === scope;
  }

  /** The scope around the outermost loop in which these do not change. That loop is added to it only when it ends. */
  #hoisted(operands: readonly Value[]): Scope {
    const open = this.#open;
    let deepest = 0;
    for (const { id } of operands) deepest = Math.max(deepest, this.#scopeOf[id].depth);
    for (let depth = deepest + 1; depth < open.length; depth++) {
      const { changes } = open[depth];
      if (changes && !operands.some((operand) => changes.has(operand))) return open[depth - 1];
    }
    return this.#innermost;
  }

  #add(scope: Scope, type: RegisterType, vector: boolean, as: Origin, operands: readonly Value[]): Value {
    const value = new Value(this.#scopeOf.length, type, vector, as, operands);
    for (const operand of operands) operand.uses++;
    this.#scopeOf.push(scope);
    this.#versions.push(0);
    scope.statements.push({ kind: 'define', value });
    return value;
  }
}

export const cleanUp = (body: Block): Statements => new CleanUp(body).block(body);
