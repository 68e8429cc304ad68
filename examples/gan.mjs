// A GAN on MNIST: two networks in one model, and two trainers that share its weights.
//
//   node examples/gan.mjs [steps]
import { mkdir } from 'node:fs/promises';
import { adam, binaryCrossEntropy, GraphBuilder, layers, saveModel, Tensor, Trainer } from 'onnxgrad';
import { batchOf, loadMnist } from './mnist-data.mjs';

const steps = Number(process.argv[2] ?? 5000);
const BATCH_SIZE = 64;
const NOISE_SIZE = 32;

const b = new GraphBuilder({ seed: 1 });
const hidden = b.relu(
  layers.dense(b, 'generator/hidden', b.input('noise', 'float32', ['batch', NOISE_SIZE]), { units: 256 }),
);
const fake = b.sigmoid(layers.dense(b, 'generator/pixels', hidden, { units: 784 }));
const judge = (pixels, reuse) => {
  const features = b.leakyRelu(layers.dense(b, 'critic/hidden', pixels, { units: 256, reuse }), { alpha: 0.2 });
  return layers.dense(b, 'critic/score', features, { units: 1, reuse });
};
const real = b.flatten(b.input('image', 'float32', ['batch', 1, 28, 28]));
const model = b.build({ fake, realScore: judge(real, false), fakeScore: judge(fake, true) });

/** How far the critic is from giving all these scores one label. */
const against = (b, values, output, label) =>
  binaryCrossEntropy({ output, target: b.expand(label, b.shape(output)) })(b, values);
const optimizer = adam({ learningRate: 2e-4, betas: [0.5, 0.999] });
const generator = await Trainer.create(model, {
  loss: (b, values) => against(b, values, values.fakeScore, 1),
  trainable: /^generator/,
  optimizer,
});
const critic = await Trainer.create(model, {
  loss: (b, values) => b.add(against(b, values, values.realScore, 1), against(b, values, values.fakeScore, 0)),
  trainable: /^critic/,
  optimizer,
  share: generator,
});

let state = 1;
const uniform = () => {
  state = (state * 48271) % 2147483647;
  return state / 2 ** 30 - 1;
};
const { image } = await loadMnist('train');
for (let step = 0; step < steps; step++) {
  const noise = new Tensor('float32', Float32Array.from({ length: BATCH_SIZE * NOISE_SIZE }, uniform), [
    BATCH_SIZE,
    NOISE_SIZE,
  ]);
  const batch = { noise, image: batchOf(image, step, BATCH_SIZE) };
  const [caught, fooled] = [await critic.step(batch), await generator.step(batch)];
  if (step < 10 || step % 500 === 499) console.log(`step ${step + 1}: critic ${caught.loss}, generator ${fooled.loss}`);
}
await mkdir('out', { recursive: true });
await saveModel((await generator.snapshot()).extract({ outputs: ['fake'] }), 'out/generator.onnx');
