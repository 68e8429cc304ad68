// Trains with checkpoints, and prints the result. usage: ending.mjs CHECKPOINT [alone|kill|exit|throw]
// `alone` uses no MPI. With the others, rank 1 ends in that way after the second batch of the second epoch.
import { existsSync } from 'node:fs';
import { crossEntropy, sgd, Trainer } from 'onnxgrad';
import { mpi } from 'onnxgrad/mpi';
import { network, rows, weightsOf } from './problem.mjs';

const [path, ending] = process.argv.slice(2);
const ENDINGS = {
  kill: () => process.kill(process.pid, 'SIGKILL'),
  exit: () => process.exit(0),
  throw: () =>
    new Promise(() => {
      setTimeout(() => {
        throw new Error('out of the blue');
      });
    }),
};

const replicas = ending === 'alone' ? undefined : await mpi();
const optimizer = sgd({ learningRate: 0.05, momentum: 0.9 });
const trainer = await Trainer.create(network(), {
  loss: crossEntropy(),
  optimizer,
  accumulate: 2,
  replicas,
  backend: 'wasm',
});
if (existsSync(path)) await trainer.loadCheckpoint(path);
const from = trainer.steps;
const { epochs } = await trainer.fit(rows(), {
  ...{ epochs: 3, batchSize: 8, resume: true, checkpoint: { path, everySteps: 5 } },
  onBatchEnd: () => replicas?.rank === 1 && trainer.steps === 6 && ENDINGS[ending]?.(),
});
if (!replicas?.rank) console.log(JSON.stringify({ from, epochs, weights: await weightsOf(trainer) }));
