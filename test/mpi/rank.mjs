// Runs each case that a file exports, and writes what they gave or threw. usage: rank.mjs FILE BACKEND FOLDER mpi|alone
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { mpi } from 'onnxgrad/mpi';

const [file, backend, folder, mode] = process.argv.slice(2);
const replicas = mode === 'mpi' ? await mpi() : undefined;
const { rank, size } = replicas ?? { rank: 0, size: 1 };
const outcomes = {};
for (const [name, run] of Object.entries((await import(`./${file}`)).default)) {
  outcomes[name] = await run({ options: { backend, replicas }, rank, size, folder }).catch(({ code, message }) => ({
    thrown: { code, message },
  }));
}
writeFileSync(join(folder, `${rank}.json`), JSON.stringify(outcomes));
