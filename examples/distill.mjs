// Distillation on MNIST: a CNN learns from the labels, and then teaches a small dense network, which sees none.
//
//   node examples/distill.mjs [steps]
import { accuracy, adam, crossEntropy, GraphBuilder, klDivergence, layers, Trainer } from 'onnxgrad';
import { batchOf, loadMnist } from './mnist-data.mjs';

const steps = Number(process.argv[2] ?? 1000);
const BATCH_SIZE = 64;
const [train, test] = await Promise.all([loadMnist('train'), loadMnist('t10k')]);

function network(features) {
  const b = new GraphBuilder({ seed: 1 });
  const image = b.input('image', 'float32', ['batch', 1, 28, 28]);
  return b.build({ logits: layers.dense(b, 'head', features(b, image), { units: 10 }) });
}
const large = network((b, image) => {
  const first = b.relu(layers.conv(b, 'first', image, { channels: 16, kernel: 5, stride: 2 }));
  return b.flatten(b.relu(layers.conv(b, 'second', first, { channels: 32, kernel: 3, stride: 2 })));
});
const small = network((b, image) => b.relu(layers.dense(b, 'hidden', b.flatten(image), { units: 32 })));

const optimizer = adam({ learningRate: 3e-3 });
const teaching = await Trainer.create(large, { loss: crossEntropy(), optimizer });
for (let step = 0; step < steps; step++)
  await teaching.step({ image: batchOf(train.image, step, BATCH_SIZE), label: batchOf(train.label, step, BATCH_SIZE) });
const teacher = await teaching.snapshot();

// A model that is called in the loss is not trained, and is no part of the student's snapshot.
const learning = await Trainer.create(small, {
  loss(b, values) {
    const { logits } = b.call(teacher, { image: values.image }, { scope: 'teacher' });
    return klDivergence({ target: logits, logTarget: true, temperature: 2 })(b, values);
  },
  optimizer,
});
for (let step = 0; step < steps; step++) {
  const { loss } = await learning.step({ image: batchOf(train.image, step, BATCH_SIZE) });
  if (step < 10 || step % 100 === 99) console.log(`step ${step + 1}: student ${loss}`);
}

for (const [name, trainer] of Object.entries({ teacher: teaching, student: learning })) {
  const { metrics } = await trainer.evaluate(test, {
    batchSize: 500,
    metrics: { accuracy: accuracy({ output: 'logits', target: 'label' }) },
  });
  console.log(`The ${name}'s test accuracy: ${(100 * metrics.accuracy).toFixed(2)}%`);
}
