/** What scalars and vectors share on x86-64: one operand of most instructions may be in memory. */
import { Address, type Shape, type Virtual } from '../code.js';
import type { Selector } from '../selector.js';
import type { Value } from '../values.js';
import type { X86Form } from './encode.js';

export const hasAvx512 = (s: Selector): boolean => s.vectorShape.bytes === 64;

/** The immediates of `vround`. 8 says that an inexact result is no exception. */
export const ROUNDINGS = { round: 8, floor: 9, ceil: 10 };

function foldedOperand(s: Selector, form: X86Form, value: Value): Address | undefined {
  if (value.uses > 1) return undefined;
  if (value.kind !== 'loadSplat') return s.foldedLoad(value);
  const one = form.broadcasts && hasAvx512(s) ? s.foldedLoad(value) : undefined;
  return one && new Address(one.base, one.offset, one.index, one.shift, undefined, true);
}

/** For the operand of a form that may be in memory. */
export function source(s: Selector, form: X86Form, value: Value): Virtual | Address {
  return foldedOperand(s, form, value) ?? s.use(value);
}

/** Of two operands that may change places, whether the first had better come last: it is in memory, or may well be. */
export function belongsLast(s: Selector, form: X86Form, a: Value, b: Value): boolean {
  return (a.kind === 'constant' || !!foldedOperand(s, form, a)) && !foldedOperand(s, form, b);
}

/** A form that adds a product to its first operand. */
export function addProduct(s: Selector, form: X86Form, sum: Value, a: Value, b: Value): Virtual {
  if (belongsLast(s, form, a, b)) return s.make(form, s.shapeOf(sum), s.use(sum), s.use(b), source(s, form, a));
  return s.make(form, s.shapeOf(sum), s.use(sum), s.use(a), source(s, form, b));
}

export function binary(s: Selector, form: X86Form, shape: Shape, a: Value, b: Value): Virtual {
  if (form.commutes && belongsLast(s, form, a, b)) return s.make(form, shape, s.use(b), source(s, form, a));
  return s.make(form, shape, s.use(a), source(s, form, b));
}
