/** Arithmetic and comparisons on sizes. With an unknown among the operands, they go on its tape. */
import { byteLength, DTYPES, type DType } from '../../ir/dtype.js';
import { numberIn, type Product, type Size, sampleOf, type Tape } from './tape.js';

type Binary<Result> = (a: number, b: number) => Result;

const tapeOf = (sizes: readonly Size[]): Tape | undefined => sizes.find((size) => typeof size !== 'number')?.tape;

/** `name` must stand for `compute`: equal names and operands give one unknown. */
export function derived<U extends Size = number>(
  name: string,
  compute: Binary<number>,
  a: Size<U>,
  b: Size<U> = 0,
): Size<U> {
  if (typeof a === 'number' && typeof b === 'number') return compute(a, b);
  const play = (numbers: Float64Array) => compute(numberIn(numbers, a), numberIn(numbers, b));
  return (tapeOf([a, b]) as Tape).computed(`${name} ${a} ${b}`, compute(sampleOf(a), sampleOf(b)), play) as U;
}

/** Lets a recipe work sizes out in plain numbers. `compute` runs again for each run's, and must give the same names each time. */
export function workedOut<Given extends string, Found extends string, U extends Size = number>(
  given: Readonly<Record<Given, Size<U>>>,
  compute: (given: Record<Given, number>) => Record<Found, number>,
): Record<Found, Size<U>> {
  const entries = Object.entries<Size>(given);
  const computeWith = (read: (size: Size) => number) => {
    const numbers: Record<string, number> = {};
    for (const [name, size] of entries) numbers[name] = read(size);
    return compute(numbers);
  };
  const samples = computeWith(sampleOf);
  const tape = tapeOf(Object.values(given));
  if (!tape) return samples;
  const play = (numbers: Float64Array) => Object.values<number>(computeWith((size) => numberIn(numbers, size)));
  const found = tape.computedTogether(Object.values(samples), play);
  return Object.fromEntries(Object.keys(samples).map((name, position) => [name, found[position]])) as Record<Found, U>;
}

const asProduct = (size: Size): Product =>
  typeof size === 'number' ? { coefficient: size, factors: [] } : (size.product ?? { coefficient: 1, factors: [size] });

function fromProduct(product: Product): Size {
  const { coefficient, factors } = product;
  if (coefficient === 0 || factors.length === 0) return coefficient;
  if (coefficient === 1 && factors.length === 1) return factors[0];
  const play = (numbers: Float64Array) => {
    let result = coefficient;
    for (const { index } of factors) result *= numbers[index];
    return result;
  };
  const sample = factors.reduce((result, factor) => result * factor.sample, coefficient);
  return factors[0].tape.computed(`${coefficient}*${factors}`, sample, play, product);
}

export function times<U extends Size = number>(a: Size<U>, b: Size<U>): Size<U> {
  if (typeof a === 'number' && typeof b === 'number') return a * b;
  const left = asProduct(a);
  const right = asProduct(b);
  const factors = [...left.factors, ...right.factors].sort((x, y) => x.index - y.index);
  return fromProduct({ coefficient: left.coefficient * right.coefficient, factors }) as Size<U>;
}

export const productOf = <U extends Size = number>(sizes: readonly Size<U>[]): Size<U> =>
  sizes.reduce<Size<U>>(times, 1);

export function plus<U extends Size = number>(a: Size<U>, b: Size<U>): Size<U> {
  if (a === 0 || b === 0) return a === 0 ? b : a;
  return derived('+', (x, y) => x + y, a, b);
}

export const minus = <U extends Size = number>(a: Size<U>, b: Size<U>): Size<U> => plus(a, times(b, -1));
export const minOf = <U extends Size = number>(a: Size<U>, b: Size<U>): Size<U> => derived('min', Math.min, a, b);
export const maxOf = <U extends Size = number>(a: Size<U>, b: Size<U>): Size<U> => derived('max', Math.max, a, b);
export const magnitudeOf = <U extends Size = number>(a: Size<U>): Size<U> => derived('abs', Math.abs, a);

export function divideUp<U extends Size = number>(count: Size<U>, by: Size<U>): Size<U> {
  return by === 1 ? count : derived('/', (x, y) => Math.ceil(x / y), count, by);
}

export const roundUp = <U extends Size = number>(count: Size<U>, multiple: Size<U>): Size<U> =>
  times(divideUp(count, multiple), multiple);

export function bytesIn<U extends Size = number>(type: DType, count: Size<U>): Size<U> {
  return DTYPES[type].bits >= 8 ? times(count, byteLength(type, 1)) : divideUp(times(count, DTYPES[type].bits), 8);
}

/** Gives the sample's answer, and keeps the tape to the runs that have the same. */
function guarded(name: string, test: Binary<boolean>, a: Size, b: Size): boolean {
  const answer = test(sampleOf(a), sampleOf(b));
  if (typeof a === 'number' && typeof b === 'number') return answer;
  const holds = (numbers: Float64Array) => test(numberIn(numbers, a), numberIn(numbers, b)) === answer;
  tapeOf([a, b])?.guard(`${a} ${name} ${b}`, holds);
  return answer;
}

const equal: Binary<boolean> = (a, b) => a === b;
const less: Binary<boolean> = (a, b) => a < b;

export const isEqual = (a: Size, b: Size): boolean => a === b || guarded('=', equal, a, b);
export const isLess = (a: Size, b: Size): boolean => a !== b && guarded('<', less, a, b);

/** The sample's number. The tape then serves only the runs that have it too. */
export function pinned(size: Size): number {
  isEqual(size, sampleOf(size));
  return sampleOf(size);
}
