/** The gradient pass: it copies a graph into a builder, and appends the backward ops. */
import { GraphBuilder } from '../ir/builder.js';
import { fail } from '../ir/errors.js';
import { extract } from '../ir/extract.js';
import type { Graph, Value } from '../ir/graph.js';
import { type Rewrite, replay } from '../ir/rebuild.js';
import { gradientType } from './arithmetic.js';
import { BackwardSweep } from './backward.js';
import { copyTyped, expandPath } from './expand-path.js';
import { findPath } from './path.js';
import { type Recompute, recomputer } from './recompute.js';

export interface GradientRequest {
  /** Values of the source graph, as are those in `wrt`. */
  readonly of: readonly Value[];
  readonly wrt: readonly Value[];
  /** Gives the gradient of the copy of `of[position]`. It is called in order, once the forward ops are in place. */
  seed(copy: Value, position: number): Value;
  readonly recompute?: Recompute;
  /** Stands in for inputs and constants as they are copied. They have the names that they have in the source. */
  readonly source?: Rewrite['source'];
}

export interface Gradients {
  /** The builder's copy of a value of the source graph. */
  copyOf(value: Value): Value;
  /** One for each of `wrt`. They need not be distinct values, nor results of ops. */
  readonly gradients: readonly Value[];
}

function append(b: GraphBuilder, source: Graph, request: GradientRequest, missing: string[]): Gradients {
  const expanded = expandPath(source, request.of, request.wrt, b.lenient);
  b.reserveNames(expanded.graph.ops.map(({ name }) => name));
  const replayed = replay(expanded.graph, b, {
    source: request.source,
    op: (op, inputs) => copyTyped(b, op, inputs),
  });
  const copyOf = (value: Value) => replayed(expanded.copyOf(value));
  const of = request.of.map(copyOf);
  const wrt = request.wrt.map(copyOf);
  const forward = [...b.graph.ops];
  const path = findPath(b.graph, of, wrt);
  const sweep = new BackwardSweep(b, {
    path,
    missing,
    stored: recomputer(b, request.recompute ?? 'marked', path),
    differentiate: (graph, positions) => gradientGraph(graph, positions, missing),
    differentiateLater: (graph, positions) => reporting((later) => gradientGraph(graph, positions, later)),
  });
  const { phase } = b;
  b.phase = 'backward';
  of.forEach((value, position) => void sweep.accumulate(value, request.seed(value, position)));
  sweep.run(forward);
  const gradients = wrt.map((value) => sweep.gradientOf(value));
  b.phase = phase;
  return { copyOf, gradients };
}

/** As `GradContext.differentiate` describes it. */
function gradientGraph(graph: Graph, positions: Record<'of' | 'wrt', readonly number[]>, missing: string[]): Graph {
  const b = Object.assign(new GraphBuilder(), { lenient: true });
  const request: GradientRequest = {
    of: positions.of.map((position) => graph.outputs[position]),
    wrt: positions.wrt.map((position) => graph.inputs[position]),
    seed: (value) => b.graph.addInput(b.freshName('gradient'), gradientType(value)),
  };
  return extract(b.graph, { outputs: append(b, graph, request, missing).gradients }).graph;
}

/**
 * Copies `source` into `b`, where its values keep their names, and appends the ops that compute the gradients. The
 * builder may then hold ops that nothing uses: `extract` drops those.
 */
export function appendGradients(b: GraphBuilder, source: Graph, request: GradientRequest): Gradients {
  return reporting((missing) => append(b, source, request, missing));
}

/** Throws one error for all the nodes that `work` found to have no gradient. */
function reporting<T>(work: (missing: string[]) => T): T {
  const missing: string[] = [];
  const result = work(missing);
  if (missing.length === 0) return result;
  const lines = [...new Set(missing.toReversed())].map((line) => `\n  ${line}`).join('');
  return fail(
    'NO_GRADIENT',
    `the gradient has to pass through nodes that have none. Give their ops one, or differentiate with respect to values after them.${lines}`,
  );
}
