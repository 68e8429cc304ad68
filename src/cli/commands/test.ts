/** `onnxgrad test`: runs cases against their expected outputs, and two backends against each other. */
import { basename, join, resolve } from 'node:path';
import { fail, quote } from '../../ir/errors.js';
import { type BackendName, Executor, GraphBuilder, loadModel, OnnxgradError, type RunOptions } from '../../node.js';
import { EXIT } from '../exit-codes.js';
import type { Terminal } from '../terminal.js';
import { dataSetsOf, findCases, MODEL_FILE, readValues, toleranceOf } from '../testing/cases.js';
import { differenceOf, type Tolerance } from '../testing/compare.js';
import { type Divergence, type Fetcher, firstDivergence } from '../testing/divergence.js';

interface TestFlags extends Partial<Tolerance>, Pick<RunOptions, 'threads' | 'fallback'> {
  readonly backend?: readonly BackendName[];
  readonly only?: RegExp;
  readonly skip?: RegExp;
  readonly json?: boolean;
}

interface Outcome {
  readonly failures: string[];
  divergence?: Divergence;
}

async function runSets(folder: string, flags: TestFlags, executors: Executor[], outcome: Outcome): Promise<void> {
  const { threads, fallback, backend: backends = ['auto'] } = flags;
  const model = await loadModel(join(folder, MODEL_FILE));
  const usual = await toleranceOf(folder);
  const tolerance = { rtol: flags.rtol ?? usual.rtol, atol: flags.atol ?? usual.atol };
  for (const backend of backends) executors.push(await Executor.create(model, { backend, threads, fallback }));
  const fetchers = executors.map(
    (executor): Fetcher =>
      (feeds, outputs) =>
        executor.run(feeds, { outputs }),
  );
  for (const set of dataSetsOf(folder)) {
    const feeds = Object.fromEntries(await readValues(join(folder, set), 'input', model.inputs));
    const expected = await readValues(join(folder, set), 'output', model.outputs);
    if (expected.size === 0 && executors.length === 1)
      fail('INVALID_DATA', `${set} has no output_N.pb to compare with.`);
    const results = [];
    for (const executor of executors) {
      const result = await executor.run(feeds);
      results.push(result);
      for (const [name, wanted] of expected) {
        const difference = Object.hasOwn(result, name)
          ? differenceOf(result[name], wanted, tolerance)
          : 'the model has no such output';
        if (difference) outcome.failures.push(`${set}, ${quote(name)} on ${executor.backend}: ${difference}`);
      }
    }
    const [left, right] = results;
    if (right && model.outputs.some(({ name }) => differenceOf(left[name], right[name], tolerance))) {
      outcome.divergence = await firstDivergence(model, feeds, [fetchers[0], fetchers[1]], tolerance);
      outcome.failures.push(
        `${set}: ${backends.join(' and ')} first differ at ${outcome.divergence?.message ?? 'the outputs'}`,
      );
    }
    if (outcome.failures.length > 0) return;
  }
}

async function runCase(folder: string, flags: TestFlags): Promise<Outcome> {
  const [executors, outcome]: [Executor[], Outcome] = [[], { failures: [] }];
  try {
    await runSets(folder, flags, executors, outcome);
  } catch (error) {
    outcome.failures.push(error instanceof OnnxgradError ? `${error.message} [${error.code}]` : String(error));
  } finally {
    for (const executor of executors) executor.dispose();
  }
  return outcome;
}

export async function test(terminal: Terminal, folders: readonly string[], flags: TestFlags): Promise<number> {
  if ((flags.backend?.length ?? 1) > 2) fail('INVALID_ARGUMENT', '--backend takes one backend, or two.');
  // A backend that cannot start is one error, and not a failure of each case.
  const b = new GraphBuilder();
  const probe = b.build({ y: b.abs(b.input('x', 'float32', [])) });
  for (const backend of flags.backend ?? []) (await Executor.create(probe, { backend, threads: 1 })).dispose();
  const cases = folders
    .flatMap(findCases)
    .map((folder) => ({ name: basename(resolve(folder)), folder }))
    .filter(({ name }) => (flags.only?.test(name) ?? true) && !flags.skip?.test(name));
  if (cases.length === 0)
    fail('INVALID_ARGUMENT', `No case was found or chosen. A case is a folder with ${MODEL_FILE}.`);

  const results = [];
  for (const { name, folder } of cases) {
    const outcome = await runCase(folder, flags);
    results.push({ name, folder, passed: outcome.failures.length === 0, ...outcome });
    if (!flags.json && outcome.failures.length > 0) terminal.print([`FAIL ${name}`, ...outcome.failures].join('\n  '));
  }
  const passed = results.filter((result) => result.passed).length;
  const failed = results.length - passed;
  if (flags.json) terminal.json({ passed, failed, cases: results });
  else terminal.print(`${passed} passed, ${failed} failed`);
  return failed > 0 ? EXIT.different : EXIT.done;
}
