// The planned memory and the time of one forward and backward pass, with and without recomputation.
// Usage: node scripts/measure-recompute.mjs [BACKEND]
import { differentiate, Executor, GraphBuilder, Tensor } from 'onnxgrad';

const [BLOCKS, ROWS, WIDTH, HIDDEN] = [24, 2048, 64, 256];
/** The modes take turns, and each one's least processor time counts, so other work on the machine matters little. */
const ROUNDS = 9;

const b = new GraphBuilder();
const dense = (x, name, width) => b.matMul(x, b.parameter(name, { dims: [x.shape[1], width], init: 'xavier' }));
function network(wrap) {
  let x = input;
  for (let index = 0; index < BLOCKS; index++) {
    const block = () => b.add(x, dense(b.gelu(dense(b.tanh(x), 'up', HIDDEN)), 'down', WIDTH));
    x = b.scope(`block${index}`, () => wrap(block));
  }
  return b.build({ loss: b.reduceMean(b.mul(x, x), { keepdims: false }) });
}
const input = b.input('x', 'float32', ['rows', WIDTH]);
const marked = b.scope('marked', () => network((block) => b.recompute(block)));
const plain = network((block) => block());

const feeds = {
  x: new Tensor(
    'float32',
    new Float32Array(ROWS * WIDTH).map((_, i) => Math.sin(i)),
    [ROWS, WIDTH],
  ),
};
const modes = [];
for (const [recompute, model] of [
  ['none', plain],
  ['auto', plain],
  ['marked', marked],
]) {
  const executor = await Executor.create(differentiate(model, { recompute }), { backend: process.argv[2], threads: 1 });
  modes.push({ recompute, executor, bytes: (await executor.profile(feeds)).arenaBytes, time: Infinity });
}
for (let round = 0; round < ROUNDS; round++) {
  for (const mode of modes) {
    const start = process.cpuUsage();
    await mode.executor.run(feeds);
    mode.time = Math.min(mode.time, process.cpuUsage(start).user / 1000);
  }
}
for (const { recompute, executor, bytes, time } of modes) {
  const memory = `${(bytes / 2 ** 20).toFixed(1)} MiB (${(modes[0].bytes / bytes).toFixed(1)}× less)`;
  console.log(
    `${executor.backend} ${recompute}: ${memory}, ${time.toFixed(0)} ms (${(time / modes[0].time).toFixed(2)}×)`,
  );
  executor.dispose();
}
