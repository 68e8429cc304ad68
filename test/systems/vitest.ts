/**
 * As much of vitest as the kernel tests use, in plain JavaScript: vitest itself needs native packages to start.
 * Tests run one by one. Those whose titles match `--skip` are left out, and so are those that do not match `--only`.
 */
import { format, parseArgs } from 'node:util';
import { expect as strictly } from 'vitest';

export { vi } from 'vitest';

/** A soft assertion needs vitest's own runner, so here it is a plain one. */
export const expect = Object.assign(strictly, { soft: (...args: Parameters<typeof strictly>) => strictly(...args) });

type Body = (...args: unknown[]) => unknown;

const { only = '', skip } = parseArgs({ options: { only: { type: 'string' }, skip: { type: 'string' } } }).values;
const counts = { passed: 0, failed: 0 };
/** What the suite that is being read has declared. */
let declared: ((outerTitle: string) => Promise<void>)[] = [];

async function runDeclared(title: string): Promise<void> {
  const steps = declared;
  declared = [];
  for (const step of steps) await step(title);
}

function declaring(run: (title: string, body: Body) => Promise<void>) {
  const declare = (title: string, body: Body) => void declared.push((outer) => run(`${outer} ${title}`.trim(), body));
  const each = (rows: unknown[]) => (title: string, body: Body) => {
    for (const row of rows.map((row) => (Array.isArray(row) ? row : [row]))) {
      declare(format(title, ...row.slice(0, title.split('%').length - 1)), () => body(...row));
    }
  };
  return Object.assign(declare, { each });
}

export const describe = declaring(async (title, body) => {
  await body();
  await runDeclared(title);
});

export const it = declaring(async (title, body) => {
  if (!new RegExp(only).test(title) || (skip && new RegExp(skip).test(title))) return;
  const start = performance.now();
  try {
    await body();
    counts.passed++;
    console.log(`ok [${Math.round(performance.now() - start)} ms] ${title}`);
  } catch (error) {
    counts.failed++;
    console.log(`not ok ${title}`, error);
  }
});

export const test = it;

export async function runAll(): Promise<void> {
  await runDeclared('');
  console.log(`${counts.passed} passed, ${counts.failed} failed`);
  process.exitCode = counts.failed > 0 || counts.passed === 0 ? 1 : 0;
}
