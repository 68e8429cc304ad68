import { fail } from './errors.js';

/** Far above real models. Input past one of these is refused before anything is allocated for it. */
export const LIMITS = {
  /** Kernels index with 32-bit integers. */
  tensorElements: 2 ** 31 - 1,
  tensorBytes: 2 ** 32,
  /** The working memory of one plan, without the weights. */
  planBytes: 2 ** 34,
  /** The taps of one window of a convolution or a pool. */
  windowElements: 2 ** 26,
  /** A list of positions that is worked out one by one: a Range, or the table of a resized or padded axis. */
  tableLength: 2 ** 25,
  rank: 32,
  /** Subgraphs within subgraphs, and functions that call functions. */
  nesting: 64,
  /** Nodes in a graph, once its functions are inlined or its ops expanded. */
  nodes: 2_000_000,
} as const;

export function checkLimit(limit: keyof typeof LIMITS, amount: number, what: string): void {
  if (amount > LIMITS[limit]) fail('LIMIT_EXCEEDED', `${what} is ${amount}, past the limit of ${LIMITS[limit]}.`);
}
