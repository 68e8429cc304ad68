import { describe, expect, test } from 'vitest';
import { verify } from '../../src/ir/verify.js';
import { Executor, GraphBuilder, meanSquaredError, sgd, Trainer } from '../../src/node.js';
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
