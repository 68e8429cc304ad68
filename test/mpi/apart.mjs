// Runs in which the ranks differ: in what they draw, read or write, or because one of them has a fault.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { adam, crossEntropy, layers, sgd, Trainer } from 'onnxgrad';
import { Examples } from 'onnxgrad/data';
import { floats, integers, listsOf, network, rows, weightsOf } from './problem.mjs';

const create = (options, model = network()) => Trainer.create(model, { loss: crossEntropy(), ...options });

/** `work` goes wrong on the last rank alone. Afterwards, all take a good step. */
const faulty =
  (work) =>
  async ({ options, rank, size, folder }) => {
    const trainer = await create(options);
    const before = await weightsOf(trainer);
    const { code, message } = await work(trainer, rank === size - 1, join(folder, `${rank}.checkpoint`)).catch(
      (e) => e,
    );
    const [after, { steps }] = [await weightsOf(trainer), trainer];
    return { code, message, steps, before, after, next: (await trainer.step(rows(2))).loss };
  };

const starting =
  (change, model) =>
  async ({ options, rank }) =>
    (await create({ ...options, ...(rank === 1 && change) }, rank === 1 ? model : undefined)).steps;

const numbered = (first, collate) =>
  Examples.from(Array.from({ length: 25 }, (_, i) => first + i)).batches({ batchSize: 8, collate });

export default {
  async dropout({ options }) {
    const model = network({ between: (b, x) => layers.dropout(b, 'drop', x, { rate: 0.5 }) });
    const trainer = await create(options, model);
    const { outputs } = await trainer.step(rows(8), { outputs: ['features'] });
    return { dropped: Array.from(outputs.features.data, (x) => x === 0), weights: await weightsOf(trainer) };
  },

  async batchNorm({ options, rank }) {
    const model = network({ between: (b, x) => layers.batchNorm(b, 'norm', x, { momentum: 1 }) });
    const trainer = await create(options, model);
    const inner = model.value('features').producer.inputs[0].name;
    const { outputs } = await trainer.step(rows(3 + rank, 10 * rank), { outputs: [inner] });
    const trained = await trainer.snapshot();
    const statistics = ['mean', 'variance'].map((name) => [name, trained.value(`norm/${name}`).constant]);
    return listsOf([['given', outputs[inner]], ...statistics]);
  },

  async reading({ options }) {
    const read = [];
    const data = await numbered(0, (some) => {
      read.push(some);
      return rows(some.length);
    });
    await (await create(options)).fit(data, { shuffle: false });
    return read;
  },

  threads: async ({ options }) => (await create({ ...options, backend: 'wasm' })).threads,

  nan: faulty((trainer, isLast) => trainer.step({ ...rows(2), x: floats([2, 4], (i) => (isLast && i > 4 ? NaN : i)) })),
  label: faulty((trainer, isLast) => trainer.step({ ...rows(2), label: integers(2, () => (isLast ? 7 : 0)) })),
  collate: faulty(async (trainer, isLast) =>
    trainer.fit(
      await numbered(0, (some) => (isLast ? Promise.reject(new Error('a torn picture')) : rows(some.length))),
    ),
  ),
  callback: faulty((trainer, isLast) =>
    trainer.fit(rows(), { onEpochEnd: () => isLast && Promise.reject(new RangeError('no more')) }),
  ),
  path: faulty((trainer, _, path) => trainer.fit(rows(), { checkpoint: { path: join(path, 'no', 'folder') } })),
  stray: faulty((trainer, isLast) => (isLast ? trainer.evaluate(rows()) : trainer.step(rows(2)))),
  tensors: faulty((trainer, isLast) => trainer.fit(rows(25, isLast ? 1 : 0))),
  stream: faulty((trainer, isLast) => trainer.fit(() => [rows(8, isLast ? 1 : 0)])),
  examples: faulty(async (trainer, isLast) => trainer.fit(await numbered(isLast ? 1 : 0, (some) => rows(some.length)))),
  batchSize: faulty((trainer, isLast) => trainer.fit(rows(), { batchSize: isLast ? 4 : 8 })),
  setting: faulty((trainer, isLast) => trainer.setParameters({ 'head/bias': floats([3], () => Number(isLast)) })),

  otherWeights: starting({}, network({ seed: 2 })),
  otherLoss: starting({ loss: crossEntropy({ labelSmoothing: 0.1 }) }),
  otherOptimizer: starting({ optimizer: adam({ betas: [0.8, 0.9] }) }),
  otherSeed: starting({ seed: 5 }),
  async otherRate({ options, rank }) {
    return (await create({ ...options, optimizer: sgd({ learningRate: rank === 1 ? 0.2 : 0.1 }) })).step(rows(2));
  },

  /** The last rank asks to stop in the middle of an epoch, and only the first has a file to go on from. */
  async stopping({ options, rank, size, folder }) {
    const path = join(folder, `stopped-${rank}`);
    const settings = { epochs: 2, batchSize: 8 };
    const stop = new AbortController();
    const onBatchEnd = ({ batch }) => rank === size - 1 && batch === 2 && stop.abort();
    const first = await create(options);
    const { code } = await first
      .fit(rows(), { ...settings, signal: stop.signal, onBatchEnd, checkpoint: { path } })
      .catch((error) => error);
    const [resumed, straight] = [await create(options), await create(options)];
    await resumed.loadCheckpoint(path);
    const { steps } = resumed;
    for (const trainer of [resumed, straight]) await trainer.fit(rows(), { ...settings, resume: true });
    return {
      code,
      steps,
      wrote: existsSync(path),
      resumed: await weightsOf(resumed),
      straight: await weightsOf(straight),
    };
  },
};
