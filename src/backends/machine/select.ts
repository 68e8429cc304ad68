import type { LibraryFunction } from '../../kernels/language/program.js';
import { SLOT_BYTES } from '../cpu/arguments.js';
import { Label } from './assembler.js';
import {
  Address,
  COLD_END,
  COLD_START,
  FLOAT32,
  INTEGER64,
  LABEL,
  LOOP_END,
  LOOP_START,
  MOVE,
  type Shape,
  Virtual,
} from './code.js';
import { FIXED, PARAMETERS } from './frame.js';
import { locationOf, type Processor, Selector } from './selector.js';
import { isReal, type Location, type Statements, type Value } from './values.js';

export type AddressOf = (name: LibraryFunction) => number;

class Walk {
  readonly #parameters = PARAMETERS.map((_, position) => {
    const parameter = new Virtual(INTEGER64);
    parameter.home = FIXED.parameter(position);
    return parameter;
  });
  readonly #arguments: Virtual;

  constructor(
    private readonly s: Selector,
    private readonly addressOf: AddressOf,
    private readonly failure: Label,
  ) {
    this.#arguments = s.make(MOVE, INTEGER64, this.#parameters[0]);
  }

  statements(statements: Statements): void {
    const { s } = this;
    for (const statement of statements) {
      switch (statement.kind) {
        case 'define':
          this.#define(statement.value);
          break;
        case 'assign':
          s.code.push({ form: MOVE, result: s.use(statement.local), inputs: [s.use(statement.source)] });
          s.noteChange(statement.local);
          break;
        case 'store':
          this.#store(statement.place, statement.source, statement.count);
          break;
        case 'prefetch':
          // AArch64 scales its index as for 8 bytes, whatever the element.
          s.emit(s.processor.prefetch, s.address({ ...statement.place, memory: 'int64' }, false));
          break;
        case 'if':
          this.#choose(statement.condition, statement.yes, statement.no);
          break;
        case 'repeat':
          this.#repeat(statement.body, statement.condition);
          break;
        case 'fail':
          s.emit(s.processor.jump, this.failure);
      }
    }
  }

  #define(value: Value): void {
    const { s } = this;
    if (value.kind === 'constant' || (value.uses === 0 && !value.isLocal && value.kind !== 'invoke')) {
      s.noteChange(value);
      return;
    }
    let virtual = this.#compute(value);
    // What needs no instruction gives its operand's register, which a local can share with nothing.
    if (value.isLocal || virtual.isLocal) virtual = s.make(MOVE, virtual, virtual);
    virtual.isLocal = value.isLocal;
    s.noteChange(value, virtual);
  }

  #compute(value: Value): Virtual {
    const { s } = this;
    const { processor } = s;
    const { as, operands, type } = value;
    const shape = s.shapeOf(value);
    switch (as.kind) {
      case 'constant':
        return s.constant(value);
      case 'argument': {
        const slot = new Address(this.#arguments, as.slot * SLOT_BYTES);
        if (type === 'float32') return processor.loadNarrowed(s, shape, slot);
        return s.make(processor.transfers(shape).load, shape, slot);
      }
      case 'range':
        return s.make(MOVE, shape, this.#parameters[PARAMETERS.indexOf(as.which)]);
      case 'operation':
        if (as.operation === 'copy') return s.use(operands[0]);
        if (as.operation === 'pack' && operands.every(({ kind }) => kind === 'constant')) return s.constant(value);
        return processor.operate(s, value, as.operation);
      case 'call':
        return this.#call(
          shape,
          s.constants.get(INTEGER64, BigInt64Array.of(BigInt(this.addressOf(as.name)))),
          operands,
        );
      case 'invoke':
        s.noteStore();
        if (as.inSlots) return this.#callWithSlots(shape, s.use(operands[0]), operands.slice(1));
        return this.#call(shape, s.use(operands[0]), operands.slice(1));
      case 'lane':
        return processor.lane(s, operands[0], as.lane);
      case 'shuffle':
        return processor.shuffle(s, value, as.lanes);
      case 'load': {
        // An integer that only goes into a vector waits among the floats, where there is room for all its fellows.
        const isLane = value.uses === 1 && value.lastUser?.kind === 'pack' && as.place.memory === type;
        const address = s.address(locationOf(value, as.place), value.vector);
        return processor.load(s, isLane ? FLOAT32 : shape, as.place.memory, address);
      }
      case 'loadSplat':
        return processor.loadSplat(s, s.address(locationOf(value, as.place), false));
    }
  }

  #call(shape: Shape, callee: Virtual, operands: readonly Value[]): Virtual {
    const { s } = this;
    const { processor } = s;
    const put = (slot: Address, source: Virtual) => s.emit(processor.transfers(source).store, slot, source);
    put(FIXED.callee, callee);
    for (const [position, operand] of operands.entries()) put(FIXED.argument(position), s.use(operand));
    const floats = operands.filter(isReal).length;
    return s.make(processor.call, shape, operands.length - floats, floats);
  }

  #callWithSlots(shape: Shape, callee: Virtual, operands: readonly Value[]): Virtual {
    const { s } = this;
    const { processor } = s;
    const { store } = processor.transfers(INTEGER64);
    const slot = (position: number) => FIXED.bytes + position * SLOT_BYTES;
    for (const [position, operand] of operands.entries())
      s.emit(store, new Address(undefined, slot(position)), s.use(operand));
    s.frameBytes = Math.max(s.frameBytes, slot(operands.length));
    s.emit(store, FIXED.callee, callee);
    s.emit(store, FIXED.argument(0), s.make(processor.inFrame, INTEGER64, slot(0)));
    return s.make(processor.call, shape, 1, 0);
  }

  #store(place: Location, source: Value, count: Value | undefined): void {
    const { s } = this;
    const { processor } = s;
    const whole = () => processor.store(s, place.memory, s.address(place, source.vector), s.use(source));
    if (count) {
      const tail = new Label();
      const done = new Label();
      processor.jumpIfBelow(s, s.use(count), processor.target.lanes, tail);
      whole();
      s.emit(COLD_START);
      s.emit(LABEL, tail);
      processor.jumpIfBelow(s, s.use(count), 1, done);
      processor.storeSome(s, place, source, s.use(count));
      s.emit(processor.jump, done);
      s.emit(COLD_END);
      s.emit(LABEL, done);
    } else whole();
    s.noteStore();
  }

  /** Jumps if a scalar bool is `when`. */
  #branch(condition: Value, when: boolean, to: Label): void {
    const { s } = this;
    const { operands } = condition;
    if (s.match(condition, 'not')) this.#branch(operands[0], !when, to);
    else if (s.match(condition, when ? 'or' : 'and')) for (const part of operands) this.#branch(part, when, to);
    else s.emit(s.processor.jumpIf(s.test(condition) ^ (when ? 0 : 1)), to);
  }

  #choose(condition: Value, yes: Statements, no: Statements): void {
    const { s } = this;
    if (yes[0]?.kind === 'fail') {
      this.#branch(condition, true, this.failure);
      this.statements(no);
      return;
    }
    const otherwise = new Label();
    const done = new Label();
    this.#branch(condition, false, otherwise);
    this.statements(yes);
    if (no.length > 0) s.emit(s.processor.jump, done);
    s.emit(LABEL, otherwise);
    this.statements(no);
    s.emit(LABEL, done);
  }

  #repeat(body: Statements, condition: Value): void {
    const { s } = this;
    const head = new Label();
    s.emit(LOOP_START);
    s.emit(LABEL, head);
    s.inLoop(() => {
      this.statements(body);
      this.#branch(condition, true, head);
    });
    s.emit(LOOP_END);
  }
}

/** `addressOf` finds the C library's functions. A kernel that fails jumps to `failure`. */
export function select(statements: Statements, processor: Processor, addressOf: AddressOf, failure: Label): Selector {
  const selector = new Selector(processor);
  new Walk(selector, addressOf, failure).statements(statements);
  return selector;
}
