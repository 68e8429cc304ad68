// Runs the fuzzer of test/onnx/fuzzer.ts in a child process, so that a crash or a hang is a finding like any other.
import { fork } from 'node:child_process';
import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

/** A case takes milliseconds. Starting takes longer, because the sources are compiled. */
const HANG_SECONDS = 10;
const START_SECONDS = 600;
const HEAP_MEGABYTES = 1024;
/** A case that adds more than this to the process is a runaway allocation. */
const RUNAWAY_BYTES = 2 ** 29;
const REPORTS = 3;

const { values: options } = parseArgs({
  options: {
    from: { type: 'string', default: '0' },
    count: { type: 'string', default: '100000' },
    backends: { type: 'string', default: 'reference,wasm' },
    child: { type: 'boolean' },
  },
});
const first = Number(options.from);
const end = first + Number(options.count);

async function runCases() {
  const { createViteServer } = await import('vitest/node');
  const server = await createViteServer({
    configFile: false,
    logLevel: 'error',
    server: { middlewareMode: true, ws: false, watch: null },
  });
  const { fuzzCase, tryCase } = await server.ssrLoadModule('./test/onnx/fuzzer.ts');
  await server.close();
  const backends = options.backends.split(',');
  // Written at once, unlike a message, which would wait behind a case that hangs.
  const report = (fields) => writeSync(REPORTS, `${JSON.stringify(fields)}\n`);
  for (let seed = first; seed < end; seed++) {
    const damaged = fuzzCase(seed);
    const backend = backends[seed % backends.length];
    const before = process.resourceUsage().maxRSS;
    report({ seed, title: `${damaged.title} on ${backend}` });
    const result = await tryCase(damaged, backend).then(
      (outcome) => ({ outcome }),
      (error) => ({ finding: String(error.stack).split('\n').slice(0, 4).join('\n') }),
    );
    const grown = (process.resourceUsage().maxRSS - before) * 1024;
    report(grown > RUNAWAY_BYTES ? { finding: 'a runaway allocation' } : result);
    // The peak cannot be reset, and would hide the next one.
    if (grown > RUNAWAY_BYTES) break;
  }
  process.exit(0);
}

const outcomes = { refused: 0, loaded: 0, ran: 0, findings: 0 };
const seen = new Set();

function record({ seed, title }, { outcome, finding }) {
  outcomes[outcome ?? 'findings']++;
  const kind = finding?.includes('\n') ? finding.replace(/^.*/, '') : `${finding} ${title}`;
  if (!finding || seen.has(kind)) return;
  seen.add(kind);
  console.log(`seed ${seed}, ${title}: ${finding}`);
}

/** Gives the seed to go on from. */
async function superviseFrom(from) {
  const args = ['--child', `--from=${from}`, `--count=${end - from}`, `--backends=${options.backends}`];
  const child = fork(fileURLToPath(import.meta.url), args, {
    execArgv: [`--max-old-space-size=${HEAP_MEGABYTES}`],
    stdio: ['ignore', 'inherit', 'inherit', 'pipe', 'ipc'],
  });
  const killAfter = (seconds) => setTimeout(() => child.kill('SIGKILL'), seconds * 1000);
  let timer = killAfter(START_SECONDS);
  let running;
  let next = from;
  for await (const line of createInterface({ input: child.stdio[REPORTS] })) {
    const fields = JSON.parse(line);
    if (running) record(running, fields);
    else next = fields.seed + 1;
    running = running ? undefined : fields;
    clearTimeout(timer);
    timer = killAfter(HANG_SECONDS);
  }
  clearTimeout(timer);
  if (running) record(running, { finding: child.killed ? 'a hang' : 'a crash' });
  if (next === from) throw new Error(`the fuzzer did not get to seed ${from}`);
  return next;
}

if (options.child) await runCases();
for (let seed = first; seed < end; ) seed = await superviseFrom(seed);
console.log(`${end - first} cases:`, outcomes);
process.exitCode = outcomes.findings > 0 ? 1 : 0;
