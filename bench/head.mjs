// A new head on a frozen ResNet-18: how long ten epochs take beside one.
import { Random } from '../dist/ir/random.js';
import { crossEntropy, loadModel, Tensor, Trainer } from '../dist/node.js';
import { median } from './contest.mjs';
import { exported } from './workloads.mjs';

const ROWS = 128;
const BATCH_SIZE = 16;
const ROUNDS = 5;
const PICTURE = [3, 224, 224];

export async function timeHead(threads) {
  const model = await loadModel(exported('resnet18'));
  const random = new Random(0);
  const pixels = new Float32Array(PICTURE.reduce((size, dim) => size * dim, ROWS)).map(() => random.uniform());
  const data = {
    input: new Tensor('float32', pixels, [ROWS, ...PICTURE]),
    label: new Tensor(
      'int64',
      BigInt64Array.from({ length: ROWS }, () => BigInt(random.below(10))),
    ),
  };
  async function seconds(epochs) {
    const trainer = await Trainer.create(model, { loss: crossEntropy(), trainable: /^fc\./, threads });
    const start = performance.now();
    await trainer.fit(data, { epochs, batchSize: BATCH_SIZE });
    trainer.dispose();
    return (performance.now() - start) / 1000;
  }
  // Untimed, so that neither side pays for generating the kernels.
  await seconds(1);
  const ratios = [];
  while (ratios.length < ROUNDS) ratios.push((await seconds(10)) / (await seconds(1)));
  const spread = [Math.min(...ratios), Math.max(...ratios)].map((end) => end.toFixed(2)).join('–');
  console.log(`  threads: ${threads}. Ten epochs take ${median(ratios).toFixed(2)} (${spread}) times as long as one.`);
}
