/**
 * The way out of JavaScript: the optional package koffi calls functions of the system, and those that are
 * generated here.
 */

export type Callable = ((...args: unknown[]) => number) & {
  async(...args: [...unknown[], (error: Error | null, result: number) => void]): void;
};

export interface Library {
  /** From its declaration in C. */
  func(declaration: string): Callable;
  symbol(name: string): unknown;
}

/** The part of koffi that is used. It is optional, so its own types may not be installed. */
export interface Koffi {
  /** `null` stands for all that the process has loaded. */
  load(path: string | null): Library;
  address(memory: unknown): bigint;
  proto(result: string, parameters: string[]): unknown;
  decode(address: bigint, type: unknown): unknown;
}

export async function loadKoffi(): Promise<Koffi> {
  // A name that is no literal keeps the type checker from demanding an optional package. Bundlers must leave it too.
  const optional = 'koffi';
  return (await import(/* webpackIgnore: true */ /* @vite-ignore */ optional)).default;
}

export const symbolIn = (koffi: Koffi, library: Library, name: string): number =>
  Number(koffi.address(library.symbol(name)));

/** The function `int (void *)` at an address. */
export const functionAt = (koffi: Koffi, address: number): Callable =>
  koffi.decode(BigInt(address), koffi.proto('int', ['void *'])) as Callable;
