/** Ensembles of decision trees. Several trees are walked at once and without branches, which no processor can predict. */
import type { DType } from '../ir/dtype.js';
import type { Scalar } from '../ir/scalar.js';
import { range } from '../ir/shape.js';
import { Tensor } from '../ir/tensor.js';
import { perAttributes } from '../ops/core/per-attributes.js';
import { type Branch, COMPARISONS, type Forest, type Leaf } from '../ops/ml/forest.js';
import { defineKernel, reads, writes } from './language/index.js';
import type { OpenView, Schedule } from './schedule.js';
import { divideUp, times } from './sizes/arithmetic.js';

/** Enough walks to hide the three loads in a row that each step takes, and few enough for the registers. */
const TREES_AT_ONCE = 6;
/** Rows that go through some trees while those are in cache. */
const ROWS_AT_ONCE = 32;
const COST_PER_TREE = 40;

/**
 * A node is 8 words. A branch has its split as a float64, its feature, and the next node for a NaN and for a value that
 * is less, greater or equal. A leaf has the range of its votes in place of a split, and leads to itself.
 */
const NODE = { words: 8, feature: 2, next: 3 };

const isLeaf = (node: Branch | Leaf): node is Leaf => Array.isArray(node);

export function hasForestKernel({ nodes, aggregate }: Forest): boolean {
  const comparisons = new Set(COMPARISONS.values());
  const compares = ({ test, feature, split }: Branch) =>
    comparisons.has(test) && feature >= 0 && feature < 2 ** 31 && !Number.isNaN(split);
  return (aggregate === 'SUM' || aggregate === 'AVERAGE') && nodes.every((node) => isLeaf(node) || compares(node));
}

/** Branches come before leaves. The last leaf is empty, and stands in for trees that the last few lack. */
const tablesOf = perAttributes((forest: Forest) => {
  const all = [...forest.nodes, []];
  const ordered = [...all.filter((node) => !isLeaf(node)), ...all.filter(isLeaf)];
  const places = new Map(ordered.map((node, position) => [node, position * NODE.words]));
  const placeOf = (position: number) => places.get(all[position] ?? all.at(-1)) as number;
  const words = new Int32Array(ordered.length * NODE.words);
  const splits = new Float64Array(words.buffer);
  const votes: Leaf = [];
  let features = 0;
  for (const [node, at] of places) {
    if (isLeaf(node)) {
      words.set([votes.length, votes.push(...node), 0, at, at, at, at], at);
      continue;
    }
    const { test, passesMissing, feature } = node;
    const passes = [passesMissing || test(Number.NaN, 0), test(-1, 0), test(1, 0), test(0, 0)];
    splits[at / 2] = node.split;
    words.set([feature, ...passes.map((does) => placeOf(does ? node.ifTrue : node.ifFalse))], at + NODE.feature);
    features = Math.max(features, feature + 1);
  }
  const trees = TREES_AT_ONCE * Math.ceil(forest.roots.length / TREES_AT_ONCE);
  const list = (type: DType, data: ArrayLike<number>) => new Tensor(type, Array.from(data), [data.length]);
  return {
    nodes: new Tensor('int32', words, [words.length]),
    roots: list(
      'int32',
      range(0, trees).map((tree) => placeOf(forest.roots[tree] ?? -1)),
    ),
    targets: list(
      'int32',
      votes.map(({ target }) => target),
    ),
    weights: list(
      'float64',
      votes.map(({ weight }) => weight),
    ),
    size: { trees, features, firstLeaf: places.get(ordered.find(isLeaf) as Leaf) as number },
  };
});

function forestKernel(type: DType) {
  const signature = {
    x: { data: reads(type), rows: 'index', columns: 'index' },
    tables: { nodes: reads('int32'), roots: reads('int32'), targets: reads('int32'), weights: reads('float64') },
    size: { trees: 'index', features: 'index', firstLeaf: 'index', targets: 'index' },
    divisor: 'float64',
    scores: writes('float64'),
  } as const;
  return defineKernel('forest', type, signature, (k, { x, tables, size, divisor, scores }) => {
    k.failIf(x.columns.less(size.features));
    const walk = (firstTree: Scalar, row: Scalar) => {
      const features = k.let(x.data.at(row.mul(x.columns)));
      const places = range(0, TREES_AT_ONCE).map((tree) => k.local(k.index(tables.roots.at(firstTree).load(tree))));
      // The sign of a difference is set for a branch.
      const anyBranch = places.map(({ value }) => value.sub(size.firstLeaf)).reduce((a, b) => a.or(b));
      k.while(anyBranch.less(0), () => {
        for (const place of places) {
          const node = k.let(tables.nodes.at(place.value));
          const value = features.load(k.index(node.load(NODE.feature))).cast('float64');
          const split = node.withAddress(node.address, 'float64').load();
          const isAtMost = k.index(value.lessOrEqual(split));
          const isAtLeast = k.index(split.lessOrEqual(value));
          place.set(k.index(node.at(isAtLeast.mul(2).add(isAtMost)).load(NODE.next)));
        }
      });
      const sums = k.let(scores.at(row.mul(size.targets)));
      for (const { value } of places) {
        const leaf = k.let(tables.nodes.at(value));
        k.for(leaf.load(0), leaf.load(1), (vote) => {
          const sum = k.let(sums.at(k.index(tables.targets.load(vote))));
          sum.store(0, sum.load().add(tables.weights.load(vote)));
        });
      }
    };
    k.for(k.begin, k.end, (item) => {
      const top = k.let(item.mul(ROWS_AT_ONCE).min(x.rows));
      const bottom = k.let(item.add(1).mul(ROWS_AT_ONCE).min(x.rows));
      const eachScore = (visit: (at: Scalar) => void) => k.for(top.mul(size.targets), bottom.mul(size.targets), visit);
      eachScore((at) => scores.store(at, 0));
      k.for(0, size.trees, (tree) => k.for(top, bottom, (row) => walk(tree, row)), TREES_AT_ONCE);
      eachScore((at) => scores.store(at, scores.load(at).div(divisor)));
    });
  });
}

export function runForest(s: Schedule & { constant(data: Tensor): OpenView }, x: OpenView, forest: Forest): OpenView {
  const [rows, columns] = x.dims;
  const { nodes, roots, targets, weights, size } = tablesOf(forest);
  const scores = s.allocate('float64', [rows, forest.targets]);
  const tables = {
    nodes: s.constant(nodes),
    roots: s.constant(roots),
    targets: s.constant(targets),
    weights: s.constant(weights),
  };
  const divisor = forest.aggregate === 'AVERAGE' ? forest.roots.length : 1;
  s.launch(
    forestKernel(x.dtype),
    { x: { data: s.dense(x), rows, columns }, tables, size: { ...size, targets: forest.targets }, divisor, scores },
    { count: divideUp(rows, ROWS_AT_ONCE), cost: times(rows, size.trees * COST_PER_TREE) },
  );
  return scores;
}
