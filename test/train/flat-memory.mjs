// Prints how many bytes the process grew by over many steps, and over many trainers. Run it with --expose-gc.
import { pathToFileURL } from 'node:url';

const [entry, backend, steps, trainers] = process.argv.slice(2);
const { crossEntropy, GraphBuilder, layers, tensor, Trainer } = await import(pathToFileURL(entry));

const b = new GraphBuilder();
const model = b.build({ y: layers.dense(b, 'fc', b.input('x', 'float32', ['n', 2]), { units: 4096 }) });
const batch = { x: tensor([[1, 2]]), label: tensor([1]) };
const create = () => Trainer.create(model, { loss: crossEntropy(), backend, threads: 1 });

async function memory() {
  for (let round = 0; round < 3; round++) {
    await new Promise((resolve) => setTimeout(resolve));
    globalThis.gc();
  }
  const { heapUsed, external, rss } = process.memoryUsage();
  return { held: heapUsed + external, resident: rss };
}

/** The first quarter warms the compiler and the caches up. */
async function growth(count, work) {
  for (let i = 0; i < count / 4; i++) await work();
  const before = await memory();
  for (let i = 0; i < count; i++) await work();
  const after = await memory();
  return { held: after.held - before.held, resident: after.resident - before.resident };
}

const trainer = await create();
const overSteps = await growth(Number(steps), () => trainer.step(batch));
trainer.dispose();
const overTrainers = await growth(Number(trainers), async () => {
  const another = await create();
  await another.step(batch);
  another.dispose();
});
console.log(JSON.stringify({ overSteps, overTrainers }));
