/** The second stage of planning: it cuts a specialized graph where the backend has to wait for data. */
import { ancestorsOf, extract } from '../ir/extract.js';
import type { Op, Value } from '../ir/graph.js';
import type { State, Variable } from './backend.js';
import type { Job } from './job.js';
import { sizeTensorOf } from './sizes/sizes.js';
import type { Specializer } from './specializer.js';

/** A result of the job, and the variable that it goes to, if any. */
export interface Result {
  readonly value: Value;
  readonly variable: Variable | State | undefined;
}

/** The three parts run in order. Each reads constants, size tensors, inputs and the results of earlier parts. */
export interface Partition {
  /** What the backend's segment computes for the later parts and for the caller. */
  readonly computed: readonly Value[];
  /** What that segment writes to variables. */
  readonly stored: readonly Result[];
  readonly hostOps: readonly Op[];
  /** What could not be planned yet. It takes `handedOn`, and gives the job's results. */
  readonly rest: Job | undefined;
  /** The inputs of the rest that are no variables, or else the job's results. */
  readonly handedOn: readonly Value[];
}

const readBy = (ops: readonly Op[]): Value[] => ops.flatMap((op) => op.inputs.filter((input) => input !== undefined));
const comesFrom = (ops: ReadonlySet<Op>, { producer }: Value): boolean => !!producer && ops.has(producer);

function restOf(b: Specializer, inputs: readonly Value[], results: readonly Result[], variables: Variables): Job {
  const { graph } = extract(b.graph, { inputs, outputs: results.map(({ value }) => value) });
  // The symbols tell the next plan which of its sizes are one.
  for (const [position, input] of graph.inputs.entries()) input.entries = inputs[position].entries;
  const byValue = inputs.map((value) => b.awaited.has(value) || !!sizeTensorOf(value));
  return {
    graph,
    byValue,
    reads: inputs.map((value, position) => (byValue[position] ? undefined : variables.get(value))),
    writes: results.map(({ variable }) => variable),
  };
}

export type Variables = ReadonlyMap<Value, Variable | State>;

/** `variables` has the inputs that are variables. */
export function partition(b: Specializer, results: readonly Result[], variables: Variables): Partition {
  const live = new Set(Array.from(ancestorsOf(results.map(({ value }) => value)), (value) => value.producer));
  const hostOps = [...b.onHost].filter((op) => live.has(op));
  const postponed = [...b.postponed].filter((op) => live.has(op));
  const isLastPart = hostOps.length + postponed.length === 0;
  const read = new Set(variables.values());

  // A later part may still read a variable's old contents, so only the last part may overwrite those.
  const isStoredNow = ({ value, variable }: Result) => {
    if (!variable) return false;
    return isLastPart || !(comesFrom(b.onHost, value) || comesFrom(b.postponed, value) || read.has(variable));
  };
  const stored = results.filter(isStoredNow);
  const open = results.filter((result) => !isStoredNow(result));
  const openValues = open.map(({ value }) => value);
  const crossing = [...new Set([...readBy(postponed), ...openValues])].filter(
    (value) => !value.constant && !comesFrom(b.postponed, value),
  );
  const isFromKernels = (value: Value) => !!value.producer && !comesFrom(b.onHost, value) && !sizeTensorOf(value);
  // The old contents of a variable have to come out before the segment stores the new ones.
  const overwritten = new Set(stored.map(({ variable }) => variable));
  const isOverwritten = (value: Value) => variables.has(value) && overwritten.has(variables.get(value));
  const computed = [...new Set([...readBy(hostOps), ...crossing])].filter(
    (value) => isFromKernels(value) || isOverwritten(value),
  );

  const hasRest = postponed.length > 0 || open.some(({ variable }) => variable);
  const rest = hasRest ? restOf(b, crossing, open, variables) : undefined;
  const handedOn = rest ? crossing.filter((_, position) => !rest.reads[position]) : openValues;
  return { computed, stored, hostOps, rest, handedOn };
}
