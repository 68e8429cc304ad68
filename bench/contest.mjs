// Times two contestants alternately, so that the machine's moods reach both alike.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

/** Long enough for the other side's threads to stop spinning: LLVM's OpenMP, under PyTorch, goes on for 200 ms. */
const PAUSE_MILLISECONDS = 250;
const ROUND_MILLISECONDS = 250;
/** As a share of the largest checked value. */
const TOLERANCE = 2e-3;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const geometricMean = (values) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

/** Starts a runner, and waits for its first result. */
export async function start({ command, env, ...settings }, job) {
  const child = spawn(command[0], [...command.slice(1), JSON.stringify({ ...job, ...settings })], {
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const closed = once(child, 'close');
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function answer() {
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (line.value.startsWith('{"')) return JSON.parse(line.value);
    }
    await closed;
    throw new Error(`${command.at(-1)} ended without an answer`);
  }
  const runner = {
    ...(await answer()),
    async time() {
      await sleep(PAUSE_MILLISECONDS);
      child.stdin.write(`${ROUND_MILLISECONDS}\n`);
      const { milliseconds, peakMegabytes = runner.peakMegabytes } = await answer();
      // That of training is from its first steps: profiling a step takes a copy of the weights and the optimizer's state.
      if (!job.learningRate) runner.peakMegabytes = peakMegabytes;
      return milliseconds;
    },
    stop() {
      child.stdin.end();
      return closed;
    },
  };
  return runner;
}

/** Where both sides round their activations, single values may land far apart. So this looks at all of them together. */
function checkCloseness(ours, theirs, tolerance) {
  const share = Math.hypot(...theirs.map((value, i) => value - ours[i])) / Math.hypot(...theirs);
  if (!(share <= tolerance) || ours.length !== theirs.length)
    throw new Error(`the results differ by ${share} of their size`);
}

function checkAgreement(ours, theirs) {
  const scale = Math.max(...theirs.map(Math.abs));
  const at = theirs.findIndex((value, i) => !(Math.abs(value - ours[i]) <= TOLERANCE * scale));
  if (at >= 0 || ours.length !== theirs.length)
    throw new Error(`the results differ: ${ours[at]} against ${theirs[at]}`);
}

/** A ratio above 1 means that we are faster. */
export async function contest(us, peer, job, rounds) {
  const runners = [];
  try {
    for (const side of [us, peer]) runners.push(await start(side, job));
    const [ours, theirs] = runners;
    (job.tolerance ? checkCloseness : checkAgreement)(ours.check, theirs.check, job.tolerance);
    const times = [];
    for (let round = 0; round <= rounds; round++) times.push([await ours.time(), await theirs.time()]);
    times.shift(); // The first round warms both up.
    const ratios = times.map(([own, other]) => other / own);
    return {
      ours: { ...ours, milliseconds: median(times.map(([own]) => own)) },
      theirs: { ...theirs, milliseconds: median(times.map(([, other]) => other)) },
      ratio: median(ratios),
      spread: [Math.min(...ratios), Math.max(...ratios)],
    };
  } finally {
    await Promise.all(runners.map((runner) => runner.stop()));
  }
}
