import { readdirSync } from 'node:fs';
import ort from 'onnxruntime-node';
import { beforeAll, expect, test } from 'vitest';
import { RowStore } from '../../src/cli/tasks/row-store.js';
import { loadModel, tensor } from '../../src/node.js';
import { onnxgrad, REFERENCE, reported, scratch } from './harness.js';

const { at, put, folder } = scratch();
const QUICK = ['--hidden', '8', '--lr', '0.03', '-e', '12', ...REFERENCE];
const PLANS = ['Basic', 'Gold', 'Family'];
/** One leaves from the gold plan, or after many calls. The bill follows from both. */
const ROWS = Array.from({ length: 90 }, (_, i) => {
  const calls = (i * 7) % 10 < 5 ? 1000.5 + i : 3000.5 + i;
  return {
    id: i,
    name: `Customer ${i}`,
    calls,
    age: i % 9 === 4 ? null : 20 + (i % 37),
    plan: PLANS[i % 3],
    bill: 1e5 + 10 * calls + 5000 * (i % 3),
    churn: i % 3 === 1 || calls > 2000 ? 'yes' : 'no',
  };
});
const csv = (rows: object[], delimiter = ',', spell = (cell: unknown) => String(cell ?? '')) =>
  [Object.keys(rows[0]), ...rows.map((row) => Object.values(row).map(spell))]
    .map((cells) => cells.join(delimiter))
    .join('\n');
const data = put('data.csv', csv(ROWS));
const model = at('churn.onnx');
const train = (file: string, out: string, ...flags: string[]) =>
  onnxgrad('train', '-d', file, '--target', 'churn', '--ignore', 'bill', '-o', out, '--json', ...QUICK, ...flags);
const predict = (...args: string[]) => reported('predict', ...args, ...REFERENCE);

let first: Awaited<ReturnType<typeof train>>;
beforeAll(async () => {
  first = await train(data, model);
});

test('with no model, it builds one, learns, and reports on the rows that it held out', async () => {
  expect(first.err).toMatch(/"id", which names the rows.*\n.*"name": its 90 different texts/);
  const { classes, heldOut } = JSON.parse(first.out);
  expect(classes).toEqual(['no', 'yes']);
  expect(heldOut).toMatchObject({
    rows: 18,
    accuracy: 1,
    confusion: [
      [6, 0],
      [0, 12],
    ],
  });
  expect((await predict(model, data)).map(({ label }) => label)).toEqual(ROWS.map(({ churn }) => churn));
});

test('onnxruntime gives the same from the raw cells, with a gap and an unseen category', async () => {
  const rows = put('new.csv', 'PLAN,Age,calls\ngold,,1200\nStudent,30,1900\n');
  const result = await onnxgrad('predict', model, rows, '--json', ...REFERENCE);
  expect(result.err).toMatch(/row 3, column "PLAN" holds "Student", which the model was not trained on/);
  const session = await ort.InferenceSession.create(model);
  const { probabilities } = await session.run({
    calls: new ort.Tensor('float32', [1200, 1900], [2, 1]),
    age: new ort.Tensor('float32', [Number.NaN, 30], [2, 1]),
    plan: new ort.Tensor('string', ['Gold', 'Student'], [2, 1]),
  });
  const theirs = Array.from(probabilities.data, (p) => expect.closeTo(p, 5));
  expect(JSON.parse(result.out).flatMap((one) => Object.values(one.probabilities))).toEqual(theirs);
  const run = await reported(
    'run',
    model,
    '-i',
    put('exact.csv', 'plan,age,calls\nGold,,1200\nStudent,30,1900'),
    ...REFERENCE,
  );
  expect(run.probabilities.data).toEqual(theirs);
});

const german = (cell: unknown) => (typeof cell === 'number' ? cell.toLocaleString('de-DE') : String(cell ?? 'NA'));
const shouting = ROWS.map((row, i) =>
  i % 7 === 6 ? { ...row, plan: ` ${row.plan.toUpperCase()}`, churn: row.churn.toUpperCase() } : row,
);
test.each([
  ['german.csv', `Customers\n\n${csv(ROWS, ';', german)}\n;;;;;;\n`],
  ['shouting.csv', csv(shouting)],
  ['rows.jsonl', ROWS.map((row) => JSON.stringify(row)).join('\n')],
  ['unanswered.csv', csv([{ ...ROWS[0], calls: 1e9, plan: 'Other', churn: null }, ...ROWS])],
])('%s gives the same weights as the clean file', async (name, content) => {
  expect(await train(put(name, content), at('same.onnx'))).toMatchObject({ code: 0 });
  expect((await loadModel(at('same.onnx'))).parameters).toEqual((await loadModel(model)).parameters);
});

test('nothing of the held-out rows gets into the model', async () => {
  const wild = put('wild.csv', csv(ROWS.map((row) => ({ ...row, calls: 1e7, plan: 'Other' }))));
  await train(data, at('alone.onnx'), '--split', '0');
  await train(data, at('beside.onnx'), '--validation', wild);
  expect(await predict(at('beside.onnx'), data)).toEqual(await predict(at('alone.onnx'), data));
});

test('a number is predicted in its own unit, and the errors are those of the predictions', async () => {
  const args = ['-d', data, '--validation', data, '--target', 'bill', '--columns', 'calls,plan', '-o', at('bill.onnx')];
  const { heldOut } = await reported('train', ...args, ...QUICK);
  const errors = (await predict(at('bill.onnx'), data)).map(({ value }, i) => value - ROWS[i].bill);
  expect(heldOut.meanAbsoluteError).toBeCloseTo(errors.reduce((sum, x) => sum + Math.abs(x), 0) / 90, 1);
  expect(heldOut.rootMeanSquaredError).toBeCloseTo(Math.hypot(...errors) / Math.sqrt(90), 1);
  expect(heldOut.r2).toBeGreaterThan(0.98);
});

test('a row of sums and a column with a unit are pointed out', async () => {
  const rows = Array.from({ length: 30 }, (_, i) => `${i % 2 ? 'a' : 'b'},${i} kg,${i},${2 * i}`);
  const file = put('sheet.csv', ['shop,weight,size,price', ...rows, 'Total,,435,870'].join('\n'));
  const { err } = await onnxgrad('train', '-d', file, '--target', 'price', '-e', '1', '-o', at('s.onnx'), ...REFERENCE);
  expect(err).toContain('row 32 looks like a sum of the others');
  expect(err).toContain('"weight": its cells, such as "0 kg", have a unit');
});

test('a run that is resumed ends with the same weights, and other data is refused', async () => {
  const flags = ['--schedule', 'constant', '--checkpoint', at('run.checkpoint'), '--resume'];
  await train(data, at('whole.onnx'), '--schedule', 'constant', '-e', '3');
  await train(data, at('parts.onnx'), ...flags, '-e', '1');
  const other = put('other.csv', csv(ROWS.toReversed()));
  expect((await train(other, at('parts.onnx'), ...flags, '-e', '3')).err).toContain('CHECKPOINT_MISMATCH');
  expect((await train(data, at('parts.onnx'), ...flags, '-e', '3')).err).toContain('Resuming after 3 steps');
  expect((await loadModel(at('parts.onnx'))).parameters).toEqual((await loadModel(at('whole.onnx'))).parameters);
});

test('a saved network trains on, with its own columns and classes', async () => {
  const more = put('more.csv', csv(ROWS.map(({ churn, plan, age, calls }) => ({ churn, plan, age, calls }))));
  const { epochs } = await reported('train', model, '-d', more, '-e', '1', '-o', at('more.onnx'), ...REFERENCE);
  expect(epochs[0].metrics.accuracy).toBe(1);
  expect((await predict(at('more.onnx'), data))[1].label).toBe('yes');
});

test('few whole numbers are classes in their own order, and a column may be called as the output is', async () => {
  const rows = ROWS.map(({ calls }, i) => ({ probabilities: calls, target: [10, 2, '2.0', 1][i % 4] }));
  const file = put('numbered.csv', csv(rows));
  expect((await reported('train', '-d', file, '-o', at('n.onnx'), ...QUICK, '-e', '1')).classes).toEqual([
    '1',
    '2',
    '10',
  ]);
  expect(await predict(at('n.onnx'), file)).toHaveLength(90);
});

test.each<[string, string[], RegExp]>([
  [csv(ROWS.with(70, { ...ROWS[70], calls: 'many' })), [], /row 72, column "calls" holds "many", which is no number/],
  [csv(ROWS.map((row) => ({ ...row, churn: 'no' }))), [], /has only "no"/],
  [csv(ROWS), ['--classes', 'no,maybe'], /row 3, column "churn" holds "yes", which is none of the classes/],
  [csv(ROWS), ['--scale', '2'], /--scale is not for/],
  [csv(ROWS), ['--columns', 'cals'], /no column "cals", for --columns. Choose from "calls"/],
])('bad input is refused with its cause (%#)', async (content, flags, message) => {
  expect((await train(put('bad.csv', content), at('bad.onnx'), ...flags)).err).toMatch(message);
});

test('a missing target or column is asked for', async () => {
  expect((await onnxgrad('train', '-d', data, '-o', at('bad.onnx'))).err).toMatch(/with --target/);
  expect(await onnxgrad('predict', model, put('few.csv', 'calls,plan\n1,Gold'))).toMatchObject({
    code: 3,
    err: expect.stringMatching(/no column "age"/),
  });
});

test('rows past the memory go through a file that leaves no trace, and a sorted table is mixed', async () => {
  const before = readdirSync(folder);
  const count = 300_001;
  const store = new RowStore(2, folder, 1000);
  for (let i = 0; i < count; i++) store.add(Float32Array.of(i, -i));
  expect(readdirSync(folder)).toEqual(before);
  const collate = (rows) => ({ x: tensor(rows.map(([a, b]) => (a === -b ? a : Number.NaN))) });
  const seen: number[][] = [];
  for await (const { x } of (await store.examples().batches({ batchSize: 1000, collate })).read(1, 0, 5))
    seen.push([...x.data]);
  store.dispose();
  expect(
    Float32Array.from(seen.flat())
      .sort()
      .findIndex((x, i) => x !== i),
  ).toBe(-1);
  expect(seen.flat()).toHaveLength(count);
  expect(Math.max(...seen[0])).toBeGreaterThan(290_000);
  expect(Math.min(...seen[299])).toBeLessThan(10_000);
});
