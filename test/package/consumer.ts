/**
 * A strict program that `npm run check:install` compiles against the installed package. It never runs. Its exports
 * have inferred types, which the compiler must be able to name in a declaration file.
 */
import * as og from 'onnxgrad';
import * as extend from 'onnxgrad/extend';
import * as ort from 'onnxgrad/ort';

export const b = new og.GraphBuilder();
export const x = b.input('x', 'float32', ['batch', 2]);
export const data = og.tensor([[1, 2]]);
export const model = b.build({ y: b.abs(og.layers.dense(b, 'dense', x, { units: 2 })) }, { inputs: { x } });
export const executor = await og.Executor.create(model);
export const optimizer = og.adamw({ learningRate: og.cosineDecay(0.1, { updates: 9 }), groups: [] });
export const trainer = await og.Trainer.create(model, { loss: og.meanSquaredError(), optimizer });

export const results = await executor.run({ x: data });
// @ts-expect-error: no such input
await executor.run({ z: data });
// @ts-expect-error: one input too many
executor.runSync({ x: data, z: data });
// @ts-expect-error: no such output
results.z;
// @ts-expect-error: the model's input is missing
await trainer.step({ z: data, target: data });
// @ts-expect-error: a snapshot keeps the model's types
await (await og.Executor.create(await trainer.snapshot())).run({ z: data });
// @ts-expect-error: Softmax has no such attribute
b.softmax(x, { axes: [1] });
// @ts-expect-error: internal members are not published
model.graph;

export const valueType = x.type;
export const values = data.toArray();
export const wide = new og.Tensor('int64', [1n]).toArray();
export const elements = results.y.data;
export const nested = results.y.toArray();
export const ports = model.inputs;
export const parameters = model.parameters;
export const fallbacks = executor.fallbacks;
export const profile = await executor.profile({ x: data });
export const kernels = profile.kernels;
export const history = await trainer.fit({ x: data, target: data }, { metrics: { error: og.meanAbsoluteError() } });
export const scores = await trainer.evaluate({ x: data, target: data });
export const step = await trainer.exportStep();
export const check = await og.checkGradients(model, { x: data });
export const loaded = await og.loadModel(og.encodeModel(model));
export const backward = og.differentiate(model, { of: ['y'] });
export const extended = og.extendModel(model, (b, { y }) => ({ z: b.relu(y) }));
export const loss = (b: og.GraphBuilder, { y }: og.Values) => b.reduceMean(y);
export const session = await ort.InferenceSession.create(og.encodeModel(model));
export const theirs = await executor.run({ x: new ort.Tensor('float32', [1, 2], [1, 2]) });

/** A model with types of its own goes wherever a plain one does. */
export const plain: og.Model = model;

export class ScaleOp extends extend.Op<typeof ScaleOp.definition> {
  static readonly definition = extend.define({
    domain: 'com.example',
    type: 'Scale',
    since: [1],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: extend.FLOAT },
    attributes: { by: extend.attribute.float(extend.REQUIRED), mode: extend.attribute.oneOf('a', 'b')('a') },
  });

  override setup({ x }: extend.Inputs<ScaleOp>) {
    return [extend.tensorType(x.dtype, x.shape)];
  }

  override getGradOps() {
    return [new ScaleGradOp(this)];
  }
}

export class ScaleGradOp extends extend.GradOp<ScaleOp> {
  override gradInputInfo() {
    return { dy: extend.gradOut(0), y: extend.optional(extend.forwardOut(0)) };
  }

  override gradOutToNonGradIn() {
    return [0];
  }

  override expand(b: og.GraphBuilder, { dy }: extend.GradInputs<ScaleGradOp>) {
    return [b.mul(dy, this.attrs.by)];
  }
}

declare module 'onnxgrad/extend' {
  interface OpMethods extends extend.MethodsOf<[typeof ScaleOp]> {}
}
export const scaled = b.scale(x, { by: 2 });
// @ts-expect-error: a required attribute is missing
b.scale(x);
