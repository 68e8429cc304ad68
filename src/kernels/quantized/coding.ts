/**
 * How narrow weights lie in 32-bit words. A word holds neighbours along the depth of one column, so a vector of words
 * serves as many columns as it has lanes, and no sum is ever taken across lanes.
 */
import type { Scalar } from '../../ir/scalar.js';
import type { KernelBuilder, Target } from '../language/index.js';
import { shiftRight } from '../math/bits.js';

export const WORD_BITS = 32;

export interface Coding {
  /** Of one code, which is an unsigned number unless the target's `dotBytes` wants it signed. */
  readonly bits: number;
  /** How many codes one instruction multiplies in a lane: four bytes, two halves, or one float. */
  readonly group: 1 | 2 | 4;
}

export const codesInWord = ({ bits }: Coding): number => WORD_BITS / bits;

/** The widest exact dot product that a target has for codes of so many bits and signed bytes. */
export function integerCoding({ byteDot }: Target, bits: number): Coding {
  const takesBytes = byteDot !== undefined && (bits < 8 || byteDot !== 'uint7');
  return { bits, group: takesBytes ? 4 : 2 };
}

export const hasSignedCodes = ({ byteDot }: Target, { bits, group }: Coding): boolean =>
  byteDot === 'int8' && bits === 8 && group === 4;

/** The lowest bit of a word's `code`th code. A shift and a mask then leave `group` neighbours, ready for a dot product. */
export const bitOf = ({ bits, group }: Coding, code: number): number =>
  (code % group) * (WORD_BITS / group) + Math.floor(code / group) * bits;

/** `value` in each of a lane's `group` places. */
export const inEachPlace = ({ group }: Coding, value: number): number =>
  value * { 1: 1, 2: 0x10001, 4: 0x1010101 }[group];

export const codeAt = (word: Scalar, bit: number, bits: number): Scalar =>
  (bit === 0 ? word : shiftRight(word, bit)).and(2 ** bits - 1);

export const groupsInWord = (coding: Coding): number => codesInWord(coding) / coding.group;

/** The `index`th group of a word's codes. */
export function groupOf(word: Scalar, coding: Coding, index: number): Scalar {
  if (groupsInWord(coding) === 1) return word;
  return (index === 0 ? word : shiftRight(word, index * coding.bits)).and(inEachPlace(coding, 2 ** coding.bits - 1));
}

/** The type in which activations meet such codes. Their values are those of int8. */
export const activationType = ({ group }: Coding): 'int8' | 'int16' => (group === 4 ? 'int8' : 'int16');

export function addProducts(k: KernelBuilder, { group }: Coding, codes: Scalar, inputs: Scalar, sums: Scalar): Scalar {
  return group === 4 ? k.dotBytes(codes, inputs, sums) : k.dotPairs(codes, inputs, sums);
}
