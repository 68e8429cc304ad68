/**
 * What a processor selects its instructions with: virtual registers, constants, and the matching of patterns.
 *
 * Every value gets its instructions where it is defined. A later instruction may do that work again as a part of its
 * own, as an address does a sum. If all of them do, the first ones are dead, and the next stage removes them.
 */
import { DTYPES } from '../../ir/dtype.js';
import type { MemoryType, Operation, Place, RegisterType } from '../../kernels/language/program.js';
import type { Target } from '../../kernels/language/target.js';
import { type Assembler, Label } from './assembler.js';
import {
  Address,
  FLOAT32,
  FLOAT64,
  INTEGER32,
  INTEGER64,
  type Instruction,
  type InstructionForm,
  LABEL,
  type MachineOperand,
  type Shape,
  Virtual,
} from './code.js';
import { ConstantPool } from './constants.js';
import { type Convention, FIXED, type Transfers } from './frame.js';
import type { Location, Value, ValueKind } from './values.js';

/** The number by which a processor's instructions name a state of the flags. Its lowest bit negates it. */
export type Condition = number;

export interface Processor {
  readonly target: Target;
  readonly convention: Convention;
  /** Where a vector of bools is kept. */
  readonly maskShape: Shape;
  readonly jump: InstructionForm;
  /** Its inputs are the counts of integer and of float arguments, which wait in the frame. */
  readonly call: InstructionForm;
  /** Gives the address at an offset from the stack pointer. */
  readonly inFrame: InstructionForm;
  readonly prefetch: InstructionForm;
  jumpIf(condition: Condition): InstructionForm;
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

export const locationOf = (load: Value, { memory, offset }: Place): Location => ({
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
  readonly vectorShape: Shape;
  /** How much of the frame is taken so far. */
  frameBytes = FIXED.bytes;
  /** By the id of the value. */
  readonly #virtuals: Virtual[] = [];
  /** Events are counted as they come. These are the counts at which something last happened. */
  #now = 0;
  readonly #changedAt: number[] = [];
  #storedAt = 0;
  #loopStartedAt = 0;

  constructor(readonly processor: Processor) {
    this.vectorShape = { bank: 'vector', bytes: 4 * processor.target.lanes };
  }

  /** Adds an instruction that has no result. */
  emit(form: InstructionForm, ...inputs: MachineOperand[]): void {
    this.code.push({ form, result: undefined, inputs });
  }

  /** Adds an instruction, and gives its result. */
  make(form: InstructionForm, shape: Shape, ...inputs: MachineOperand[]): Virtual {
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
    this.#virtuals[source.id] ??= this.constant(source);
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

  /** Of a constant, or of a pack of them. */
  constant(value: Value): Virtual {
    const shape = this.shapeOf(value);
    const lanes = (value.kind === 'pack' ? value.operands : [value]).map(({ as }) =>
      as.kind === 'constant' ? as.value : 0,
    );
    return this.constants.ofLanes(shape, value.type, lanes);
  }

  /** Notes that a value is defined here, or that a local is assigned. A constant has no register until it is used. */
  noteChange({ id }: Value, virtual?: Virtual): void {
    this.#changedAt[id] = ++this.#now;
    if (virtual) this.#virtuals[id] = virtual;
  }

  noteStore(): void {
    this.#storedAt = ++this.#now;
  }

  inLoop(selectBody: () => void): void {
    const outer = this.#loopStartedAt;
    this.#loopStartedAt = ++this.#now;
    selectBody();
    this.#loopStartedAt = outer;
  }
}
