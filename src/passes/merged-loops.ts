import type { GraphBuilder } from '../ir/builder.js';
import { extract } from '../ir/extract.js';
import { Graph, type Op, type Value } from '../ir/graph.js';
import { rebuild } from '../ir/rebuild.js';
import type { Tensor } from '../ir/tensor.js';
import { RepeatOp } from '../ops/control/repeat.js';
import { constantKey, identityOf } from '../ops/keys.js';
import { mergeCommonSubexpressions } from './common-subexpressions.js';

const inputKey = (value: Value | undefined) =>
  value?.constant ? constantKey(value.constant) : value && identityOf(value);

/** Both bodies on the same inputs, if they carry the same values on. It gives the rows of the first, and then the second's. */
function jointBody(first: RepeatOp, second: RepeatOp): Graph | undefined {
  const graph = new Graph();
  const inputs = first.body.inputs.map(({ name, type }) => graph.addInput(name, type));
  graph.outputs = [first, second].flatMap(({ body }, side) => {
    const copies = new Map(body.inputs.map((input, position) => [input, inputs[position]]));
    const copyOf = (value: Value) => copies.get(value) as Value;
    for (const value of body.constants)
      copies.set(value, graph.addConstant(`${side}/${value.name}`, value.constant as Tensor));
    for (const op of body.ops) {
      const ports = op.outputs.map(({ name, type }) => ({ name: `${side}/${name}`, type }));
      const made = graph.addOp(
        Object.assign(op.clone(), { phase: 'forward' }),
        op.inputs.map((input) => input && copyOf(input)),
        ports,
      );
      for (const [position, output] of op.outputs.entries()) copies.set(output, made[position].knowing(output));
    }
    return body.outputs.map(copyOf);
  });
  const { outputs } = mergeCommonSubexpressions(graph);
  const start = first.body.outputs.length;
  const agree = outputs
    .slice(0, first.carriedCount)
    .every((value, at) => inputKey(value) === inputKey(outputs[start + at]));
  return agree ? extract(graph, { outputs: outputs.toSpliced(start, first.carriedCount) }).graph : undefined;
}

/** A Scan's gradient goes forward once more, to keep each trip's values. This lets the forward loop keep them instead. */
export function mergeLoops(graph: Graph, b: GraphBuilder): Graph {
  const firsts = new Map<string, RepeatOp>();
  const joint = new Map<Op, RepeatOp>();
  const firstOf = new Map<Op, RepeatOp>();
  for (const op of graph.ops) {
    if (!(op instanceof RepeatOp) || op.phase === 'recompute') continue;
    const key = `${op.carriedCount} ${op.limit} ${op.isCounted} ${op.inputs.map(inputKey).join(' ')}`;
    const first = firsts.get(key);
    const body = first && !joint.has(first) && jointBody(first, op);
    if (!first) firsts.set(key, op);
    if (!first || !body) continue;
    const reversed = [...first.reversed, ...op.reversed];
    joint.set(first, Object.assign(first.withAttributes({ body }), { reversed, outputCount: body.outputs.length }));
    firstOf.set(op, first);
  }
  if (joint.size === 0) return graph;

  const results = new Map<Op, readonly Value[]>();
  const op = (op: Op, inputs: Op['inputs']) => {
    const merged = joint.get(op);
    if (merged) return results.set(op, b.copy(merged, inputs)).get(op);
    const first = firstOf.get(op);
    return first && results.get(first)?.toSpliced(first.carriedCount, first.reversed.length);
  };
  return rebuild(graph, { op }, b);
}
