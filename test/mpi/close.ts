import { expect } from 'vitest';

/** Sums in another order differ by a few roundings of float32, and momentum carries them over some steps. */
const TOLERANCE = 2e-5;

/** The same structure, with each number up to rounding. */
export function expectClose(got, wanted, path = ''): void {
  if (typeof wanted === 'number')
    expect(Math.abs(got - wanted), `${path}: ${got} for ${wanted}`).toBeLessThanOrEqual(
      TOLERANCE * Math.max(1, Math.abs(wanted)),
    );
  else if (typeof wanted !== 'object' || wanted === null) expect(got, path).toBe(wanted);
  else {
    expect(Object.keys(got), `${path}: ${JSON.stringify(got).slice(0, 300)}`).toEqual(Object.keys(wanted));
    for (const key of Object.keys(wanted)) expectClose(got[key], wanted[key], `${path}/${key}`);
  }
}
