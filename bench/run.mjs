// npm run bench -- [suite...] [--threads 1,2] [--only REGEX] [--rounds N] [--eager] [--cases FOLDER]
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { contest, geometricMean } from './contest.mjs';
import { timeHead } from './head.mjs';
import { estimateScaling, timeRanks } from './mpi.mjs';
import { measurePeak } from './peak.mjs';
import { timeStartUp } from './start-up.mjs';
import { suites } from './suites.mjs';
import { buildWithGcc } from './with-gcc.mjs';
import { here, PYTHON } from './workloads.mjs';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    threads: { type: 'string', default: '1,2' },
    only: { type: 'string', default: '' },
    rounds: { type: 'string', default: '7' },
    eager: { type: 'boolean' },
    cases: { type: 'string' },
  },
});
const all = { ...suites(values), 'start-up': [], head: [], mpi: [] };

function chooseSuites() {
  const unknown = positionals.find((name) => !Object.hasOwn(all, name));
  if (unknown) throw new Error(`There is no suite "${unknown}". Choose from ${Object.keys(all).join(', ')}.`);
  if (positionals.length > 0) return positionals;
  if (spawnSync(PYTHON, ['-c', 'import torch']).status === 0)
    return Object.keys(all).filter((name) => !/^(gpu|mpi)$/.test(name));
  console.log(
    `${PYTHON} has no PyTorch, which exports the models, so only MatMul is timed. Set PYTHON to one that has.`,
  );
  return ['matmul', 'cases'];
}

const short = (number) => number.toPrecision(3).replace(/.*e\+.*/, (text) => String(Number(text)));

async function runTable({ us, peer, work }, threads, peak) {
  const chosen = work.filter(({ title }) => new RegExp(values.only).test(title));
  if (chosen.length === 0) return;
  console.log(`\n${us.backend} against ${peer.name}, ${threads} thread${threads > 1 ? 's' : ''}`);
  const ratios = [];
  for (const { title, make } of chosen) {
    try {
      const job = { ...(await make()), threads };
      const { ours, theirs, ratio, spread } = await contest(us, peer, job, Number(values.rounds));
      const share = ours.flops / ours.milliseconds / 1e6 / (peak * threads);
      const remarks = [
        `${short(ours.milliseconds)} ms against ${short(theirs.milliseconds)}`,
        us.backend !== 'webgpu' && share > 0 && `${Math.round(100 * share)}% of peak`,
        (job.checkedSteps || job.showsMemory) &&
          `${Math.round(ours.peakMegabytes)} MB against ${Math.round(theirs.peakMegabytes)}`,
        theirs.note,
      ];
      console.log(
        `  ${title.padEnd(20)} ${ratio.toFixed(2)}× (${spread.map((end) => end.toFixed(2)).join('–')})  ${remarks.filter(Boolean).join(', ')}`,
      );
      ratios.push(ratio);
    } catch (error) {
      console.log(`  ${title.padEnd(20)} failed: ${error.message}`);
      process.exitCode = 1;
    }
  }
  if (ratios.length > 1) console.log(`  ${'geometric mean'.padEnd(20)} ${geometricMean(ratios).toFixed(2)}×`);
}

const names = chooseSuites();
if (!existsSync(here('node_modules'))) execFileSync('npm', ['ci'], { cwd: here('.'), stdio: 'inherit' });
if (names.includes('gcc')) buildWithGcc();
const { gigaflops, target } = await measurePeak();
console.log(
  `${cpus()[0].model.trim()}, ${target}, ${Math.round(gigaflops)} GFLOP/s a core at most. Node ${process.versions.node}.`,
);
console.log('Each ratio is how many times faster we are: the median of the rounds, and their least and greatest.');
for (const name of names) {
  if (name === 'mpi') {
    console.log('\n== mpi');
    for (const part of [timeRanks, estimateScaling]) await part(new RegExp(values.only), Number(values.rounds));
  }
  if (name === 'start-up' || name === 'head' || all[name].length > 0) console.log(`\n== ${name}`);
  for (const threads of values.threads.split(',').map(Number)) {
    if (name === 'start-up') await timeStartUp(threads);
    if (name === 'head') await timeHead(threads);
    for (const table of all[name]) await runTable(table, threads, gigaflops);
  }
}
