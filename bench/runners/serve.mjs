// Each contestant is a process of its own. It gets its job as an argument, and answers with numbers to check it by.
// Then, for each line that gives it a time budget in milliseconds, it answers with the median time of one call.
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

export const job = JSON.parse(process.argv[2]);

const ARRAYS = {
  float32: Float32Array,
  int64: BigInt64Array,
  int32: Int32Array,
  uint8: Uint8Array,
  float16: Uint16Array,
};

export const feeds = Object.fromEntries(
  Object.entries(job.feeds).map(([name, { type, dims, file }]) => [
    name,
    { type, dims, data: new ARRAYS[type](new Uint8Array(readFileSync(file)).buffer) },
  ]),
);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const peakMegabytes = () => process.resourceUsage().maxRSS / 1024;

const MOST_CHECKED = 2000;

async function timeCalls(call, budget) {
  const times = [];
  for (const deadline = performance.now() + budget; times.length < 3 || performance.now() < deadline; ) {
    const start = performance.now();
    await call();
    times.push(performance.now() - start);
  }
  return median(times);
}

/** `call` gives a loss, or an output's data. A contestant that runs elsewhere brings its own `time` and `close`. */
export async function serve(call, extra = {}) {
  const check = [];
  if (job.checkedSteps) while (check.length < job.checkedSteps) check.push(await call());
  else {
    const data = await call();
    for (let i = 0; i < data.length; i += Math.ceil(data.length / MOST_CHECKED)) check.push(Number(data[i]));
  }
  const firstMilliseconds = performance.now() - (extra.startedAt ?? 0);
  console.log(
    JSON.stringify({ check, firstMilliseconds, peakMegabytes: peakMegabytes(), ...(await extra.details?.()) }),
  );
  const time = extra.time ?? ((budget) => timeCalls(call, budget));
  for await (const line of createInterface({ input: process.stdin }))
    console.log(JSON.stringify({ milliseconds: await time(Number(line)), peakMegabytes: peakMegabytes() }));
  await extra.close?.();
  process.exit();
}
