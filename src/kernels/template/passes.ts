/** The code for one row of a loop, on any device. A row is one position of the axes that are kept. */
import { inputReplacer, type Scalar } from '../../ir/scalar.js';
import type { StatementBuilder } from '../language/statements.js';
import { combine, neutral } from '../loops/kernel.js';
import type { Loop, Reduction, Write } from './loop.js';
import type { Readable } from './readable.js';

/** How a thread goes over a row. `At` is its way to say where it is. */
export interface Walk<At> {
  /** How many rows a value holds. */
  readonly lanes: number;
  /** Visits the thread's elements of its row. */
  visit(body: (at: At) => void): void;
  /** Gives the result of all the row's threads, from each one's own. */
  join(own: Scalar, reduction: Reduction): Scalar;
  /** Runs in one of the row's threads. */
  finish(body: (row: At) => void): void;
  read(operand: Readable, at: At, shift?: Scalar): Scalar;
  write(write: Write, at: At, value: Scalar): void;
}

/** Each pass computes its values from the operands anew, which costs less than keeping a row. */
export function writePasses<At>(
  k: Pick<StatementBuilder<unknown, unknown>, 'let' | 'local' | 'failIf'>,
  loop: Loop,
  walk: Walk<At>,
): void {
  const totals = new Map<Scalar, Scalar>();
  const valuesAt = (at: At) => {
    const compute: (formula: Scalar) => Scalar = inputReplacer((_, symbol) => {
      const operand = loop.reads.get(symbol);
      return operand ? walk.read(operand, at, operand.shift && compute(operand.shift)) : (totals.get(symbol) as Scalar);
    });
    return compute;
  };
  const lastPass = Math.max(0, ...Array.from(loop.reductions.values(), ({ pass }) => pass + 1));
  for (let pass = 0; pass <= lastPass; pass++) {
    const reductions = [...loop.reductions].filter(([, reduction]) => reduction.pass === pass);
    const writes = loop.writes.filter(({ value, isReduced }) => !isReduced && loop.passesBefore(value) === pass);
    if (reductions.length + writes.length === 0) continue;
    const running = reductions.map(([{ type }, { combination }]) => k.local(neutral(combination, type), walk.lanes));
    walk.visit((at) => {
      const compute = valuesAt(at);
      for (const [i, [, { combination, terms }]] of reductions.entries())
        running[i].set(combine(combination, running[i].value, compute(terms)));
      if (loop.failure) k.failIf(compute(loop.failure));
      // All loads come before the first store, which may be to the same place.
      const values = writes.map(({ value }) => compute(value));
      for (const [i, write] of writes.entries()) walk.write(write, at, values[i]);
    });
    for (const [i, [symbol, reduction]] of reductions.entries())
      totals.set(symbol, walk.join(k.let(running[i].value), reduction));
  }
  walk.finish((row) => {
    const compute = valuesAt(row);
    for (const write of loop.writes) if (write.isReduced) walk.write(write, row, compute(write.value));
  });
}
