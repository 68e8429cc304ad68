/**
 * The second stage: instruction selection. This file has what all processors share, which is control flow, calls,
 * and the matching of patterns. A `Processor` has the rest.
 *
 * Every value gets its instructions where it is defined. A later instruction may do that work again as a part of its
 * own, as an address does a sum. If all of them do, the first ones are dead, and the next stage removes them.
 */
import { DTYPES } from '../../ir/dtype.js';
import type { LibraryFunction, MemoryType, Operation, Place, RegisterType } from '../../kernels/language/program.js';
import type { Target } from '../../kernels/language/target.js';
import { SLOT_BYTES } from '../cpu/arguments.js';
import { type Assembler, Label } from './assembler.js';
import {
  Address,
  COLD_END,
  COLD_START,
  FLOAT32,
  FLOAT64,
  type Form,
  INTEGER32,
  INTEGER64,
  type Instruction,
  LABEL,
  LOOP_END,
  LOOP_START,
  MOVE,
  type Operand,
  type Shape,
  Virtual,
} from './code.js';
import { ConstantPool } from './constants.js';
import { type Convention, FIXED, PARAMETERS, type Transfers } from './frame.js';
import { isReal, type Location, type Statements, type Value, type ValueKind } from './values.js';

/** The number by which a processor's instructions name a state of the flags. Its lowest bit negates it. */
export type Condition = number;

export interface Processor {
  readonly target: Target;
  readonly convention: Convention;
  /** Where a vector of bools is kept. */
  readonly maskShape: Shape;
  readonly jump: Form;
  /** Its inputs are the counts of integer and of float arguments, which wait in the frame. */
  readonly call: Form;
  readonly prefetch: Form;
  jumpIf(condition: Condition): Form;
  transfers(shape: Shape): Transfers;
  /** Whether an access of so many bytes can add a shifted index and an offset to its base. */
  canIndex(bytes: number, shift: number, offset: number): boolean;

  /** Sets the flags, so that the condition holds if this scalar bool does. */
  test(s: Selector, condition: Value): Condition;
  operate(s: Selector, value: Value, operation: Operation): Virtual;
  /** A float32 from the float64 at an address. */
  loadNarrowed(s: Selector, shape: Shape, address: Address): Virtual;
  load(s: Selector, shape: Shape, memory: MemoryType, address: Address): Virtual;
  loadSplat(s: Selector, address: Address): Virtual;
  store(s: Selector, memory: MemoryType, address: Address, source: Virtual): void;
  /** Stores the first `count` lanes, where that is at least one and not all. */
  storeSome(s: Selector, place: Location, source: Value, count: Virtual): void;
  /** Jumps if a signed integer is below a small number. */
  jumpIfBelow(s: Selector, integer: Virtual, limit: number, to: Label): void;
  lane(s: Selector, vector: Value, lane: number): Virtual;
  shuffle(s: Selector, value: Value, lanes: readonly number[]): Virtual;

  enter(frameBytes: number): Instruction[];
  leave(frameBytes: number): Instruction[];
  setResult(result: number): Instruction;
  /** Pads the code before the head of a loop. */
  align(out: Assembler): void;
}

/** Offsets that are folded into an address stay below this, so that their sums fit 32 bits. */
const MOST_OFFSET = 2 ** 24;

const locationOf = (load: Value, { memory, offset }: Place): Location => ({
  memory,
  address: load.operands[0],
  offset,
});

const SCALAR_SHAPES: Readonly<Record<RegisterType, Shape>> = {
  ...{ bool: INTEGER32, int32: INTEGER32, uint32: INTEGER32, int64: INTEGER64, uint64: INTEGER64 },
  ...{ float32: FLOAT32, float64: FLOAT64 },
};

export class Selector {
  readonly code: Instruction[] = [];
  readonly constants = new ConstantPool();
  /** Where a kernel goes to fail. */
  readonly failure = new Label();
  readonly vectorShape: Shape;
  readonly #parameters = PARAMETERS.map((_, position) => {
    const parameter = new Virtual(INTEGER64);
    parameter.home = FIXED.parameter(position);
    return parameter;
  });
  readonly #arguments: Virtual;
  /** By the id of the value. */
  readonly #virtuals: Virtual[] = [];
  /** Statements are counted as they come. These are the counts at which something last happened. */
  #now = 0;
  readonly #changedAt: number[] = [];
  #storedAt = 0;
  #loopStartedAt = 0;

  constructor(
    readonly processor: Processor,
    private readonly addressOf: (name: LibraryFunction) => number,
  ) {
    this.vectorShape = { bank: 'vector', bytes: 4 * processor.target.lanes };
    this.#arguments = this.make(MOVE, INTEGER64, this.#parameters[0]);
  }

  /** Adds an instruction that has no result. */
  emit(form: Form, ...inputs: Operand[]): void {
    this.code.push({ form, result: undefined, inputs });
  }

  /** Adds an instruction, and gives its result. */
  make(form: Form, shape: Shape, ...inputs: Operand[]): Virtual {
    const result = new Virtual(shape);
    this.code.push({ form, result, inputs });
    return result;
  }

  shapeOf(value: Value): Shape {
    if (value.vector) return value.type === 'bool' ? this.processor.maskShape : this.vectorShape;
    return SCALAR_SHAPES[value.type];
  }

  /** The register that has a value now. */
  use(value: Value): Virtual {
    // A copy of a local is needed only once the local has moved on.
    const source = this.match(value, 'copy') ? value.operands[0] : value;
    this.#virtuals[source.id] ??= this.#constant(source);
    return this.#virtuals[source.id];
  }

  /** A vector constant with these 32-bit integers, repeated. */
  integers(...lanes: number[]): Virtual {
    return this.constants.get(this.vectorShape, Int32Array.from(lanes));
  }

  /** Whether a value is of this kind, and would be the same if it were computed here. What was hoisted stays so. */
  match(value: Value, kind: ValueKind): boolean {
    if (value.kind !== kind || value.isLocal) return false;
    const definedAt = this.#changedAt[value.id];
    for (let i = 0; i < value.operands.length; i++) if (this.#changedAt[value.operands[i].id] > definedAt) return false;
    return definedAt > this.#loopStartedAt;
  }

  /** The address of a load that its user can do by itself, because it widens nothing and memory is unchanged. */
  foldedLoad(value: Value): Address | undefined {
    const { as } = value;
    if ((as.kind !== 'load' && as.kind !== 'loadSplat') || as.place.memory !== value.type) return undefined;
    if (this.#changedAt[value.id] < this.#storedAt || !this.match(value, as.kind)) return undefined;
    return this.address(locationOf(value, as.place), as.kind === 'load' && value.vector);
  }

  /** Whether a `select` takes the lesser or the greater of its choices, and the second at a tie or NaN. */
  boundOf({ operands: [condition, yes, no] }: Value): 'min' | 'max' | undefined {
    if (!this.match(condition, 'less')) return undefined;
    const [low, high] = condition.operands;
    if (low === yes && high === no) return 'min';
    return low === no && high === yes ? 'max' : undefined;
  }

  /** Takes as much of the arithmetic behind a location into its address as the processor can do there. */
  address({ memory, address, offset }: Location, isVector: boolean): Address {
    if (!this.match(address, 'add')) return new Address(this.use(address), offset);
    const base = address.operands[0];
    const term = address.operands[1];
    const more = term.immediate;
    if (more !== undefined && Math.abs(offset + more) < MOST_OFFSET) {
      return this.address({ memory, address: base, offset: offset + more }, isVector);
    }
    const { processor } = this;
    const bytes = (DTYPES[memory].bits / 8) * (isVector ? processor.target.lanes : 1);
    const shift = this.match(term, 'shiftLeft') ? term.operands[1].immediate : undefined;
    if (shift !== undefined && processor.canIndex(bytes, shift, offset)) {
      return new Address(this.use(base), offset, this.use(term.operands[0]), shift);
    }
    if (processor.canIndex(bytes, 0, offset)) return new Address(this.use(base), offset, this.use(term));
    return new Address(this.use(address), offset);
  }

  /** Sets the flags, and gives the condition under which a scalar bool holds. */
  test(condition: Value): Condition {
    return this.match(condition, 'not') ? this.test(condition.operands[0]) ^ 1 : this.processor.test(this, condition);
  }

  /** For a processor with no masked store of this type. */
  storeLanes(place: Location, source: Value, count: Virtual): void {
    const { processor } = this;
    const done = new Label();
    for (let lane = 0; lane < processor.target.lanes - 1; lane++) {
      if (lane > 0) processor.jumpIfBelow(this, count, lane + 1, done);
      const offset = place.offset + (lane * DTYPES[place.memory].bits) / 8;
      processor.store(
        this,
        place.memory,
        this.address({ ...place, offset }, false),
        processor.lane(this, source, lane),
      );
    }
    this.emit(LABEL, done);
  }

  statements(statements: Statements): void {
    for (const statement of statements) {
      this.#now++;
      switch (statement.kind) {
        case 'define':
          this.#define(statement.value);
          break;
        case 'assign':
          this.code.push({ form: MOVE, result: this.use(statement.local), inputs: [this.use(statement.source)] });
          this.#changedAt[statement.local.id] = this.#now;
          break;
        case 'store':
          this.#store(statement.place, statement.source, statement.count);
          break;
        case 'prefetch':
          // AArch64 scales its index as for 8 bytes, whatever the element.
          this.emit(this.processor.prefetch, this.address({ ...statement.place, memory: 'int64' }, false));
          break;
        case 'if':
          this.#choose(statement.condition, statement.yes, statement.no);
          break;
        case 'repeat':
          this.#repeat(statement.body, statement.condition);
          break;
        case 'fail':
          this.emit(this.processor.jump, this.failure);
      }
    }
  }

  #define(value: Value): void {
    this.#changedAt[value.id] = this.#now;
    const { as } = value;
    if (as.kind === 'constant' || (value.uses === 0 && !value.isLocal && as.kind !== 'invoke')) return;
    let virtual = this.#compute(value);
    // What needs no instruction gives its operand's register, which a local can share with nothing.
    if (value.isLocal || virtual.isLocal) virtual = this.make(MOVE, virtual, virtual);
    virtual.isLocal = value.isLocal;
    this.#virtuals[value.id] = virtual;
  }

  #compute(value: Value): Virtual {
    const { processor } = this;
    const { as, operands, type } = value;
    const shape = this.shapeOf(value);
    switch (as.kind) {
      case 'constant':
        return this.#constant(value);
      case 'argument': {
        const slot = new Address(this.#arguments, as.slot * SLOT_BYTES);
        if (type === 'float32') return processor.loadNarrowed(this, shape, slot);
        return this.make(processor.transfers(shape).load, shape, slot);
      }
      case 'range':
        return this.make(MOVE, shape, this.#parameters[PARAMETERS.indexOf(as.which)]);
      case 'operation':
        if (as.operation === 'copy') return this.use(operands[0]);
        if (as.operation === 'pack' && operands.every(({ kind }) => kind === 'constant')) return this.#constant(value);
        return processor.operate(this, value, as.operation);
      case 'call':
        return this.#call(
          shape,
          this.constants.get(INTEGER64, BigInt64Array.of(BigInt(this.addressOf(as.name)))),
          operands,
        );
      case 'invoke':
        this.#storedAt = this.#now;
        return this.#call(shape, this.use(operands[0]), operands.slice(1));
      case 'lane':
        return processor.lane(this, operands[0], as.lane);
      case 'shuffle':
        return processor.shuffle(this, value, as.lanes);
      case 'load':
        return processor.load(this, shape, as.place.memory, this.address(locationOf(value, as.place), value.vector));
      case 'loadSplat':
        return processor.loadSplat(this, this.address(locationOf(value, as.place), false));
    }
  }

  /** Of a constant, or of a pack of them. */
  #constant(value: Value): Virtual {
    const shape = this.shapeOf(value);
    const lanes = (value.kind === 'pack' ? value.operands : [value]).map(({ as }) =>
      as.kind === 'constant' ? as.value : 0,
    );
    return this.constants.ofLanes(shape, value.type, lanes);
  }

  #call(shape: Shape, callee: Virtual, operands: readonly Value[]): Virtual {
    const { processor } = this;
    const put = (slot: Address, source: Virtual) => this.emit(processor.transfers(source).store, slot, source);
    put(FIXED.callee, callee);
    for (const [position, operand] of operands.entries()) put(FIXED.argument(position), this.use(operand));
    const floats = operands.filter(isReal).length;
    return this.make(processor.call, shape, operands.length - floats, floats);
  }

  #store(place: Location, source: Value, count: Value | undefined): void {
    const { processor } = this;
    const whole = () => processor.store(this, place.memory, this.address(place, source.vector), this.use(source));
    if (count) {
      const [tail, done] = [new Label(), new Label()];
      processor.jumpIfBelow(this, this.use(count), processor.target.lanes, tail);
      whole();
      this.emit(COLD_START);
      this.emit(LABEL, tail);
      processor.jumpIfBelow(this, this.use(count), 1, done);
      processor.storeSome(this, place, source, this.use(count));
      this.emit(processor.jump, done);
      this.emit(COLD_END);
      this.emit(LABEL, done);
    } else whole();
    this.#storedAt = this.#now;
  }

  /** Jumps if a scalar bool is `when`. */
  #branch(condition: Value, when: boolean, to: Label): void {
    const { operands } = condition;
    if (this.match(condition, 'not')) this.#branch(operands[0], !when, to);
    else if (this.match(condition, when ? 'or' : 'and')) for (const part of operands) this.#branch(part, when, to);
    else this.emit(this.processor.jumpIf(this.test(condition) ^ (when ? 0 : 1)), to);
  }

  #choose(condition: Value, yes: Statements, no: Statements): void {
    if (yes[0]?.kind === 'fail') {
      this.#branch(condition, true, this.failure);
      this.statements(no);
      return;
    }
    const [otherwise, done] = [new Label(), new Label()];
    this.#branch(condition, false, otherwise);
    this.statements(yes);
    if (no.length > 0) this.emit(this.processor.jump, done);
    this.emit(LABEL, otherwise);
    this.statements(no);
    this.emit(LABEL, done);
  }

  #repeat(body: Statements, condition: Value): void {
    const head = new Label();
    const outer = this.#loopStartedAt;
    this.#loopStartedAt = this.#now;
    this.emit(LOOP_START);
    this.emit(LABEL, head);
    this.statements(body);
    this.#branch(condition, true, head);
    this.emit(LOOP_END);
    this.#loopStartedAt = outer;
  }
}
