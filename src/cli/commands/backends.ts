/** `onnxgrad backends`: starts each backend, and has it compute something. */

import { counted } from '../../data/wording.js';
import { fail } from '../../ir/errors.js';
import { type BackendName, Executor, GraphBuilder, OnnxgradError, tensor } from '../../node.js';
import { BACKENDS } from '../arguments.js';
import { EXIT } from '../exit-codes.js';
import { type Terminal, table } from '../terminal.js';

const REMEDIES: Readonly<Record<BackendName, string>> = {
  native: 'It needs the optional package koffi, and an x86-64 processor with AVX2 or an AArch64 one.',
  wasm: 'It needs WebAssembly SIMD, which Node has unless it is run with --jitless.',
  webgpu: 'It needs the package webgpu (npm install webgpu), and a GPU with its driver.',
  reference: 'It needs nothing but JavaScript: reinstall onnxgrad.',
};

async function tryOut(name: BackendName) {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [1]);
  let executor: Executor | undefined;
  try {
    executor = (await Executor.create(b.build({ y: b.mul(x, x) }), { backend: name, fallback: false })) as Executor;
    const { y } = await executor.run({ x: tensor([3]) });
    if (y.data[0] !== 9) fail('BACKEND_UNAVAILABLE', `It computes 3 * 3 as ${y.data[0]}.`);
    return { name, works: true, threads: executor.threads, reasons: executor.reasons };
  } catch (error) {
    if (!(error instanceof OnnxgradError)) throw error;
    return { name, works: false, reasons: [error.message], remedy: REMEDIES[name] };
  } finally {
    executor?.dispose();
  }
}

export async function backends(terminal: Terminal, flags: { json?: boolean }): Promise<number> {
  const results = [];
  for (const name of BACKENDS) results.push(await tryOut(name));
  const auto = results.find(({ name, works }) => works && name !== 'webgpu')?.name;
  // Nothing is kept on disk. Scripts may still read the field.
  const cache = { usable: false };
  if (flags.json) terminal.json({ auto, backends: results, cache });
  else {
    const rows = results.flatMap(({ name, works, threads = 1, reasons, remedy }) => [
      [
        name,
        works
          ? `works${name === 'webgpu' ? '' : `, with ${counted(threads, 'thread')}`}${name === auto ? ' (auto takes this one)' : ''}`
          : 'does not work',
      ],
      ...[...reasons, ...(remedy ? [remedy] : [])].flatMap((text) => text.split('\n')).map((line) => ['', line]),
    ]);
    terminal.print(table(rows));
  }
  return EXIT.done;
}
