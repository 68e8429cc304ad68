/** The kernels against the op's expansion on the reference backend, for seeded forms, sizes and layouts. */
import { expect } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { differentiate, Executor, GraphBuilder, Tensor } from '../../src/node.js';
import { AttendOp } from '../../src/ops/attention/attend.js';
import { expectClose, randomTensor, run } from '../ops/harness.js';

const LENGTHS = [1, 1, 2, 3, 7, 8, 16, 17, 37, 64, 65, 131];
const SIZES = [1, 3, 4, 16, 20, 32, 70];
const ROUNDS = 12;

/** Each has kernels of its own. */
export const FORMS = {
  plain: {},
  'a bias for each key, and dropout': { bias: 'keys', dropout: 0.3 },
  'a whole bias, bounds, groups and a cap': { bias: 'all', bounds: true, grouped: true, softcap: 2, zeroesBlind: true },
};

function modelOf({ bias, bounds, ...attributes }) {
  const b = new GraphBuilder();
  const input = (name: string, type = 'float32') => b.input(name, type, [null, null, null, null]);
  const operands = [
    b.transpose(input('q'), { perm: [0, 2, 1, 3] }),
    b.transpose(input('k'), { perm: bounds ? [0, 2, 1, 3] : [0, 2, 3, 1] }),
    input('v'),
    bias && b.input('bias', 'float32', [null, null, bias === 'keys' ? 1 : null, null]),
    bounds && input('first', 'int64'),
    bounds && input('end', 'int64'),
    attributes.dropout && b.constant(12345, 'uint32'),
  ];
  const [y] = b.append(new AttendOp({ scale: 0.3, ...attributes }), operands);
  return differentiate(b.build({ y }), { wrt: ['q', 'k', 'v'] });
}

function feedsOf({ bias, bounds, grouped, dropout }, seed: number) {
  const random = new Random(seed);
  const pick = (list) => list[random.below(list.length)];
  const [batch, groups] = [pick([1, 2]), pick([1, 2])];
  const heads = grouped ? groups * pick([1, 3]) : groups;
  const [queries, keys, depth, width] = [LENGTHS, LENGTHS, SIZES, SIZES].map(pick);
  const shared = (size: number) => (dropout ? size : pick([size, size, 1]));
  const floats = (...dims: number[]) => randomTensor(random, dims);
  const positions = (least: number) => {
    const dims = [shared(batch), 1, shared(queries), 1];
    return new Tensor(
      'int64',
      Array.from({ length: dims[0] * dims[2] }, () => least + random.below(keys)),
      dims,
    );
  };
  return {
    q: floats(batch, queries, heads, depth),
    k: bounds ? floats(batch, keys, groups, depth) : floats(shared(batch), depth, shared(groups), keys),
    v: floats(shared(batch), groups, keys, width),
    'y.grad': floats(batch, heads, queries, width),
    ...(bias && { bias: floats(shared(batch), shared(heads), bias === 'keys' ? 1 : shared(queries), keys) }),
    ...(bounds && { first: positions(-(keys >> 1)), end: positions(keys >> 2) }),
  };
}

export async function expectAsExpansion(name: string, options) {
  const model = modelOf(FORMS[name]);
  using fast = await Executor.create(model, { ...options, threads: 2, fallback: false });
  using plain = await Executor.create(model, { backend: 'reference' });
  for (let seed = 0; seed < ROUNDS; seed++) {
    const feeds = feedsOf(FORMS[name], seed + ROUNDS * name.length);
    expectClose(await fast.run(feeds), await plain.run(feeds), `seed ${seed}`);
  }
  const { kernels } = await fast.profile(feedsOf(FORMS[name], 0));
  expect(kernels.map(({ kernel }) => kernel)).toContain('attentionGradient');
}

/** The odd biases come last, after `hidden` keys that no query sees. */
export async function expectOddBiasesAsExpansion(backend: string, queries: number, hidden = 0) {
  const model = modelOf({ bias: 'keys' });
  const random = new Random(queries);
  const feedsWith = (bias: number[]) => ({
    q: randomTensor(random, [1, queries, 1, 4]),
    k: randomTensor(random, [1, 4, 1, bias.length]),
    v: randomTensor(random, [1, 1, bias.length, 4]),
    bias: new Tensor('float32', bias, [1, 1, 1, bias.length]),
    'y.grad': randomTensor(random, [1, 1, queries, 4]),
  });
  for (const bias of [
    [0, NaN, 0],
    [-Infinity, -Infinity],
    [-3.4028234e38, -3.4028234e38],
    [0, Infinity],
    [-Infinity, 9],
    [],
  ]) {
    const feeds = feedsWith([...new Array(hidden).fill(-Infinity), ...bias]);
    expectClose(await run(model, feeds, { backend }), await run(model, feeds), `${bias}`);
  }
}

export async function expectLinearMemory(backend: string) {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [1, 2, 'length', 8]);
  const loss = b.reduceSum(b.attention(x, x, x, { isCausal: true }), { keepdims: false });
  using executor = await Executor.create(differentiate(b.build({ loss }), { wrt: ['x'] }), {
    backend,
    threads: 1,
  });
  const bytesAt = async (length: number) =>
    (await executor.profile({ x: randomTensor(new Random(0), [1, 2, length, 8]) })).arenaBytes;
  expect(await bytesAt(1024)).toBeLessThanOrEqual(4 * (await bytesAt(256)));
}
