// Two ranks of one thread against one, and against PyTorch's DistributedDataParallel. Then what a cluster might reach.
import { contest, median, start } from './contest.mjs';
import { KEEP_MEMORY, onnxgrad, STEPS } from './suites.mjs';
import { here, PYTHON } from './workloads.mjs';

const LAUNCHER = (process.env.MPIRUN ?? 'mpirun').split(' ');

const [, cnn, , minilm] = STEPS;
const lora = { title: `${minilm.title}, LoRA`, make: () => ({ ...minilm.make(), loraRank: 8 }) };

const alone = onnxgrad('native');
const onTwo = (side) => ({ ...side, command: [...LAUNCHER, '-n', '2', ...side.command], ranks: 2 });
const PEERS = {
  'one rank': alone,
  DistributedDataParallel: onTwo({ command: [PYTHON, here('python/distributed.py')], env: KEEP_MEMORY }),
};

export async function timeRanks(only, rounds) {
  for (const { title, make } of [cnn, lora]) {
    for (const [name, peer] of Object.entries(PEERS)) {
      const label = `${title}, against ${name}`;
      if (!only.test(label)) continue;
      const { ours, theirs, ratio, spread } = await contest(onTwo(alone), peer, { ...make(), threads: 1 }, rounds);
      const times = `${ours.milliseconds.toFixed(1)} ms against ${theirs.milliseconds.toFixed(1)}`;
      console.log(`  ${label}: ${ratio.toFixed(2)}× (${spread.map((end) => end.toFixed(2)).join('–')})  ${times}`);
    }
  }
}

/** Assumed, and not measured: each machine takes the benchmark's batch, this many times as fast as one thread. */
const SPEED_OF_A_MACHINE = 8;
const NETWORKS = [
  { gigabits: 10, latencyMilliseconds: 0.05 },
  { gigabits: 100, latencyMilliseconds: 0.005 },
];
const MACHINES = [2, 8, 64];

/** A sum sends each byte twice. It has 2 log n rounds, and each of a step's two meetings has log n. */
function speedUp(milliseconds, bytes, machines, { gigabits, latencyMilliseconds }) {
  const work = milliseconds / SPEED_OF_A_MACHINE;
  const sending = (2 * (1 - 1 / machines) * bytes * 8) / (gigabits * 1e6);
  return (machines * work) / (work + sending + 4 * Math.log2(machines) * latencyMilliseconds);
}

export async function estimateScaling(only, rounds) {
  console.log(`An estimate of the rows in a second on ${MACHINES.join(', ')} machines, against one:`);
  for (const { title, make } of [...STEPS, lora].filter((work) => only.test(`${work.title}, estimate`))) {
    const runner = await start(alone, { ...make(), threads: 1 });
    const times = [];
    while (times.length < rounds) times.push(await runner.time());
    await runner.stop();
    const [milliseconds, bytes] = [median(times), runner.gradientBytes];
    const columns = NETWORKS.map((network) => {
      const ratios = MACHINES.map((machines) => speedUp(milliseconds, bytes, machines, network).toFixed(1));
      return `${network.gigabits} Gbit/s: ${ratios.join(', ')}`;
    });
    console.log(`  ${title}: ${milliseconds.toFixed(1)} ms, ${(bytes / 1e6).toFixed(2)} MB. ${columns.join('. ')}`);
  }
}
