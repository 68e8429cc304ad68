import { opName } from '../ir/definition.js';
import type { Graph, Op } from '../ir/graph.js';
import type { Backend } from './backend.js';

/** A node that runs on the reference backend, because the chosen one has no kernel for it. */
export interface Fallback {
  readonly node: string;
  readonly op: string;
  readonly reason: string;
}

export function fallbackOf(op: Op, { name }: Backend): Fallback {
  const types = new Set(
    [...op.inputs, ...op.outputs].flatMap((value) =>
      value ? [value.type.kind === 'tensor' ? value.dtype : value.type.kind] : [],
    ),
  );
  return {
    node: op.owner,
    op: opName(op.definition),
    reason: `${name} has no ${opName(op.definition)} kernel for ${[...types].join(', ')}`,
  };
}

/** An op on constants and sizes alone is part of the planning, and no fallback. */
export function opsWithoutKernel(graph: Graph, backend: Backend): Op[] {
  const planned = new Set(graph.constants);
  return graph.ops.filter((op) => {
    if (op.definition.random || op.inputs.some((input) => input && !planned.has(input)))
      return !backend.hasKernel(op, op.inputs);
    for (const output of op.outputs) planned.add(output);
    return false;
  });
}
