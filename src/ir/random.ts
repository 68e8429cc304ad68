import { fail } from './errors.js';

/** Those of MurmurHash3's last step. */
export const SCRAMBLE_MULTIPLIERS = [0x85ebca6b, 0xc2b2ae35] as const;

/** Scrambles 32 bits, so that neighbouring inputs give unrelated outputs. */
export function scramble(bits: number): number {
  const once = Math.imul(bits ^ (bits >>> 16), SCRAMBLE_MULTIPLIERS[0]);
  const twice = Math.imul(once ^ (once >>> 13), SCRAMBLE_MULTIPLIERS[1]);
  return (twice ^ (twice >>> 16)) >>> 0;
}

/** 2³² divided by the golden ratio: odd, so that stepping by it visits every state. */
const STEP = 0x9e3779b9;

/** One 32-bit key from several numbers, such as a seed, a step and a stream. */
export function mixKey(...parts: readonly number[]): number {
  const halves = new Uint32Array(Float64Array.from(parts).buffer);
  return halves.reduce((key, half) => scramble((key + STEP) ^ half), 0);
}

/** A seeded stream of random numbers. Not for secrets. */
export class Random {
  readonly #key: number;
  #drawn = 0;

  constructor(...seed: readonly number[]) {
    if (!seed.every(Number.isFinite)) fail('INVALID_ARGUMENT', `a seed must be a finite number, not ${seed[0]}.`);
    this.#key = mixKey(...seed);
  }

  /** From 0 up to, but without, 1. */
  uniform(): number {
    return scramble(scramble(++this.#drawn) ^ this.#key) / 2 ** 32;
  }

  normal(): number {
    return Math.sqrt(-2 * Math.log(1 - this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }

  below(bound: number): number {
    return Math.floor(this.uniform() * bound);
  }
}
