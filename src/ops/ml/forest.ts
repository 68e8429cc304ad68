/** The one form that all ensembles of decision trees are run in. */

import { attributeHelper, REQUIRED } from '../../ir/attributes.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { range, repeat } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { resolveIndex } from '../indexing/positions.js';
import { FEATURES } from './scores.js';

/** In the order of the numbers that TreeEnsemble has for them. */
export const COMPARISONS: ReadonlyMap<string, (x: number, split: number) => boolean> = new Map([
  ['BRANCH_LEQ', (x: number, split: number) => x <= split],
  ['BRANCH_LT', (x, split) => x < split],
  ['BRANCH_GTE', (x, split) => x >= split],
  ['BRANCH_GT', (x, split) => x > split],
  ['BRANCH_EQ', (x, split) => x === split],
  ['BRANCH_NEQ', (x, split) => x !== split],
]);
export const AGGREGATES = ['AVERAGE', 'SUM', 'MIN', 'MAX'] as const;

export interface Branch {
  readonly feature: number;
  readonly split: number;
  readonly test: (x: number, split: number) => boolean;
  /** Whether NaN passes the test. */
  readonly passesMissing: boolean;
  /** Positions in the forest's nodes. */
  readonly ifTrue: number;
  readonly ifFalse: number;
}

/** What a tree adds to each target. */
export type Leaf = { readonly target: number; readonly weight: number }[];

export interface Forest {
  readonly nodes: readonly (Branch | Leaf)[];
  readonly roots: readonly number[];
  readonly targets: number;
  readonly aggregate: (typeof AGGREGATES)[number];
}

/** Refuses a forest in which a walk could leave the nodes, or never end. */
export function checkedForest(forest: Forest): Forest {
  const { nodes, roots, targets } = forest;
  const childrenOf = (node: Branch | Leaf) => (Array.isArray(node) ? [] : [node.ifTrue, node.ifFalse]);
  const children = nodes.flatMap(childrenOf);
  if ([...roots, ...children].some((position) => !nodes[position]))
    fail('INVALID_ATTRIBUTE', 'a tree names a node that does not exist.');
  if (nodes.some((node) => Array.isArray(node) && node.some(({ target }) => !(target >= 0 && target < targets)))) {
    fail('INVALID_ATTRIBUTE', `a leaf names none of the ${targets} targets.`);
  }
  // Taking away the nodes that nothing leads to, again and again, leaves just the cycles.
  const parents = repeat(0, nodes.length);
  for (const child of children) parents[child]++;
  const free = range(0, nodes.length).filter((position) => parents[position] === 0);
  for (const position of free)
    for (const child of childrenOf(nodes[position])) if (--parents[child] === 0) free.push(child);
  return free.length === nodes.length ? forest : fail('INVALID_ATTRIBUTE', 'a tree has a cycle.');
}

/** Gives each row's aggregate for each target. It exists only in plans. */
export class ForestOp extends Op<typeof ForestOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'Forest',
    since: [1],
    inputs: ['x: T'],
    outputs: ['scores: float64'],
    types: { T: FEATURES },
    // Ops with equal attributes and inputs are merged, so the trees have to be among the attributes.
    attributes: { forest: attributeHelper<Forest>('type')(REQUIRED) },
    noGradient: true,
  });

  override setup({ x }: Inputs<ForestOp>): ValueType[] {
    return [tensorType('float64', [x.shape[0], this.attrs.forest.targets])];
  }

  override evaluate({ x }: Tensors<ForestOp>): Tensor[] {
    const { nodes, roots, targets, aggregate } = this.attrs.forest;
    const [rows, features] = x.dims;
    const values = numbersOf(x);
    const { dims } = this.outputs[0];
    const scores = new Float64Array(checkDims('float64', dims));
    const isScored = new Uint8Array(scores.length);
    const combine =
      aggregate === 'MIN' ? Math.min : aggregate === 'MAX' ? Math.max : (sum: number, term: number) => sum + term;
    for (let row = 0; row < rows; row++) {
      for (const root of roots) {
        let node = nodes[root];
        while (!Array.isArray(node)) {
          const value = values[row * features + resolveIndex(node.feature, features)];
          node =
            nodes[
              node.test(value, node.split) || (node.passesMissing && Number.isNaN(value)) ? node.ifTrue : node.ifFalse
            ];
        }
        for (const { target, weight } of node) {
          const at = row * targets + target;
          scores[at] = isScored[at] ? combine(scores[at], weight) : weight;
          isScored[at] = 1;
        }
      }
    }
    return [tensorOf('float64', aggregate === 'AVERAGE' ? scores.map((sum) => sum / roots.length) : scores, dims)];
  }
}
