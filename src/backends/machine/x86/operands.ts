/** What scalars and vectors share on x86-64: one operand of most instructions may be in memory. */
import { Address, type Shape, type Virtual } from '../code.js';
import type { Selector } from '../select.js';
import type { Value } from '../values.js';
import type { X86Form } from './encode.js';

export const hasAvx512 = (s: Selector): boolean => s.vectorShape.bytes === 64;

/** The immediates of `vround`. 8 says that an inexact result is no exception. */
export const ROUNDINGS = { round: 8, floor: 9, ceil: 10 };

function foldedOperand(s: Selector, form: X86Form, value: Value): Address | undefined {
  const one = form.broadcasts && hasAvx512(s) ? s.foldedLoad(value, 'loadSplat') : undefined;
  return one ? new Address(one.base, one.offset, one.index, one.shift, undefined, true) : s.foldedLoad(value, 'load');
}

/** For the operand of a form that may be in memory. */
export function source(s: Selector, form: X86Form, value: Value): Virtual | Address {
  return foldedOperand(s, form, value) ?? s.use(value);
}

/** Two operands that may change places, with the one last that is in memory or may well be. */
export function ordered(s: Selector, form: X86Form, a: Value, b: Value): [Virtual, Virtual | Address] {
  const second = foldedOperand(s, form, b);
  if (second) return [s.use(a), second];
  const first = a.kind === 'constant' ? s.use(a) : foldedOperand(s, form, a);
  return first ? [s.use(b), first] : [s.use(a), s.use(b)];
}

export function binary(s: Selector, form: X86Form, shape: Shape, a: Value, b: Value): Virtual {
  if (form.commutes) return s.make(form, shape, ...ordered(s, form, a, b));
  return s.make(form, shape, s.use(a), source(s, form, b));
}
