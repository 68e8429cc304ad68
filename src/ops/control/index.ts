import type { Value } from '../../ir/graph.js';
import { IfOp } from './if.js';
import { LoopOp } from './loop.js';
import {
  branch,
  type LoopBody,
  type LoopOptions,
  loop,
  type ScanBody,
  type ScanOptions,
  scan,
  type Trips,
} from './methods.js';
import { ScanOp } from './scan.js';

export const CONTROL_OPS = [IfOp, LoopOp, ScanOp] as const;
export const CONTROL_METHODS = { if: branch, loop, scan };

declare module '../../ir/builder.js' {
  interface OpMethods {
    /** Runs one of two branches. Each is built with the builder that it is handed, and may use any outer value. */
    if<T extends Value | readonly Value[]>(
      cond: Value,
      whenTrue: (b: GraphBuilder) => T,
      whenFalse: (b: GraphBuilder) => T,
      options?: { readonly name?: string },
    ): T;
    /** Repeats a body, for a number of trips or for as long as it asks for more. */
    loop(options: LoopOptions, body: LoopBody): Trips;
    /** Runs a body on each slice of some inputs. */
    scan(options: ScanOptions, body: ScanBody): Trips;
  }
}
