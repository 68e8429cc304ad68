import { expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { GraphBuilder, Tensor } from '../../src/node.js';
import { COMPARISONS, type Forest, ForestOp } from '../../src/ops/ml/forest.js';
import { run } from '../ops/harness.js';

const FEATURES = 5;
/** Few values, so that many meet a split exactly. 0.1 is another number as a float32. */
const VALUES = [-Infinity, -2, -0, 0, 0.1, 1, 3, Infinity];

function randomForest(random: Random): Forest {
  const pick = (list) => list[random.below(list.length)];
  const targets = pick([1, 3]);
  const nodes: Forest['nodes'][number][] = [];
  const vote = () => ({ target: random.below(targets), weight: random.normal() });
  const grow = (depth: number): number => {
    if (random.below(depth + 1) === 0) return nodes.push(Array.from({ length: random.below(4) }, vote)) - 1;
    const [ifTrue, ifFalse] = [grow(depth - 1), grow(depth - 1)];
    const test = pick([...COMPARISONS.values()]);
    const passesMissing = pick([true, false]);
    return (
      nodes.push({ feature: random.below(FEATURES), split: pick(VALUES), test, passesMissing, ifTrue, ifFalse }) - 1
    );
  };
  const roots = Array.from({ length: pick([1, 6, 7, 20]) }, () => grow(5));
  return { nodes, roots, targets, aggregate: pick(['SUM', 'AVERAGE']) };
}

function modelOf(forest: Forest, type) {
  const b = new GraphBuilder();
  return b.build({ y: b.append(new ForestOp({ forest }), [b.input('x', type, [null, null])])[0] });
}

test.each(['wasm', 'native'])('seeded forests give the very bits of the plain walk on %s', async (backend) => {
  for (let seed = 0; seed < 16; seed++) {
    const random = new Random(seed);
    const type = ['float32', 'float32', 'float64', 'int64'][seed % 4];
    const values = type === 'int64' ? [-2, 0, 1, 3] : [...VALUES, NaN];
    const rows = [0, 1, 32, 45, 100][seed % 5];
    const x = new Tensor(
      type,
      Array.from({ length: rows * FEATURES }, () => values[random.below(values.length)]),
      [rows, FEATURES],
    );
    const model = modelOf(randomForest(random), type);
    const { y } = await run(model, { x }, { backend, fallback: false, threads: 2 });
    expect(y.data, `seed ${seed}`).toEqual((await run(model, { x })).y.data);
  }
});

test('a forest refuses rows that lack one of its features', async () => {
  const branch = {
    feature: 4,
    split: 0,
    test: COMPARISONS.get('BRANCH_LT'),
    passesMissing: false,
    ifTrue: 1,
    ifFalse: 1,
  };
  const model = modelOf({ nodes: [branch, []], roots: [0], targets: 1, aggregate: 'SUM' }, 'float32');
  const x = new Tensor('float32', [1, 2, 3, 4], [1, 4]);
  await expect(run(model, { x }, { backend: 'wasm' })).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
});
