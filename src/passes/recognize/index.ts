/** Finds what exporters took apart, on the way to a gradient or a plan. A model keeps its own nodes. */
import { GraphBuilder } from '../../ir/builder.js';
import { type Extraction, extract } from '../../ir/extract.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { replay } from '../../ir/rebuild.js';
import { ATTENTION_RULE } from './attention.js';
import { BLOCK_WEIGHTS_RULE } from './block-weights.js';
import { CROSS_ENTROPY_RULE } from './cross-entropy.js';
import { GELU_RULES } from './gelu.js';
import type { Match, Rule } from './pattern.js';

/** The first that fits a node takes it. */
const RULES: readonly Rule[] = [ATTENTION_RULE, BLOCK_WEIGHTS_RULE, CROSS_ENTROPY_RULE, ...GELU_RULES];

const NOTHING_YET: Match = { captures: {}, ops: [] };

/** By the node that gives the result. It goes from the last node back, so that a pattern is found before its parts. */
function findAll(graph: Graph, needed: ReadonlySet<Value>): Map<Op, Match & { rule: Rule }> {
  const found = new Map<Op, Match & { rule: Rule }>();
  const taken = new Set<Op>();
  for (const root of graph.ops.toReversed()) {
    const canGo = ({ ops }: Match) => {
      const staysInside = (value: Value) => !needed.has(value) && value.uses.every(({ op }) => ops.includes(op));
      return ops.every((op) => op === root || op.outputs.every(staysInside));
    };
    for (const rule of RULES) {
      if (taken.has(root) || root.outputs.length !== 1) break;
      const matches = rule.pattern(root.outputs[0], NOTHING_YET);
      const match = matches.find((candidate) => canGo(candidate) && (rule.accepts?.(candidate.captures, root) ?? true));
      if (!match) continue;
      found.set(root, { ...match, rule });
      for (const op of match.ops) taken.add(op);
    }
  }
  return found;
}

/** Gives nothing if no rule fits. The values in `keep` have copies, as the inputs and the outputs do. */
export function recognize(source: Graph, keep: readonly Value[] = []): Extraction | undefined {
  const found = findAll(source, new Set([...source.outputs, ...keep]));
  if (found.size === 0) return undefined;
  // Shapes are hints here. The plan says what is wrong with the real ones.
  const b = Object.assign(new GraphBuilder(), { lenient: true });
  const copyOf = replay(source, b, {
    op(op, inputs, _, earlier) {
      const match = found.get(op);
      if (!match) return b.graph.addOp(op.clone(), inputs, op.outputs).map((copy, at) => copy.knowing(op.outputs[at]));
      const captures = Object.entries(match.captures).map(([name, value]) => [name, earlier(value)]);
      const result = match.rule.replace(b, Object.fromEntries(captures), op);
      if (op.outputs[0].maybeShape) result.type = op.outputs[0].type;
      return [result];
    },
  });
  b.graph.captureCount = source.captureCount;
  const { graph, copies } = extract(b.graph, { outputs: source.outputs.map(copyOf), keep: keep.map(copyOf) });
  return { graph, copies: new Map(keep.map((value) => [value, copies.get(copyOf(value)) as Value])) };
}
