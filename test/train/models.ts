/** Small models and data that the training tests share. */
import ort from 'onnxruntime-node';
import { expect } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { numbersOf } from '../../src/ir/tensor-tools.js';
import { crossEntropy, Executor, encodeModel, GraphBuilder, layers, Tensor, Trainer } from '../../src/node.js';

export const PLAIN = { backend: 'reference' } as const;

/** `auto` is `native` wherever that works. */
export const BACKENDS = ['reference', 'wasm', 'auto'] as const;

export function noise(dims, seed = 0, type = 'float32') {
  const random = new Random(seed);
  const size = dims.reduce((product, dim) => product * dim, 1);
  return new Tensor(
    type,
    Array.from({ length: size }, () => random.normal()),
    dims,
  );
}

/** Points in three clusters. */
export function clusters(rows, seed = 0) {
  const input = noise([rows, 4], seed);
  const labels = Array.from({ length: rows }, (_, row) => row % 3);
  for (const [row, label] of labels.entries()) input.data[4 * row + label] += 3;
  return { input, label: new Tensor('int64', labels) };
}

export function classifier({ units = 8, regularized = false, seed = 0, activation = 'relu' } = {}) {
  const b = new GraphBuilder({ seed });
  let x = layers.dense(b, 'hidden', b.input('input', 'float32', ['batch', 4]), { units, bias: !regularized });
  if (regularized) x = layers.dropout(b, 'drop', layers.batchNorm(b, 'norm', x), { rate: 0.25 });
  return b.build({ logits: layers.dense(b, 'head', b[activation](x), { units: 3 }) });
}

export const trainerOf = (model, options = {}) => Trainer.create(model, { loss: crossEntropy(), ...PLAIN, ...options });

export const weightsOf = async (trainer) => {
  const { graph } = await trainer.snapshot();
  return Object.fromEntries(graph.constants.map(({ name, constant }) => [name, Array.from(constant.data)]));
};

export async function run(model, feeds) {
  const executor = await Executor.create(model, PLAIN);
  return executor.run(feeds).finally(() => executor.dispose());
}

export async function onOnnxRuntime(model) {
  const session = await ort.InferenceSession.create(encodeModel(model), { intraOpNumThreads: 1, logSeverityLevel: 3 });
  return (feeds) =>
    session.run(
      Object.fromEntries(Object.entries(feeds).map(([name, x]) => [name, new ort.Tensor(x.type, x.data, x.dims)])),
    );
}

export function expectClose(got, wanted, tolerance = 1e-5) {
  const list = (x) => (Array.isArray(x) ? x : Array.from(numbersOf(new Tensor(x.type, x.data, x.dims))));
  const [ours, theirs] = [list(got), list(wanted)];
  expect(ours).toHaveLength(theirs.length);
  const worst = Math.max(...ours.map((x, i) => Math.abs(x - theirs[i]) / (1 + Math.abs(theirs[i]))));
  expect(worst).toBeLessThanOrEqual(tolerance);
}

export const coded = (code, message = /./) => ({ code, message: expect.stringMatching(message) });
