import { mkdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { type Fetcher, firstDivergence } from '../../src/cli/testing/divergence.js';
import { decodeNpy, encodeNpy } from '../../src/data/formats/npy.js';
import { Executor, GraphBuilder, loadModel, type Model, tensor } from '../../src/node.js';
import { decodeTensor, encodeTensor } from '../../src/onnx/tensors.js';
import { linear, onnxgrad, REFERENCE, scratch } from './harness.js';

const { at, put, putModel } = scratch();
const json = async (...args: string[]) => JSON.parse((await onnxgrad(...args, '--json')).out);

const b = new GraphBuilder();
const product = b.matMul(
  b.input('x', 'float32', ['batch', 2]),
  b.parameter(
    'w',
    tensor([
      [1, -2],
      [3, -4],
    ]),
  ),
);
const built = b.build({ y: b.relu(b.neg(product)) });
const model = putModel('model.onnx', built);

test.each(['train', 'inspect', 'run', 'grad', 'draw', 'profile', 'test', 'types', 'backends'])(
  '%s --help has an example',
  async (name) => {
    expect(await onnxgrad(name, '--help')).toMatchObject({
      code: 0,
      out: expect.stringContaining(`Example:\n  onnxgrad ${name}`),
    });
  },
);

test('an error is one line with a code, and the exit code says of which kind', async () => {
  expect(await onnxgrad('inspect', at('missing.onnx'))).toMatchObject({
    code: 3,
    err: expect.stringMatching(/^onnxgrad: .*\[IO_ERROR\]\n$/),
  });
  expect((await json('inspect', put('text.onnx', 'no model'))).error.code).toBe('INVALID_FILE');
  for (const args of [[], ['fly'], ['train', model], ['profile', model, '--threads', '0']])
    expect((await onnxgrad(...args)).code).toBe(2);
});

test('inspect counts parameters, ops and FLOPs', async () => {
  const report = await json(
    'inspect',
    putModel('product.onnx', linear([5], 3)),
    '--dim',
    'batch=4',
    '--backend',
    'wasm',
    '--threads',
    '1',
  );
  expect(report).toMatchObject({
    parameterCount: 15,
    ops: { MatMul: 1 },
    memory: { parameterBytes: 60 },
    trains: { works: true },
  });
  expect(report.runs).toMatchObject({ works: true, flops: 2 * 4 * 5 * 3 });
});

test('inspect names every op that is missing', async () => {
  const bytes = readFileSync(model, 'latin1').replaceAll('Relu', 'Rolu').replaceAll('Neg', 'Nog');
  const result = await onnxgrad('inspect', put('unknown.onnx', Buffer.from(bytes, 'latin1')), ...REFERENCE);
  expect(result).toMatchObject({ code: 4, out: expect.stringMatching(/Runs: no.*Nog.*Rolu.*Trains: no/s) });
});

test('run reads and writes each format, and gives inner values', async () => {
  const [x, y] = [tensor([[1, 1]]), tensor([[0, 6]])];
  const run = (...flags: string[]) => onnxgrad('run', model, ...REFERENCE, ...flags);
  await run('-i', put('in.npy', encodeNpy(tensor([1, 1], 'int64'))), '-o', at('y.pb'));
  expect(decodeTensor(readFileSync(at('y.pb')))).toEqual({ name: 'y', tensor: y });
  await run('-i', `x=${put('in.pb', encodeTensor(x))}`, '-o', at('y.npy'));
  expect(decodeNpy(readFileSync(at('y.npy')))).toEqual(y);
  const inner = await json(
    'run',
    model,
    '-i',
    put('in.json', '{"x": [[1, 1]]}'),
    '--output',
    product.name,
    ...REFERENCE,
  );
  expect(inner).toEqual({ [product.name]: { type: 'float32', dims: [1, 2], data: [4, -6] } });
  expect((await run()).err).toContain('Nothing feeds the input "x"');
  expect((await run('-i', at('in.npy'), '-o', at('in.npy'))).code).toBe(2);
});

test('run frees a batch size that is baked in', async () => {
  const fixed = new GraphBuilder();
  const path = putModel(
    'fixed.onnx',
    fixed.build({ y: fixed.neg(fixed.reshape(fixed.input('x', 'float32', [1, 2, 1]), [1, 2])) }),
  );
  const { y } = await json('run', path, '-i', put('rows.json', '[[1, 2], [3, 4], [5, 6]]'), ...REFERENCE);
  expect(y).toMatchObject({ dims: [3, 2], data: [-1, -2, -3, -4, -5, -6] });
});

test('grad writes a model that gives the gradient', async () => {
  await onnxgrad('grad', model, '--wrt', 'x', '-o', at('grad.onnx'));
  const result = await json('run', at('grad.onnx'), '-i', put('x.json', '[[1, 1]]'), 'y.grad=1', ...REFERENCE);
  expect(result['x.grad'].data).toEqual([2, 4]);
  expect((await onnxgrad('draw', at('grad.onnx'), '--format', 'dot')).out).toMatch(/MatMul gradient.*class="backward"/);
});

test('profile writes a trace of the kernels that it lists', async () => {
  const { kernels } = await json('profile', model, '--train', '--trace', at('trace.json'), ...REFERENCE);
  expect(kernels.length).toBeGreaterThan(3);
  expect(JSON.parse(readFileSync(at('trace.json'), 'utf8')).traceEvents).toHaveLength(kernels.length);
  expect((await onnxgrad('profile', model, '--top', '1', ...REFERENCE)).out).toMatch(
    /kernel +ms +share.*more.*No fallbacks/s,
  );
});

test('test passes a right case, and says where a wrong one differs', async () => {
  for (const [name, last] of [
    ['right', 6],
    ['wrong', 6.1],
  ] as const) {
    mkdirSync(at(`cases/${name}/test_data_set_0`), { recursive: true });
    putModel(`cases/${name}/model.onnx`, built);
    put(`cases/${name}/test_data_set_0/input_0.pb`, encodeTensor(tensor([[1, 1]])));
    put(`cases/${name}/test_data_set_0/output_0.pb`, encodeTensor(tensor([[0, last]])));
  }
  const result = await onnxgrad('test', at('cases'), '--backend', 'wasm,reference', '--threads', '1');
  expect(result).toMatchObject({
    code: 1,
    out: expect.stringMatching(/^FAIL wrong\n.*first at \[0, 1\]: 6 against 6.*1 passed, 1 failed/s),
  });
  expect((await onnxgrad('test', at('cases'), '--rtol', '0.1', ...REFERENCE)).code).toBe(0);
  expect((await onnxgrad('test', at('cases'), '--only', 'none')).code).toBe(2);
});

test('the first node that differs is named, and not those after it', async () => {
  const right: Model = await loadModel(model);
  const executors = await Promise.all(
    [
      right,
      right.withParameters({
        w: tensor([
          [1, -2],
          [3, -5],
        ]),
      }),
    ].map((one) => Executor.create(one, { backend: 'reference' })),
  );
  const [good, bad] = executors.map(
    (executor): Fetcher =>
      (feeds, outputs) =>
        executor.run(feeds, { outputs }),
  );
  const [feeds, tolerance] = [{ x: tensor([[1, 1]]) }, { rtol: 1e-3, atol: 0 }];
  expect(await firstDivergence(right, feeds, [good, bad], tolerance)).toMatchObject({ op: 'MatMul' });
  expect(await firstDivergence(right, feeds, [good, good], tolerance)).toBeUndefined();
});

test('draw folds the scopes of a deep model, and tells the parts of a step apart', async () => {
  const deep = new GraphBuilder();
  let x = deep.input('x', 'float32', ['batch', 2]);
  for (let i = 0; i < 12; i++) {
    x = deep.scope(`block${i}`, () =>
      deep.add(
        x,
        deep.relu(
          deep.matMul(
            x,
            deep.parameter(
              'w',
              tensor([
                [1, 0],
                [0, 1],
              ]),
            ),
          ),
        ),
      ),
    );
  }
  const path = putModel('deep.onnx', deep.build({ y: x }));
  const count = async (kind: string, ...flags: string[]) =>
    (await onnxgrad('draw', path, ...flags)).out.split(`class="${kind}"`).length - 1;
  expect([await count('forward'), await count('forward', '--open', 'block3'), await count('forward', '--all')]).toEqual(
    [12, 14, 36],
  );
  for (const kind of ['forward', 'backward', 'update']) expect(await count(kind, '--show', 'step')).toBe(13);
  expect(await count('port', '--show', 'grad', '--format', 'dot')).toBe(15);
});

test('names stay text in SVG, DOT, TypeScript and the terminal', async () => {
  const odd = new GraphBuilder();
  const name = '<b>&lt;"\\N*/\x1b[2J\n\u2028';
  const path = putModel('odd.onnx', odd.build({ y: odd.abs(odd.input(name, 'float32', ['*/ n'])) }));
  expect((await onnxgrad('draw', path)).out).toContain('&#60;b&#62;&#38;lt;&#34;\\N*/\\x1b[2J\\x0a');
  expect((await onnxgrad('draw', path, '--format', 'dot')).out).toContain('"<b>&amp;lt;\\"\\\\N*/\\\\x1b[2J\\\\x0a');
  expect((await onnxgrad('types', path)).out).toContain(
    '/** float32[*\\/ n] */\n  readonly "<b>&lt;\\"\\\\N*/\\u001b[2J\\n\\u2028": ',
  );
  expect((await onnxgrad('inspect', path, ...REFERENCE)).out).not.toContain('\x1b');
});

test('backends tries each, and gives a remedy for those that fail', async () => {
  const report = await json('backends');
  expect(report.backends.map(({ name }: { name: string }) => name)).toEqual(['native', 'wasm', 'webgpu', 'reference']);
  expect(report.auto).toBe(report.backends[0].works ? 'native' : 'wasm');
  for (const { works, remedy } of report.backends) expect(!!remedy).toBe(!works);
});
