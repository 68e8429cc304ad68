/**
 * The first stage. In one walk, it drops copies, folds constants, computes equal expressions once, and hoists each
 * out of every loop that does not change its operands.
 *
 * Arithmetic may move freely, even out of a branch, because none of it can trap: the builder has guarded each divisor.
 * Loads and calls stay where they are.
 */
import { DTYPES, isInteger } from '../../ir/dtype.js';
import type { Block, Instruction, Operation, Place, Register, RegisterType } from '../../kernels/language/program.js';
import { fold, type Maker } from './fold.js';
import { type Location, type Origin, type Statement, type Statements, Value } from './values.js';

interface Scope {
  readonly depth: number;
  readonly statements: Statement[];
  /** If it is the body of a loop: the locals that are assigned anywhere in it. */
  readonly changes: ReadonlySet<Value> | undefined;
}

type Arithmetic = Extract<Origin, { kind: 'operation' }>;

const NONE: readonly never[] = [];
const arithmetic = (operation: Operation): Arithmetic => ({ kind: 'operation', operation, operands: NONE });

/** Whether two definitions give the same, if their operands are the same. */
function isSameWork(a: Origin, b: Origin): boolean {
  if (a.kind === 'operation') return b.kind === 'operation' && a.operation === b.operation;
  if (a.kind === 'lane') return b.kind === 'lane' && a.lane === b.lane;
  return a.kind === 'shuffle' && b.kind === 'shuffle' && a.lanes.every((lane, i) => lane === b.lanes[i]);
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
  readonly #valueOf = (register: Register) => this.#values[register.id];
  /** These three are by the id of the value. Ids go up, so they also serve as times. */
  readonly #scopeOf: Scope[] = [];
  readonly #changedAt: number[] = [];
  /** The arithmetic that has it for an operand. */
  readonly #users: Value[][] = [];
  readonly #open: Scope[] = [];
  readonly #constants = new Map<number | bigint, Value[]>();

  constructor(body: Block) {
    this.#locals = new Set(findAssigned(body, this.#assignedInLoops));
  }

  block(block: Block, changes?: ReadonlySet<Value>): Statements {
    const scope: Scope = { depth: this.#open.length, statements: [], changes };
    this.#open.push(scope);
    for (const instruction of block) {
      if (instruction.kind === 'define')
        this.#values[instruction.result.id] = this.#define(instruction.result, instruction.as);
      else scope.statements.push(this.#statement(instruction));
    }
    this.#open.pop();
    return scope.statements;
  }

  #statement(instruction: Exclude<Instruction, { kind: 'define' }>): Statement {
    switch (instruction.kind) {
      case 'assign': {
        const local = this.#values[instruction.local.id];
        this.#noteChange(local);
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
        for (const local of changes) this.#noteChange(local);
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

  #noteChange(local: Value): void {
    this.#changedAt[local.id] = this.#scopeOf.length;
  }

  #define(result: Register, as: Origin): Value {
    const { type, vector } = result;
    const values = this.#values;
    switch (as.kind) {
      case 'constant':
        return this.#constant(type, vector, as.value);
      case 'operation': {
        const operands = as.operands.map(this.#valueOf);
        if (as.operation !== 'copy' || !this.#locals.has(result)) return this.#operate(type, vector, as, operands);
        const local = this.#add(this.#innermost, type, vector, as, operands);
        local.isLocal = true;
        return local;
      }
      case 'lane':
        return this.#compute(type, vector, as, [values[as.source.id]]);
      case 'shuffle':
        return this.#compute(type, vector, as, [values[as.first.id], values[as.second.id]]);
      case 'load':
      case 'loadSplat':
        return this.#add(this.#innermost, type, vector, as, [values[as.place.address.id]]);
      case 'call':
      case 'invoke':
        return this.#add(this.#innermost, type, vector, as, as.operands.map(this.#valueOf));
      default:
        return this.#add(this.#innermost, type, vector, as, NONE);
    }
  }

  #constant(type: RegisterType, vector: boolean, value: number | bigint): Value {
    const alike = this.#constants.get(value) ?? [];
    this.#constants.set(value, alike);
    for (const earlier of alike) {
      // A map takes 0 and -0 for one key.
      const isSame = earlier.as.kind === 'constant' && Object.is(earlier.as.value, value);
      if (isSame && earlier.type === type && earlier.vector === vector) return earlier;
    }
    alike.push(this.#add(this.#open[0], type, vector, { kind: 'constant', value }, NONE));
    return alike[alike.length - 1];
  }

  #operate(type: RegisterType, vector: boolean, as: Arithmetic, operands: readonly Value[]): Value {
    if (as.operation === 'copy' && !operands[0].isLocal) return operands[0];
    const mayFold = (operands[0].kind === 'constant' || operands[1]?.kind === 'constant') && isInteger(type);
    const folded = mayFold ? fold(this.#maker(type, vector), as.operation, operands) : undefined;
    if (!folded) return this.#compute(type, vector, as, operands);
    return folded.isLocal ? this.#compute(type, vector, arithmetic('copy'), [folded]) : folded;
  }

  #maker(type: RegisterType, vector: boolean): Maker {
    const { kind, bits } = DTYPES[type];
    const wrap = kind === 'int' ? BigInt.asIntN : BigInt.asUintN;
    return {
      constant: (value) => this.#constant(type, vector, wrap(bits, value)),
      operate: (operation, ...operands) => this.#operate(type, vector, arithmetic(operation), operands),
    };
  }

  /** An equal value is among the users of each operand, so the one with the fewest is searched. */
  #compute(type: RegisterType, vector: boolean, as: Origin, operands: readonly Value[]): Value {
    let candidates = this.#users[operands[0].id];
    for (let i = 1; i < operands.length; i++) {
      if (this.#users[operands[i].id].length < candidates.length) candidates = this.#users[operands[i].id];
    }
    for (let i = candidates.length - 1; i >= 0; i--) {
      const earlier = candidates[i];
      const isAlike = isSameWork(as, earlier.as) && earlier.type === type && earlier.vector === vector;
      if (isAlike && this.#stillHolds(earlier, operands)) return earlier;
    }
    const value = this.#add(this.#hoisted(operands), type, vector, as, operands);
    for (let i = 0; i < operands.length; i++) this.#users[operands[i].id].push(value);
    return value;
  }

  /** Whether a value is in scope, and was computed from these operands as they are now. */
  #stillHolds(value: Value, operands: readonly Value[]): boolean {
    const scope = this.#scopeOf[value.id];
    if (this.#open[scope.depth] !== scope) return false;
    return operands.every((operand, i) => operand === value.operands[i] && this.#changedAt[operand.id] <= value.id);
  }

  get #innermost(): Scope {
    return this.#open[this.#open.length - 1];
  }

  /** The scope around the outermost loop in which these do not change. That loop is added to it only when it ends. */
  #hoisted(operands: readonly Value[]): Scope {
    const open = this.#open;
    let deepest = 0;
    for (let i = 0; i < operands.length; i++) deepest = Math.max(deepest, this.#scopeOf[operands[i].id].depth);
    for (let depth = deepest + 1; depth < open.length; depth++) {
      const { changes } = open[depth];
      if (changes && !operands.some((operand) => changes.has(operand))) return open[depth - 1];
    }
    return this.#innermost;
  }

  #add(scope: Scope, type: RegisterType, vector: boolean, as: Origin, operands: readonly Value[]): Value {
    const value = new Value(this.#scopeOf.length, type, vector, as, operands);
    for (let i = 0; i < operands.length; i++) {
      operands[i].uses++;
      operands[i].lastUser = value;
    }
    this.#scopeOf.push(scope);
    this.#changedAt.push(0);
    this.#users.push([]);
    scope.statements.push({ kind: 'define', value });
    return value;
  }
}

export const cleanUp = (body: Block): Statements => new CleanUp(body).block(body);
