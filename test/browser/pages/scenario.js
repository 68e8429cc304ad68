// What a user does with the library, in a page or a worker. It reports plain data for the test to judge.

const [ROWS, FEATURES, CLASSES] = [256, 64, 4];

/** A row's class is that of its largest first few features. */
function makeData({ Tensor }) {
  const values = Float32Array.from({ length: ROWS * FEATURES }, (_, i) => Math.sin(i * i));
  const labels = Int32Array.from({ length: ROWS }, (_, row) => {
    const first = values.subarray(row * FEATURES, row * FEATURES + CLASSES);
    return first.indexOf(Math.max(...first));
  });
  return { x: new Tensor('float32', values, [ROWS, FEATURES]), label: new Tensor('int32', labels) };
}

/** It is wide enough for its products to be split between threads. */
function makeNetwork({ GraphBuilder, layers }) {
  const b = new GraphBuilder({ seed: 1 });
  const hidden = b.relu(layers.dense(b, 'hidden', b.input('x', 'float32', ['batch', FEATURES]), { units: 128 }));
  return b.build({ logits: layers.dense(b, 'head', hidden, { units: CLASSES }) });
}

async function train(onnxgrad, options) {
  const { adam, crossEntropy, encodeModel, Executor, loadModel, Trainer } = onnxgrad;
  const data = makeData(onnxgrad);
  const settings = {
    ...options,
    fallback: false,
    loss: crossEntropy({ output: 'logits', target: 'label' }),
    optimizer: adam({ learningRate: 0.01 }),
  };
  const trainer = await Trainer.create(makeNetwork(onnxgrad), settings);
  const { epochs } = await trainer.fit(data, { epochs: 8, batchSize: ROWS, shuffle: false });

  const bytes = encodeModel(await trainer.snapshot());
  const executor = await Executor.create(await loadModel(new File([bytes], 'trained.onnx')), options);
  const logits = [...(await executor.run({ x: data.x })).logits.data];

  const resumed = await Trainer.create(makeNetwork(onnxgrad), settings);
  await resumed.loadCheckpoint(await trainer.encodeCheckpoint());
  const twoSteps = async (one) => [(await one.step(data)).loss, (await one.step(data)).loss];
  const { backend, threads, reasons } = executor;
  const report = { backend, threads, reasons, logits, losses: epochs.map(({ loss }) => loss) };
  Object.assign(report, { next: await twoSteps(trainer), nextResumed: await twoSteps(resumed) });
  for (const one of [trainer, resumed, executor]) one.dispose();
  return report;
}

/** An op from `extend` has to be known to the main entry, and to the adapter. */
async function runCustomOp({ encodeModel, GraphBuilder }, { define, ElementWiseOp, FLOAT, registerOps }, ort) {
  class TripleOp extends ElementWiseOp {
    static definition = define({
      domain: 'com.example',
      type: 'Triple',
      since: [1],
      inputs: ['x: T'],
      outputs: ['y: T'],
      types: { T: FLOAT },
    });

    scalar([x]) {
      return x.mul(3);
    }
  }
  registerOps([TripleOp]);
  const b = new GraphBuilder();
  const bytes = encodeModel(b.build({ y: b.triple(b.input('x', 'float32', [2])) }));
  const session = await ort.InferenceSession.create(bytes, { intraOpNumThreads: 1 });
  return [...(await session.run({ x: new ort.Tensor('float32', [1, -2], [2]) })).y.data];
}

export async function scenario(onnxgrad, extend, ort, options) {
  try {
    return { ...(await train(onnxgrad, options)), tripled: await runCustomOp(onnxgrad, extend, ort) };
  } catch (error) {
    return { error: error.message, code: error.code };
  }
}

/** The test's options are in the query of the page or the worker. */
export const givenOptions = () => JSON.parse(new URLSearchParams(location.search).get('options'));
