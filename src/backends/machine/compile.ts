/**
 * From a loop program to the machine code of a function `int (arguments, begin, end, thread)`, which gives 1 if it
 * failed.
 *
 *     clean-up ─► select ─► prepare ─► spill ─► assign ─► lay out ─► encode
 *     values      instructions on virtual registers       on real ones     bytes
 */
import type { Block } from '../../kernels/language/program.js';
import { Assembler, Label } from './assembler.js';
import { assign } from './assign.js';
import { cleanUp } from './clean-up.js';
import {
  COLD_END,
  COLD_START,
  form,
  INTEGER64,
  type Instruction,
  LABEL,
  LOOP_END,
  LOOP_START,
  perform,
  real,
} from './code.js';
import type { ConstantPool } from './constants.js';
import { FIXED, Frame, PARAMETERS } from './frame.js';
import { prepare } from './prepare.js';
import { type AddressOf, select } from './select.js';
import type { Processor } from './selector.js';
import { spill } from './spill.js';

export interface MachineFunction {
  readonly code: readonly Instruction[];
  readonly constants?: ConstantPool;
}

/** A function's constants are aligned if it starts at a multiple of this. */
export const FUNCTION_ALIGNMENT = 64;

/** Parts hot code from cold, and aligns the innermost loops. */
function layOut(code: readonly Instruction[], processor: Processor): Record<'hot' | 'cold', Instruction[]> {
  const hot: Instruction[] = [];
  const cold: Instruction[] = [];
  const align = perform(form({ encode: processor.align }));
  let section = hot;
  let loopStart = -1;
  for (const current of code) {
    if (current.form === COLD_START) section = cold;
    else if (current.form === COLD_END) section = hot;
    else if (current.form === LOOP_START) loopStart = hot.length;
    else if (current.form !== LOOP_END) section.push(current);
    else if (loopStart >= 0) {
      hot.splice(loopStart, 0, align);
      loopStart = -1;
    }
  }
  return { hot, cold };
}

export function compile(body: Block, processor: Processor, addressOf: AddressOf): MachineFunction {
  const { convention, transfers } = processor;
  const exit = new Label();
  const failure = new Label();
  const selector = select(cleanUp(body), processor, addressOf, failure);
  const virtual = prepare(selector.code);
  const frame = new Frame(selector.frameBytes);
  spill(virtual, convention, frame);
  const { hot, cold } = layOut(assign(virtual, convention, transfers, frame), processor);

  const { saves, restores } = frame.preserve(convention, transfers);
  const keepParameters = PARAMETERS.map((_, position) =>
    perform(transfers(INTEGER64).store, FIXED.parameter(position), real(INTEGER64, convention.arguments[position])),
  );
  const place = (label: Label) => perform(LABEL, label);
  const code = processor
    .enter(frame.bytes)
    .concat(
      saves,
      keepParameters,
      hot,
      [processor.setResult(0), place(exit)],
      restores,
      processor.leave(frame.bytes),
      [place(failure), processor.setResult(1), perform(processor.jump, exit)],
      cold,
    );
  return { code, constants: selector.constants };
}

/** As assembly language lists them. */
export function operandsOf({ form, result, inputs }: Instruction): Instruction['inputs'] {
  // A tied input is the result by now.
  return result && !form.isTied ? [result, ...inputs] : inputs;
}

/** The code refers to nothing by its own address, so it may be copied anywhere. */
export function encode({ code, constants }: MachineFunction): Uint8Array {
  const out = new Assembler();
  for (const current of code) current.form.encode(out, operandsOf(current));
  constants?.write(out);
  return out.finish();
}
