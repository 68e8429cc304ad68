/** `onnxgrad profile`: where the time of a run, or of a training step, goes. */

import { counted } from '../../data/wording.js';
import { Executor, loadModel, type Profile, type RunOptions, Trainer } from '../../node.js';
import { fittedTo, parseSources, type SampleFlags, sampleFeeds } from '../data/feeds.js';
import { EXIT } from '../exit-codes.js';
import { checkOutputs, writeFile } from '../files.js';
import { standInLoss } from '../stand-in-loss.js';
import { formatAmount, type Terminal, table } from '../terminal.js';

interface ProfileFlags extends SampleFlags, Pick<RunOptions, 'backend' | 'threads'> {
  readonly train?: boolean;
  readonly top: number;
  readonly trace?: string;
  readonly json?: boolean;
  readonly force?: boolean;
}

function kernelTable({ kernels, milliseconds: total }: Profile, top: number): string {
  const sorted = kernels.toSorted((a, b) => b.milliseconds - a.milliseconds);
  const timeCells = (milliseconds: number) => [
    milliseconds.toFixed(3),
    `${((100 * milliseconds) / (total || 1)).toFixed(1)}%`,
  ];
  const rows = sorted
    .slice(0, top)
    .map(({ kernel, nodes, milliseconds, flops, bytes }) => [
      kernel,
      ...timeCells(milliseconds),
      ...[flops, bytes].map((amount) => (amount && milliseconds ? (amount / milliseconds / 1e6).toFixed(1) : '')),
      `${nodes[0] ?? ''}${nodes.length > 1 ? ` and ${nodes.length - 1} more` : ''}`,
    ]);
  const rest = sorted.slice(top);
  if (rest.length > 0)
    rows.push([`${rest.length} more`, ...timeCells(rest.reduce((sum, one) => sum + one.milliseconds, 0)), '', '', '']);
  return table([['kernel', 'ms', 'share', 'GFLOP/s', 'GB/s', 'nodes'], ...rows], 1, 4);
}

export async function profile(terminal: Terminal, path: string, flags: ProfileFlags): Promise<number> {
  const model = await loadModel(path);
  checkOutputs(
    { '--trace': flags.trace },
    [path, ...parseSources(model, flags.input).map((one) => one.path)],
    flags.force,
  );
  const notes: string[] = [];
  const feeds = Object.fromEntries(await sampleFeeds(model, flags, notes));
  for (const note of notes) terminal.note(note);
  const options = { backend: flags.backend, threads: flags.threads };
  const subject = flags.train
    ? await Trainer.create(model, { ...options, loss: standInLoss(model) })
    : await Executor.create(await fittedTo(model, feeds, options, (text) => terminal.note(text)), options);
  try {
    const result = await subject.profile(feeds);
    if (flags.trace) await writeFile(flags.trace, JSON.stringify(result.toChromeTrace()));
    const { kernels, milliseconds, arenaBytes } = result;
    const { backend, threads, fallbacks } = subject;
    if (flags.json) {
      terminal.json({ backend, threads, milliseconds, workingBytes: arenaBytes, kernels, fallbacks });
      return EXIT.done;
    }
    const where = `${backend} with ${counted(threads, 'thread')}, in ${formatAmount(arenaBytes, 'B')} of working memory`;
    terminal.print(`${counted(kernels.length, 'kernel')} took ${milliseconds.toFixed(3)} ms on ${where}.`);
    terminal.print(kernelTable(result, flags.top));
    terminal.print(
      fallbacks.length === 0
        ? 'No fallbacks.'
        : `Fallbacks\n${table(fallbacks.map(({ node, reason }) => [node, reason]))}`,
    );
    return EXIT.done;
  } finally {
    subject.dispose();
  }
}
