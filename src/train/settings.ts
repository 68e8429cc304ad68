/** Checks of what users pass as options. */
import { fail, quote } from '../ir/errors.js';

const RANGES = {
  'a whole number from 1 up': (x: number) => Number.isSafeInteger(x) && x >= 1,
  'a whole number from 0 up': (x: number) => Number.isSafeInteger(x) && x >= 0,
  'a whole number': Number.isSafeInteger,
  'a finite number': Number.isFinite,
  'a number from 0 up': (x: number) => Number.isFinite(x) && x >= 0,
  'a number above 0': (x: number) => x > 0,
  'from 0 to 1': (x: number) => x >= 0 && x <= 1,
  'at least 0 and below 1': (x: number) => x >= 0 && x < 1,
};

export function checkNumber(name: string, value: unknown, range: keyof typeof RANGES): number {
  if (typeof value === 'number' && RANGES[range](value)) return value;
  return fail('INVALID_ARGUMENT', `${name} must be ${range}, not ${typeof value === 'string' ? quote(value) : value}.`);
}

export const checkCount = (name: string, value: unknown): number =>
  checkNumber(name, value, 'a whole number from 1 up');
