// Runs ten steps of the examples that have a twin in PyTorch, and holds their losses against its. It needs a current build.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/** Relative to the loss, or to 1 if that is more. */
const TOLERANCE = 1e-4;

const examples = Object.entries(JSON.parse(readFileSync('test/examples/losses.json', 'utf8')));
const failed = examples.filter(([name, steps]) => {
  const printed = execFileSync(process.execPath, [`examples/${name}.mjs`, String(steps.length)], { encoding: 'utf8' });
  const lines = printed.split('\n').filter((line) => line.startsWith('step '));
  const ours = lines.flatMap((line) => line.split(', ').map((part) => Number(part.split(' ').at(-1))));
  const worst = Math.max(...steps.flat().map((loss, i) => Math.abs(ours[i] - loss) / Math.max(1, loss)));
  console.log(`${name}: the losses differ from PyTorch's by at most ${worst.toExponential(1)}`);
  return !(worst <= TOLERANCE);
});
console.log(`${examples.length - failed.length} passed, ${failed.length} failed`);
process.exitCode = failed.length > 0 ? 1 : 0;
