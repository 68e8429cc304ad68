/** The three ways in which `ai.onnx.ml` writes an ensemble of trees down. */

import { attribute, REQUIRED, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { type Attributes, define } from '../../ir/definition.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import { listOf } from '../../ir/tensor-tools.js';
import { perAttributes } from '../core/per-attributes.js';
import { castTo } from '../core/shape-tools.js';
import { AGGREGATES, type Branch, COMPARISONS, checkedForest, type Forest, ForestOp, type Leaf } from './forest.js';
import {
  asRows,
  bestLabel,
  bothClasses,
  FEATURES,
  labelsOf,
  ML,
  POST_TRANSFORM,
  TRANSFORMS,
  transformed,
} from './scores.js';

function checkParallel(what: string, ...lists: readonly { length: number }[]): void {
  if (lists.some(({ length }) => length !== lists[0].length))
    fail('INVALID_ATTRIBUTE', `the lists that describe its ${what} differ in length.`);
}

const choice = <T>(choices: readonly T[], position: number, name: string): T =>
  choices[position] ?? fail('INVALID_ATTRIBUTE', `the attribute ${quote(name)} cannot hold ${position}.`);

const scoresOf = (b: GraphBuilder, x: Value, forest: Forest): Value =>
  b.append(new ForestOp({ forest }), [asRows(b, x)])[0];

const LIST = attribute.ints(REQUIRED);
const BRANCHES = {
  nodes_featureids: LIST,
  nodes_truenodeids: LIST,
  nodes_falsenodeids: LIST,
  nodes_missing_value_tracks_true: attribute.ints(),
};
const ENSEMBLE = {
  ...ML,
  inputs: ['x: T'],
  types: { T: FEATURES, TL: ['int64', 'string'] },
  noGradient: true,
} as const;

/** The mode after the comparisons: a test for membership in a set. */
const MEMBER = COMPARISONS.size;

const forestOfEnsemble = perAttributes((attrs: TreeEnsembleOp['attrs']): Forest => {
  const { nodesFeatureids, nodesTruenodeids, nodesFalsenodeids, nodesTrueleafs, nodesFalseleafs, leafTargetids } =
    attrs;
  const modes = listOf(attrs.nodesModes);
  const splits = listOf(attrs.nodesSplits);
  const weights = listOf(attrs.leafWeights);
  checkParallel(
    'nodes',
    modes,
    splits,
    nodesFeatureids,
    nodesTruenodeids,
    nodesFalsenodeids,
    nodesTrueleafs,
    nodesFalseleafs,
  );
  checkParallel('leaves', weights, leafTargetids);
  const members = (attrs.membershipValues ? listOf(attrs.membershipValues) : []).values();
  const nextSet = () => {
    const set = new Set<number>();
    // NaN ends each set. Leaving the loop keeps an array's iterator where it is.
    for (const member of members) {
      if (Number.isNaN(member)) break;
      set.add(member);
    }
    return (x: number) => set.has(x);
  };
  const tests = [...COMPARISONS.values()];
  const child = (id: number, isLeaf: number) =>
    id < 0 || id >= (isLeaf ? weights : modes).length ? -1 : isLeaf ? modes.length + id : id;
  const branches = modes.map((mode, i) => ({
    feature: nodesFeatureids[i],
    split: splits[i],
    test: mode === MEMBER ? nextSet() : choice(tests, mode, 'nodes_modes'),
    passesMissing: !!attrs.nodesMissingValueTracksTrue?.[i],
    ifTrue: child(nodesTruenodeids[i], nodesTrueleafs[i]),
    ifFalse: child(nodesFalsenodeids[i], nodesFalseleafs[i]),
  }));
  return checkedForest({
    nodes: [...branches, ...weights.map((weight, i) => [{ target: leafTargetids[i], weight }])],
    roots: attrs.treeRoots,
    targets: attrs.nTargets ?? 1,
    aggregate: choice(AGGREGATES, attrs.aggregateFunction, 'aggregate_function'),
  });
});

export class TreeEnsembleOp extends Op<typeof TreeEnsembleOp.definition> {
  static readonly definition = define({
    ...ENSEMBLE,
    type: 'TreeEnsemble',
    since: [5],
    outputs: ['y: T'],
    attributes: {
      ...BRANCHES,
      nodes_trueleafs: LIST,
      nodes_falseleafs: LIST,
      nodes_modes: attribute.tensor(REQUIRED),
      nodes_splits: attribute.tensor(REQUIRED),
      nodes_hitrates: attribute.tensor(),
      membership_values: attribute.tensor(),
      leaf_targetids: LIST,
      leaf_weights: attribute.tensor(REQUIRED),
      tree_roots: LIST,
      n_targets: attribute.int(),
      aggregate_function: attribute.int(1),
      post_transform: attribute.int(0),
    },
  });

  override expand(b: GraphBuilder, { x }: Inputs<TreeEnsembleOp>): Value[] {
    const transform = choice(TRANSFORMS, this.attrs.postTransform, 'post_transform');
    return [castTo(b, transformed(b, scoresOf(b, x, forestOfEnsemble(this.attrs)), transform), x.dtype)];
  }
}

/** The older ops name each node by its tree and its number there, and list leaves among the nodes. */
const NUMBERED = define({
  ...ENSEMBLE,
  type: 'TreeEnsembleRegressor',
  since: [1, 3],
  outputs: ['y: float32'],
  attributes: {
    ...BRANCHES,
    nodes_treeids: LIST,
    nodes_nodeids: LIST,
    nodes_modes: attribute.strings(REQUIRED),
    nodes_values: attribute.floats(),
    nodes_values_as_tensor: since(3, attribute.tensor()),
    nodes_hitrates: attribute.floats(),
    nodes_hitrates_as_tensor: since(3, attribute.tensor()),
    base_values: attribute.floats(),
    base_values_as_tensor: since(3, attribute.tensor()),
    post_transform: POST_TRANSFORM,
  },
});

const floatsOf = (precise: Tensor | undefined, plain: readonly number[] = []): readonly number[] =>
  precise ? listOf(precise) : plain;

type Votes = Readonly<Record<'trees' | 'nodes' | 'targets' | 'weights', readonly number[]>>;

function numberedForest(
  attrs: Attributes<typeof NUMBERED>,
  votes: Votes,
  targets: number,
  aggregate: Forest['aggregate'],
): Forest {
  const {
    nodesTreeids: trees,
    nodesNodeids: ids,
    nodesModes: modes,
    nodesFeatureids,
    nodesTruenodeids,
    nodesFalsenodeids,
  } = attrs;
  const splits = floatsOf(attrs.nodesValuesAsTensor, attrs.nodesValues);
  checkParallel('nodes', trees, ids, modes, splits, nodesFeatureids, nodesTruenodeids, nodesFalsenodeids);
  checkParallel('leaves', ...Object.values(votes));
  const positions = new Map(ids.map((id, i) => [`${trees[i]} ${id}`, i]));
  const positionOf = (tree: number, id: number) =>
    positions.get(`${tree} ${id}`) ?? fail('INVALID_ATTRIBUTE', `tree ${tree} has no node ${id}.`);
  const nodes = modes.map((mode, i): Branch | Leaf =>
    mode === 'LEAF'
      ? []
      : {
          feature: nodesFeatureids[i],
          split: splits[i],
          test: COMPARISONS.get(mode) ?? fail('INVALID_ATTRIBUTE', `${quote(mode)} is no mode of a node.`),
          passesMissing: !!attrs.nodesMissingValueTracksTrue?.[i],
          ifTrue: positionOf(trees[i], nodesTruenodeids[i]),
          ifFalse: positionOf(trees[i], nodesFalsenodeids[i]),
        },
  );
  votes.weights.forEach((weight, i) => {
    const leaf = nodes[positionOf(votes.trees[i], votes.nodes[i])];
    if (Array.isArray(leaf)) leaf.push({ target: votes.targets[i], weight });
  });
  const firsts = new Map(trees.map((tree, i) => [tree, i] as const).reverse());
  return checkedForest({ nodes, roots: [...firsts.values()].reverse(), targets, aggregate });
}

function withBase(b: GraphBuilder, scores: Value, base: readonly number[]): Value {
  return castTo(b, base.length > 0 ? b.add(scores, base) : scores, 'float32');
}

const forestOfRegressor = perAttributes((attrs: TreeEnsembleRegressorOp['attrs']): Forest => {
  const weights = floatsOf(attrs.targetWeightsAsTensor, attrs.targetWeights);
  const votes = { trees: attrs.targetTreeids, nodes: attrs.targetNodeids, targets: attrs.targetIds, weights };
  return numberedForest(attrs, votes, attrs.nTargets ?? 1, attrs.aggregateFunction);
});

export class TreeEnsembleRegressorOp extends Op<typeof TreeEnsembleRegressorOp.definition> {
  static readonly definition = define({
    ...NUMBERED,
    attributes: {
      ...NUMBERED.attributes,
      target_treeids: LIST,
      target_nodeids: LIST,
      target_ids: LIST,
      target_weights: attribute.floats(),
      target_weights_as_tensor: since(3, attribute.tensor()),
      n_targets: attribute.int(),
      aggregate_function: attribute.oneOf(...AGGREGATES)('SUM'),
    },
  });

  override expand(b: GraphBuilder, { x }: Inputs<TreeEnsembleRegressorOp>): Value[] {
    const { attrs } = this;
    const scores = withBase(
      b,
      scoresOf(b, x, forestOfRegressor(attrs)),
      floatsOf(attrs.baseValuesAsTensor, attrs.baseValues),
    );
    return [transformed(b, scores, attrs.postTransform)];
  }
}

/** With two classes, converters let the leaves score just one. Then the forest has one target: the second class. */
const forestOfClassifier = perAttributes((attrs: TreeEnsembleClassifierOp['attrs']): Forest => {
  const classes = labelsOf(attrs.classlabelsStrings, attrs.classlabelsInt64s).size;
  const isBinary = classes === 2 && new Set(attrs.classIds).size === 1;
  const weights = floatsOf(attrs.classWeightsAsTensor, attrs.classWeights);
  const targets = isBinary ? attrs.classIds.map(() => 0) : attrs.classIds;
  return numberedForest(
    attrs,
    { trees: attrs.classTreeids, nodes: attrs.classNodeids, targets, weights },
    isBinary ? 1 : classes,
    'SUM',
  );
});

export class TreeEnsembleClassifierOp extends Op<typeof TreeEnsembleClassifierOp.definition> {
  static readonly definition = define({
    ...NUMBERED,
    type: 'TreeEnsembleClassifier',
    outputs: ['label: TL', 'scores: float32'],
    attributes: {
      ...NUMBERED.attributes,
      class_treeids: LIST,
      class_nodeids: LIST,
      class_ids: LIST,
      class_weights: attribute.floats(),
      class_weights_as_tensor: since(3, attribute.tensor()),
      classlabels_int64s: attribute.bigints(),
      classlabels_strings: attribute.strings(),
    },
  });

  override expand(b: GraphBuilder, { x }: Inputs<TreeEnsembleClassifierOp>): Value[] {
    const { attrs } = this;
    const forest = forestOfClassifier(attrs);
    const labels = labelsOf(attrs.classlabelsStrings, attrs.classlabelsInt64s);
    const base = floatsOf(attrs.baseValuesAsTensor, attrs.baseValues).slice(-forest.targets);
    const given = withBase(b, scoresOf(b, x, forest), base);
    // A lone score is a probability if no weight is negative and nothing transforms it, and else a margin.
    const isChance =
      attrs.postTransform === 'NONE' &&
      floatsOf(attrs.classWeightsAsTensor, attrs.classWeights).every((weight) => weight >= 0);
    const scores = forest.targets < labels.size ? bothClasses(b, given, isChance ? 1 : 0) : given;
    return [bestLabel(b, scores, labels), transformed(b, scores, attrs.postTransform)];
  }
}

export const TREE_OPS = [TreeEnsembleOp, TreeEnsembleRegressorOp, TreeEnsembleClassifierOp] as const;
