import { describe, expect, test } from 'vitest';
import { range } from '../../src/ir/shape.js';
import { verify } from '../../src/ir/verify.js';
import {
  crossEntropy,
  Executor,
  GraphBuilder,
  layers,
  meanSquaredError,
  nextTokenLoss,
  sgd,
  Trainer,
  tensor,
} from '../../src/node.js';
import { swapAxes } from '../../src/ops/core/shape-tools.js';
import { recognize } from '../../src/passes/recognize/index.js';
import { expectClose } from '../ops/harness.js';
import { fixed } from '../ops/record.js';

function typesIn(model): string[] {
  const { graph } = recognize(model.graph) ?? model;
  verify(graph);
  return graph.ops.map(({ definition }) => definition.type);
}

/** What a run and a step give is the same with the stage and without it. */
async function expectSameResults(model, feeds, outputs: string[] = []) {
  const [plain, recognized] = await Promise.all(
    [['recognize'], []].map(async (disable) => {
      const options = { backend: 'wasm', threads: 1, disable } as const;
      using executor = await Executor.create(model, options);
      const { y } = await executor.run(feeds);
      using trainer = await Trainer.create(model, {
        ...options,
        loss: meanSquaredError(),
        optimizer: sgd({ learningRate: 0.1 }),
      });
      const gradients = trainer.trainable.map((name) => `${name}.grad`);
      const step = await trainer.step({ ...feeds, target: fixed(...y.dims) }, { outputs: [...gradients, ...outputs] });
      return { y, ...step.outputs };
    }),
  );
  expectClose(recognized, plain);
}

describe('GELU', () => {
  const raised = (b, x, divisor = Math.SQRT2) => b.add(b.named('curve', b.erf(b.div(x, divisor))), 1);
  const exact = (b, x) => b.mul(b.mul(x, raised(b, x)), 0.5);
  const byTanh = (b, x) =>
    b.mul(b.mul(0.5, x), b.add(1, b.tanh(b.mul(Math.sqrt(2 / Math.PI), b.add(x, b.mul(0.044715, b.pow(x, 3)))))));
  const modelOf = (activation) => {
    const b = new GraphBuilder();
    const x = b.mul(b.input('x', 'float32', ['batch', 5]), b.parameter('w', fixed(5)));
    return b.build({ y: activation(b, x) });
  };

  test.each([exact, byTanh])('becomes one node, with the same results and gradients', async (activation) => {
    const model = modelOf(activation);
    expect(typesIn(model)).toEqual(['Mul', 'Gelu']);
    await expectSameResults(model, { x: fixed(3, 5) });
  });

  test('stays apart where a constant or an operand differs', () => {
    expect(typesIn(modelOf((b, x) => b.mul(b.mul(x, raised(b, x, 1.4)), 0.5)))).not.toContain('Gelu');
    expect(typesIn(modelOf((b, x) => b.mul(b.mul(b.neg(x), raised(b, x)), 0.5)))).not.toContain('Gelu');
  });

  test('stays apart where one of its parts is used or fetched', async () => {
    const reused = (b, x) => {
      const part = raised(b, x);
      return b.add(b.mul(b.mul(x, part), 0.5), part);
    };
    expect(typesIn(modelOf(reused))).not.toContain('Gelu');
    await expectSameResults(modelOf(exact), { x: fixed(3, 5) }, ['curve', 'curve.grad']);
  });
});

test('dequantized blocks become MatMulNBits, with the same results and gradients', async () => {
  const b = new GraphBuilder({ seed: 1 });
  const hidden = layers.dense(b, 'first', b.input('x', 'float32', [3, 5]), { units: 32 });
  const levels = tensor(
    range(0, 32).map((row) => [(row % 16) - 8, 7 - (row % 5), 1]),
    'int4',
  );
  const model = b.build({
    y: b.matMul(hidden, b.dequantizeLinear(levels, fixed(2, 3), undefined, { axis: 0, blockSize: 16 })),
  });
  expect(typesIn(model)).toContain('MatMulNBits');
  await expectSameResults(model, { x: fixed(3, 5) });
});

describe('attention', () => {
  const isHidden = tensor([0, 1, 2].map((row) => [0, 1, 2].map((column) => column > row)));
  const modelOf = (weigh, shape = ['batch', 2, 3, 4]) => {
    const b = new GraphBuilder();
    const x = b.input('x', 'float32', shape);
    const [q, k, v] = ['q', 'k', 'v'].map((name, at) => b.sin(b.mul(x, b.parameter(name, fixed(3, 4 - 3 * (at % 2))))));
    return b.build({ y: b.matMul(weigh(b, q, swapAxes(b, k)), v) });
  };
  const FORMS = {
    plain: (b, q, k) => b.softmax(b.matMul(q, k)),
    'divided, with a bias that is trained': (b, q, k) =>
      b.softmax(b.add(b.parameter('bias', fixed(3, 3)), b.div(b.matMul(q, k), 2))),
    'scaled on both sides, and guarded against NaN': (b, q, k) => {
      const weights = b.softmax(b.add(b.matMul(b.mul(q, 0.7), b.mul(k, 0.7)), fixed(3)));
      return b.where(b.isNaN(weights), 0, weights);
    },
    filled: (b, q, k) => b.cast(b.softmax(b.where(isHidden, -Infinity, b.matMul(q, k))), { to: 'float32' }),
    'with dropout': (b, q, k) => layers.dropout(b, 'dropout', b.softmax(b.matMul(q, k)), { rate: 0.4 }),
    'with queries that all samples share': (b, _, k) =>
      b.softmax(b.matMul(b.parameter('shared', fixed(1, 1, 5, 4)), k)),
  };

  test.each(Object.keys(FORMS))('%s becomes one node, with the same results and gradients', async (name) => {
    const model = modelOf(FORMS[name]);
    expect(typesIn(model).filter((type) => /Attend|MatMul|Softmax/.test(type))).toEqual(['Attend']);
    await expectSameResults(model, { x: fixed(3, 2, 3, 4) });
  });

  test('may have its heads merged with the batch', async () => {
    const model = modelOf(FORMS.filled, ['batch', 3, 4]);
    expect(typesIn(model)).toContain('Attend');
    await expectSameResults(model, { x: fixed(5, 3, 4) });
  });

  test('stays apart over another axis, with a finite filler, or with a bias of a higher rank', () => {
    for (const weigh of [
      (b, q, k) => b.softmax(b.matMul(q, k), { axis: 2 }),
      (b, q, k) => b.softmax(b.where(isHidden, -9, b.matMul(q, k))),
      (b, q, k) => b.softmax(b.add(b.matMul(q, k), fixed(2, 1, 1, 1, 1))),
    ])
      expect(typesIn(modelOf(weigh))).not.toContain('Attend');
  });
});

describe('a large output layer with its cross-entropy', () => {
  const CLASSES = 8192;
  function modelOf(isTied: boolean) {
    const b = new GraphBuilder();
    const table = b.parameter('table', { dims: [CLASSES, 4], init: 'xavier' });
    const hidden = b.gather(table, b.input('input_ids', 'int64', ['batch', 'length']));
    const w = isTied ? b.transpose(table) : b.parameter('w', { dims: [4, CLASSES], init: 'xavier' });
    const product = b.matMul(b.mul(hidden, 50), w);
    return b.build({ logits: isTied ? product : b.add(product, b.parameter('bias', fixed(CLASSES))) });
  }
  const tokens = (length: number, step: number) =>
    tensor(
      [0, 1].map((row) => Array.from({ length }, (_, at) => ((at + row) * step) % 4099)),
      'int64',
    );

  test.each([
    ['tied weights', true, nextTokenLoss()],
    ['a bias', false, crossEntropy({ target: 'labels' })],
  ])('with %s gives the same gradients, in less memory', async (_, isTied, loss) => {
    const [plain, fused] = await Promise.all(
      [['recognize'], []].map(async (disable) => {
        using trainer = await Trainer.create(modelOf(isTied), {
          loss,
          optimizer: sgd({ learningRate: 1e-9 }),
          backend: 'wasm',
          threads: 1,
          disable,
        });
        const outputs = trainer.trainable.map((name) => `${name}.grad`);
        const batchOf = (length: number) => ({ input_ids: tokens(length, 31), labels: tokens(length, 57) });
        const steps = [await trainer.step(batchOf(3), { outputs }), await trainer.step(batchOf(300), { outputs })];
        return { steps, bytes: (await trainer.profile(batchOf(400))).arenaBytes };
      }),
    );
    for (const [at, { loss, gradientNorm, outputs }] of fused.steps.entries()) {
      expect(loss).toBeCloseTo(plain.steps[at].loss, 4);
      expect(gradientNorm / plain.steps[at].gradientNorm).toBeCloseTo(1, 4);
      expectClose(outputs, plain.steps[at].outputs);
    }
    expect(fused.bytes).toBeLessThan(plain.bytes / 2);
  });
});

test('attention inside a branch takes in a scale that is computed, and one that the branch captures', async () => {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [1, 2, 'length', 4]);
  const computed = b.sqrt(b.reciprocal(b.cast(b.slice(b.shape(x), [3], [4]), { to: 'float32' })));
  const [captured, zero] = [b.constant(0.7), b.constant(0)];
  const attend = (inner) => {
    const weights = inner.softmax(inner.matMul(inner.mul(x, captured), inner.mul(swapAxes(inner, x), computed)));
    return [inner.matMul(inner.where(inner.isNaN(weights), zero, weights), x)];
  };
  const [y] = b.if(b.input('flag', 'bool', []), attend, (inner) => [inner.identity(x)]);
  const feeds = { x: fixed(1, 2, 5, 4), flag: tensor(true) };
  using plain = await Executor.create(b.build({ y }), { backend: 'reference', disable: ['recognize'] });
  using fused = await Executor.create(b.build({ y }), { backend: 'wasm' });
  expectClose(await fused.run(feeds), await plain.run(feeds));
  expect((await fused.profile(feeds)).kernels.map(({ kernel }) => kernel)).toContain('attention');
});
