/**
 * Shares the gradient of a Scan's trip out between three stages. The forward pass keeps what would be costly to compute
 * again. The backward pass goes from trip to trip. After it, one long product gives the gradient of each weight.
 */

import { extract } from '../../ir/extract.js';
import type { Graph, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { GradOp } from '../core/grad-op.js';
import { MatMulGradOp } from '../linear/mat-mul.js';
import type { BodyGradient } from './body-gradient.js';
import { isUsed, ownInputCount } from './subgraph.js';

export interface ScanStages {
  /** From the body's inputs to the values that are kept for each trip. */
  readonly forward: Graph;
  /**
   * Takes the inputs of the trip's gradient and then the kept values. Gives the gradients of the carried values, of the scan
   * inputs and of the captures in `summed`, and then the right operand of each product.
   */
  readonly backward: Graph;
  /** The captures whose gradients are summed from trip to trip, and the others, as positions among the body's inputs. */
  readonly summed: readonly number[];
  readonly products: readonly { readonly capture: number /** Among the kept values. */; readonly left: number }[];
}

const COSTLY = ['MatMul', 'Gemm', 'Conv'] as const;
const SIZED_BY_DATA = ['NonZero', 'Unique', 'Compress', 'NonMaxSuppression'] as const;

function descendantsOf(graph: Graph, sources: readonly Value[]): Set<Value | undefined> {
  const found = new Set<Value | undefined>(sources);
  for (const op of graph.ops) {
    const readsData = !isOp(op, 'Shape', 'Size');
    if (readsData && op.inputs.some((input) => found.has(input))) for (const output of op.outputs) found.add(output);
  }
  return found;
}

/** Only values that have one shape on all trips can be stacked. */
function keepsShapes({ ops }: Graph, changing: ReadonlySet<Value | undefined>): boolean {
  return ops.every((op) => {
    const isShapedByTrip = op.inputs.some((input, at) => changing.has(input) && op.needsValue(at, op.inputs.length));
    return op.subgraphs.length === 0 && !isOp(op, ...SIZED_BY_DATA) && !isShapedByTrip;
  });
}

export function scanStages(body: Graph, gradient: BodyGradient, stateCount: number): ScanStages {
  const { graph, captured } = gradient;
  const changing = descendantsOf(graph, graph.inputs.slice(0, ownInputCount(body)));
  const fromSeeds = descendantsOf(graph, graph.inputs.slice(body.inputs.length));
  const mayStack = keepsShapes(graph, changing);
  const isKeepable = (value: Value) => mayStack && changing.has(value) && !fromSeeds.has(value);

  const flowing = graph.outputs.slice(0, graph.outputs.length - captured.length);
  const ofCaptures = captured.map((capture, at) => {
    const sum = graph.outputs[flowing.length + at];
    const [dy, left, right] = (sum.producer?.inputs ?? []) as Value[];
    const isOfWeight =
      sum.producer instanceof MatMulGradOp && sum === sum.producer.outputs[1] && right === graph.inputs[capture];
    const isProduct = isOfWeight && right.maybeShape?.length === 2 && left.maybeShape?.length === 2 && isKeepable(left);
    return { capture, sum, factors: isProduct ? { left, dy } : undefined };
  });
  const summed = ofCaptures.filter(({ factors }) => !factors);
  const products = ofCaptures.flatMap(({ capture, factors }) => (factors ? { capture, ...factors } : []));
  const outputs = [...flowing, ...summed.map(({ sum }) => sum), ...products.map(({ dy }) => dy)];

  // With the trip's input already in it, the way back need not read that too.
  const withTermAdded = (product: Value): Value => {
    const sum = product.uses.find(({ op }) => isOp(op, 'Add'))?.op.outputs[0];
    const isOnlyAdded = product.uses.every(
      ({ op }) => op === sum?.producer || op instanceof GradOp || isOp(op, 'Shape'),
    );
    return sum && isOnlyAdded && isKeepable(sum) ? sum : product;
  };
  const costly = graph.ops.flatMap((op) =>
    isOp(op, ...COSTLY) ? op.outputs.filter(isKeepable).map(withTermAdded) : [],
  );
  const cut = extract(graph, { inputs: [...graph.inputs, ...costly], outputs });
  const isRead = (value: Value) => isUsed(cut.copies.get(value) as Value);
  const read = [...graph.inputs.slice(0, stateCount), ...costly].filter(isRead);
  const kept = [...new Set([...read, ...products.map(({ left }) => left)])];
  return {
    forward: extract(graph, { inputs: graph.inputs.slice(0, body.inputs.length), outputs: kept }).graph,
    // A value that is listed twice is read from its later place.
    backward: extract(graph, { inputs: [...graph.inputs, ...kept], outputs }).graph,
    summed: summed.map(({ capture }) => capture),
    products: products.map(({ capture, left }) => ({ capture, left: kept.indexOf(left) })),
  };
}
