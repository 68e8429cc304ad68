// Runs whose results do not depend on the number of ranks. Each gives numbers that every rank must have to the bit.
import { fileURLToPath } from 'node:url';
import * as og from 'onnxgrad';
import { Examples } from 'onnxgrad/data';
import { floats, integers, listsOf, network, rows, weightsOf } from './problem.mjs';

const { accuracy, adam, auc, crossEntropy, dataMetric, GraphBuilder, layers, sgd, Trainer } = og;

/** SGD, since Adam would hide a gradient that is off by a factor. */
const fitting =
  ({ data = rows(), validation = data, model = network(), fit, ...settings }) =>
  async ({ options }) => {
    const optimizer = sgd({ learningRate: 0.05, momentum: 0.9 });
    const trainer = await Trainer.create(model, { loss: crossEntropy(), optimizer, ...settings, ...options });
    const trained = async (which) => {
      const { parameters } = await trainer.snapshot(which);
      return listsOf(trainer.trainable.map((name) => [name, parameters.get(name)]));
    };
    const steps = [];
    const onBatchEnd = async (batch) => steps.push({ batch, weights: await trained() });
    const result = await trainer.fit(data, { epochs: 2, batchSize: 8, validation, onBatchEnd, ...fit });
    return { steps, result, weights: await trained({ ema: !!settings.ema }) };
  };

const total = (b, x) => b.reduceSum(x, { keepdims: false });
const mean = (b, x) => b.reduceMean(x, { keepdims: false });
const squares = (b, x) => b.mul(x, x);
const unlabelled = { x: rows().x };
/** In order, all of the first rank's labels in the first batch are ignored. */
const ignoring = { ...rows(), label: integers(25, (i) => (i < 4 || i % 5 === 1 ? -1 : i % 3)) };
const inOrder = { shuffle: false };
const ofOutputs = (loss) => fitting({ data: unlabelled, loss: (b, values) => loss(b, values.logits, values) });

function withState() {
  const b = new GraphBuilder({ seed: 2 });
  const state = b.reduceSum(b.input('state', 'float32', [2, 'batch', 4]), [0], { keepdims: false });
  const x = b.mul(b.add(b.input('x', 'float32', ['batch', 4]), state), b.input('gain', 'float32', [4]));
  return b.build({ logits: layers.dense(b, 'head', x, { units: 3 }) });
}

function inFloat64() {
  const b = new GraphBuilder({ seed: 3 });
  const hidden = b.cast(layers.dense(b, 'hidden', b.input('x', 'float32', ['batch', 4]), { units: 3 }), {
    to: 'float64',
  });
  return b.build({ logits: layers.dense(b, 'head', hidden, { units: 3 }) });
}

/** Large enough for one process to take its gradient by rows. Ranks read other rows, and sum the whole table. */
function withTable() {
  const b = new GraphBuilder({ seed: 4 });
  const table = b.parameter('table', floats([2100, 2], Math.sin));
  const x = b.gather(table, b.input('ids', 'int64', ['batch']));
  return b.build({ logits: layers.dense(b, 'head', x, { units: 3 }) });
}

const collate = (some) => ({
  x: floats([some.length, 4], (i) => Math.cos(some[i >> 2] * (1 + (i % 4)))),
  label: integers(some.length, (i) => some[i] % 3),
});

export default {
  'a short last batch, of which some ranks get no rows': fitting({ fit: { metrics: { accuracy: accuracy() } } }),
  'ignored labels and class weights': fitting({
    data: ignoring,
    loss: crossEntropy({ ignoreIndex: -1, classWeights: [1, 3, 0.5] }),
    fit: { ...inOrder, metrics: { accuracy: accuracy() } },
  }),
  "ONNX's own loss, with a share whose labels are all ignored": fitting({
    data: ignoring,
    loss: (b, { logits }) =>
      b.softmaxCrossEntropyLoss(logits, b.input('label', 'int64', ['batch']), undefined, { ignoreIndex: -1 }),
    fit: inOrder,
  }),
  'accumulate and clipNorm': fitting({
    data: ignoring,
    loss: crossEntropy({ ignoreIndex: -1 }),
    accumulate: 3,
    clipNorm: 0.1,
  }),
  'Adam and an average': fitting({ optimizer: adam({ learningRate: 0.01 }), ema: 0.5 }),
  'a large embedding': fitting({
    model: withTable(),
    data: { ids: integers(25, (i) => (i % 9) * 251), label: rows().label },
    fit: { epochs: 1 },
  }),
  'a sum with a penalty on the weights': ofOutputs((b, y, values) =>
    b.add(b.mul(total(b, squares(b, y)), 0.1), total(b, squares(b, values['head/weight']))),
  ),
  'a sum over the number of rows': ofOutputs((b, y) =>
    b.div(total(b, squares(b, y)), b.cast(b.gather(b.shape(y), 0), { to: 'float32' })),
  ),
  'a sum of means over the rows': ofOutputs((b, y) => total(b, squares(b, b.reduceMean(b.sub(y, 1), [0])))),
  'the root of a mean': ofOutputs((b, y) => b.sqrt(mean(b, squares(b, b.sub(y, 1))))),
  'a maximum and a norm': ofOutputs((b, y) =>
    b.add(b.reduceMax(y, { keepdims: false }), b.reduceL2(y, { keepdims: false })),
  ),
  'a product over the rows': ofOutputs((b, y) => mean(b, squares(b, b.sub(b.div(b.matMul(b.transpose(y), y), 8), 1)))),
  'two means of different counts, and a scalar in the batch': fitting({
    data: { ...ignoring, balance: floats([], () => 0.25) },
    loss: (b, values) =>
      b.add(
        crossEntropy({ ignoreIndex: -1 })(b, values),
        b.mul(mean(b, squares(b, values.features)), b.input('balance', 'float32', [])),
      ),
    accumulate: 2,
  }),
  'weights of two types': fitting({ model: inFloat64() }),
  'a fixed batch size': fitting({ model: network({ batch: 4 }) }),
  'metrics over the whole data, and early stopping': fitting({
    validation: rows(17, 100),
    fit: {
      epochs: 20,
      metrics: { auc: auc(), last: dataMetric((outputs, targets) => outputs.data[17] + targets.size) },
      earlyStopping: { patience: 2 },
    },
  }),
  'ready-made batches, with rows on another axis': fitting({
    model: withState(),
    data: [7, 1, 5].map((count) => ({
      ...rows(count, count),
      state: floats([2, count, 4], Math.cos),
      gain: floats([4], (i) => 1 + i),
    })),
  }),

  async 'LoRA on a language model, with texts that each rank pads to its own length'(context) {
    const llama = await og.loadModel(fileURLToPath(new URL('../train/pytorch/llama-fp32.onnx', import.meta.url)));
    const texts = Array.from({ length: 7 }, (_, text) =>
      Array.from({ length: 2 + (text % 3) }, (_, i) => (text + i * i) % 7),
    );
    const padded = (lists) => {
      const length = Math.max(...lists.map((list) => list.length));
      return og.tensor(
        lists.map((list) => Array.from({ length }, (_, i) => list[i] ?? 0)),
        'int64',
      );
    };
    const data = await Examples.from(texts).batches({
      batchSize: 5,
      collate: (some) => ({ input_ids: padded(some), attention_mask: padded(some.map((ids) => ids.map(() => 1))) }),
    });
    const model = og.withoutCache(og.addLora(llama, { weights: /q_proj|v_proj/, rank: 2 }));
    return fitting({ model, data, loss: og.nextTokenLoss({ target: 'input_ids' }), trainable: /lora/ })(context);
  },

  'a frozen front, which later epochs do not compute again': fitting({
    model: network({
      between: (b, x) => layers.dense(b, 'wide', b.tanh(layers.dense(b, 'wider', x, { units: 256 })), { units: 256 }),
    }),
    trainable: /head/,
    fit: inOrder,
  }),

  async examples(context) {
    const data = await Examples.from(Array(25).keys()).batches({ batchSize: 8, collate });
    return fitting({ data })(context);
  },

  async 'steps on rows of its own, with outputs'({ options, rank, size }) {
    const trainer = await Trainer.create(network(), { loss: crossEntropy(), frozen: /hidden\/bias/, ...options });
    const from = Math.floor((7 * rank) / size);
    const batch = rows(Math.floor((7 * (rank + 1)) / size) - from, from);
    const { outputs, ...scores } = await trainer.step(batch, { outputs: ['head/weight.grad', 'hidden/bias.grad'] });
    return {
      scores,
      outputs: listsOf(Object.entries(outputs)),
      after: await trainer.evaluate(rows(), { batchSize: 6 }),
    };
  },

  async 'two trainers that share, and weights that are set'({ options }) {
    const settings = { loss: crossEntropy(), optimizer: sgd({ learningRate: 0.1 }), ...options };
    const body = await Trainer.create(network(), { ...settings, trainable: /hidden/ });
    const head = await Trainer.create(network(), { ...settings, trainable: /head/, share: body });
    await head.setParameters({ 'head/bias': floats([3], (i) => i) });
    for (const trainer of [body, head, body]) await trainer.fit(rows(), { batchSize: 8 });
    body.dispose();
    return weightsOf(head);
  },
};
