/** The discrete Fourier transform of any length, in n log n steps. */

/** A row of complex numbers. */
export interface Complex {
  readonly real: Float64Array;
  readonly imaginary: Float64Array;
}

export const complexZeros = (length: number): Complex => ({
  real: new Float64Array(length),
  imaginary: new Float64Array(length),
});

/** exp(-2πi · turns(k)) for each k. */
function rotations(length: number, turns: (k: number) => number): Complex {
  const angles = Float64Array.from({ length }, (_, k) => -2 * Math.PI * turns(k));
  return { real: angles.map(Math.cos), imaginary: angles.map(Math.sin) };
}

/** Swapping the parts before and after a transform turns it into the inverse one, but for the scale. */
export const swapped = ({ real, imaginary }: Complex): Complex => ({ real: imaginary, imaginary: real });

function multiply(to: Complex, x: Complex, y: Complex, length: number): void {
  for (let i = 0; i < length; i++) {
    const real = x.real[i] * y.real[i] - x.imaginary[i] * y.imaginary[i];
    to.imaginary[i] = x.real[i] * y.imaginary[i] + x.imaginary[i] * y.real[i];
    to.real[i] = real;
  }
}

function radixTwo(n: number): (row: Complex) => void {
  const twiddles = rotations(n >> 1, (k) => k / n);
  const reversed = new Uint32Array(n);
  for (let i = 1; i < n; i++) reversed[i] = (reversed[i >> 1] >> 1) + (i & 1) * (n / 2);
  return ({ real, imaginary }) => {
    for (const part of [real, imaginary]) {
      const before = part.slice();
      for (let i = 0; i < n; i++) part[i] = before[reversed[i]];
    }
    for (let half = 1; half < n; half *= 2) {
      for (let start = 0, step = n / half / 2; start < n; start += 2 * half) {
        for (let even = start, odd = start + half, k = 0; even < start + half; even++, odd++, k += step) {
          const x = real[odd] * twiddles.real[k] - imaginary[odd] * twiddles.imaginary[k];
          const y = real[odd] * twiddles.imaginary[k] + imaginary[odd] * twiddles.real[k];
          real[odd] = real[even] - x;
          imaginary[odd] = imaginary[even] - y;
          real[even] += x;
          imaginary[even] += y;
        }
      }
    }
  };
}

/** Gives the function that transforms a row of `n` numbers in place. */
export function fourierTransform(n: number): (row: Complex) => void {
  if ((n & (n - 1)) === 0) return radixTwo(n);
  // Bluestein's method: any other length is a convolution with a chirp, padded to a power of two.
  const padded = 2 ** Math.ceil(Math.log2(2 * n));
  const transform = radixTwo(padded);
  const chirp = rotations(n, (k) => ((k * k) % (2 * n)) / (2 * n));
  const filter = complexZeros(padded);
  for (let k = 1 - n; k < n; k++) {
    filter.real[(k + padded) % padded] = chirp.real[Math.abs(k)] / padded;
    filter.imaginary[(k + padded) % padded] = -chirp.imaginary[Math.abs(k)] / padded;
  }
  transform(filter);
  return (row) => {
    const work = complexZeros(padded);
    multiply(work, row, chirp, n);
    transform(work);
    multiply(work, work, filter, padded);
    transform(swapped(work));
    multiply(row, work, chirp, n);
  };
}
