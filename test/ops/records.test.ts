/** Every check that an op gets from its records. `vitest run test/ops/records -t '^Conv '` runs one op's. */

import { describe, expect, test } from 'vitest';
import { broadcastTo, numbersOf, tensorOf } from '../../src/ir/tensor-tools.js';
import { verify } from '../../src/ir/verify.js';
import { checkGradients, encodeModel, loadModel, tensor } from '../../src/node.js';
import { OPTIMIZATIONS } from '../../src/passes/optimize.js';
import { allRecords } from './all-records.js';
import { expectClose, instantiate, run, withGradients } from './harness.js';
import { expectRightTangents, expectTransposedGradient } from './tangents.js';

const reload = async (model) => loadModel(encodeModel(model));

function expectedTensor(expected, feeds, { type, dims }) {
  if (typeof expected !== 'function') return tensor(expected, type);
  const columns = Object.values(feeds).map((feed) => numbersOf(broadcastTo(feed, dims)));
  const values = Array.from(columns[0], (_, i) => expected(...columns.map((column) => column[i])));
  return tensorOf(type, values, dims);
}

async function expectRightSlopes(model, feeds, ports) {
  const { slopes } = await checkGradients(model, feeds, { ...ports, tolerance: 1e-5 });
  expect(slopes.filter(({ passed }) => !passed)).toEqual([]);
}

for (const record of allRecords) {
  describe(`${record.op} ${record.title ?? ''}`.trim(), () => {
    if (record.expected !== undefined) {
      test('gives what is expected', async () => {
        const { model, feeds } = instantiate(record);
        const { y0 } = await run(model, feeds);
        expectClose(y0, expectedTensor(record.expected, feeds, y0));
      });
    }

    test.each(['wasm', 'native'])('agrees with the reference on %s', async (backend) => {
      const { model, feeds } = await withGradients(instantiate(record));
      expectClose(await run(model, feeds, { backend }), await run(model, feeds));
    });

    test('agrees with the reference with every optimization off', async () => {
      const { model, feeds } = await withGradients(instantiate(record));
      expectClose(await run(model, feeds, { backend: 'native', disable: OPTIMIZATIONS }), await run(model, feeds));
    });

    test('is the same once saved and loaded', async () => {
      const { model, feeds } = instantiate(record);
      expectClose(await run(await reload(model), feeds), await run(model, feeds));
    });

    if (record.inputs.some((input) => 'range' in input)) {
      test('is the same with named dimensions, also its saved gradient', async () => {
        const fixed = await withGradients(instantiate(record));
        const { model, feeds } = await withGradients(instantiate(record, { symbolic: true }));
        verify(model.graph);
        const want = await run(fixed.model, feeds);
        expectClose(await run(model, feeds), want);
        expectClose(await run(await reload(model), feeds), want);
      });

      test('has the same gradient where the rank of its first input is unknown', async () => {
        const fixed = await withGradients(instantiate(record));
        const { model, feeds } = await withGradients(instantiate(record, { ranked: false }));
        expectClose(await run(model, feeds), await run(fixed.model, feeds));
      });

      test.skipIf(record.noFiniteDifferences)('matches finite differences at the first and second order', async () => {
        const first = instantiate(record);
        const { model, feeds, of, wrt, isDifferentiable } = first;
        if (!isDifferentiable) return expect(of).toEqual([]);
        await expectRightSlopes(model, feeds, { of, wrt });
        const second = await withGradients(first);
        const gradients = (names) => names.map((name) => `${name}.grad`);
        await expectRightSlopes(second.model, second.feeds, { of: gradients(wrt), wrt: [...wrt, ...gradients(of)] });
      });

      test.skipIf(record.noFiniteDifferences)('has a tangent that matches finite differences', async () => {
        const instance = instantiate(record);
        if (instance.isDifferentiable) await expectRightTangents(instance);
      });

      test('has a saved tangent that is the transpose of its gradient, with named dimensions', async () => {
        const instance = instantiate(record, { symbolic: true });
        if (instance.isDifferentiable) await expectTransposedGradient(instance);
      });
    }
  });
}
