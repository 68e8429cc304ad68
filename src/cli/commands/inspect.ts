/** `onnxgrad inspect`: what a model holds, what it costs, and what stands in its way. */
import { counted, formatCount, listed } from '../../data/wording.js';
import { byteLength } from '../../ir/dtype.js';
import { formatType, typeOfData } from '../../ir/value-type.js';
import {
  Executor,
  type Fallback,
  type Feeds,
  loadModel,
  type Model,
  OnnxgradError,
  type Profile,
  type RunOptions,
  Trainer,
} from '../../node.js';
import { commonText, familiesOf, opCounts, weightTotals } from '../../pictures/contents.js';
import { constantsOf, printConstants } from '../constants.js';
import { CLASSES_KEY, formatPort, namesIn } from '../data/examples.js';
import { fittedTo, type SampleFlags, sampleFeeds } from '../data/feeds.js';
import { EXIT, EXIT_CODES } from '../exit-codes.js';
import { standInLoss } from '../stand-in-loss.js';
import { formatAmount, type Terminal, table } from '../terminal.js';

interface InspectFlags extends SampleFlags, Pick<RunOptions, 'backend' | 'threads'> {
  readonly all?: boolean;
  readonly trial: boolean;
  readonly json?: boolean;
}

/** Whether a model runs, or trains. `null` where made-up inputs failed, which may be their fault. */
interface Trial {
  works: boolean | null;
  reasons: string[];
  backend?: string;
  flops?: number;
  workingBytes?: number;
  fallbacks?: readonly Fallback[];
}

/** For each weight, a step keeps its gradient and Adam's two moments. */
const COPIES_IN_TRAINING = 3;

function reasonOf(error: unknown): string {
  if (error instanceof OnnxgradError) return `${error.message} [${error.code}]`;
  throw error;
}

async function tryOut(create: () => Promise<Executor | Trainer>, feeds: Feeds | undefined): Promise<Trial> {
  let subject: Executor | Trainer | undefined;
  try {
    subject = await create();
    const profile: Profile | undefined = feeds && (await subject.profile(feeds));
    const { backend, fallbacks } = subject;
    // The reference backend does not count operations.
    const flops = backend === 'reference' ? undefined : profile?.kernels.reduce((sum, kernel) => sum + kernel.flops, 0);
    return { works: true, reasons: [], backend, flops, workingBytes: profile?.arenaBytes, fallbacks };
  } catch (error) {
    const reasons = [reasonOf(error)];
    return { works: feeds && EXIT_CODES[(error as OnnxgradError).code] !== EXIT.unsupported ? null : false, reasons };
  } finally {
    subject?.dispose();
  }
}

function describe(trial: Trial, title: string, unit: string): string {
  const { works, reasons, backend, flops, workingBytes, fallbacks = [] } = trial;
  const answer = works
    ? `yes, on ${backend}`
    : works === null
      ? 'not on these inputs; give others with --input or --dim'
      : 'no';
  const costs = [
    ...(flops === undefined ? [] : [`${formatAmount(flops, 'FLOPs')} for ${unit}`]),
    ...(workingBytes ? [`${formatAmount(workingBytes, 'B')} of working memory`] : []),
  ];
  const slow = [...new Set(fallbacks.map(({ reason }) => `falls back: ${reason}`))];
  const details = [
    ...(costs.length > 0 ? [costs.join(', ')] : []),
    ...slow,
    ...reasons.flatMap((reason) => reason.split('\n')),
  ];
  return [`${title}: ${answer}`, ...details.map((line) => `  ${line}`)].join('\n');
}

function contentsOf(model: Model) {
  const { parameters, constants } = constantsOf(model);
  const bytesOf = (isParameter: boolean) =>
    model.graph.constants.reduce(
      (sum, value) =>
        sum + (value.isParameter === isParameter ? byteLength(value.dtype, value.constant?.size ?? 0) : 0),
      0,
    );
  const parameterCount = parameters.reduce((sum, { size }) => sum + size, 0);
  const stateBytes =
    COPIES_IN_TRAINING *
    parameters.reduce((sum, { type, size }) => sum + byteLength(type === 'float64' ? type : 'float32', size), 0);
  return {
    inputs: model.inputs,
    outputs: model.outputs,
    classes: namesIn(model, CLASSES_KEY),
    parameters,
    parameterCount,
    weightCount: weightTotals(model).all,
    constants,
    ops: Object.fromEntries(opCounts(model)),
    memory: { parameterBytes: bytesOf(true), constantBytes: bytesOf(false), trainingStateBytes: stateBytes },
  };
}

function printContents(terminal: Terminal, contents: ReturnType<typeof contentsOf>, all = false): void {
  const { inputs, outputs, classes, ops, memory } = contents;
  for (const [title, ports] of Object.entries({ Inputs: inputs, Outputs: outputs })) {
    const rows = familiesOf(ports).flatMap(({ name, members }) =>
      all || members.length === 1
        ? members.map((port) => [port.name, formatPort(port)])
        : [[`${name} (${members.length})`, commonText(members.map(formatPort))]],
    );
    terminal.print(`${title}\n${table(rows) || '  none'}`);
  }
  if (classes) terminal.print(`Classes: ${all ? classes.join(', ') : listed(classes)}`);
  const quantized = contents.weightCount - contents.parameterCount;
  if (quantized > 0)
    terminal.print(`Weights: ${formatCount(contents.weightCount)}, of which ${formatCount(quantized)} are quantized`);
  printConstants(terminal, contents, all);
  const counts = Object.entries(ops);
  terminal.print(
    `Ops: ${counted(
      counts.reduce((sum, [, count]) => sum + count, 0),
      'node',
    )}`,
  );
  terminal.print(
    `  ${counts.map(([name, count]) => `${name} ${count}`).join(', ')}`
      .replace(/(.{1,96}(?:,|$)) ?/g, '$1\n  ')
      .trimEnd(),
  );
  const [weights, constants, state] = Object.values(memory).map((bytes) => formatAmount(bytes, 'B'));
  terminal.print(`Memory: ${weights} of weights, ${constants} of other constants; gradients and Adam add ${state}`);
}

export async function inspect(terminal: Terminal, path: string, flags: InspectFlags): Promise<number> {
  const model = await loadModel(path);
  const contents = contentsOf(model);
  const notes: string[] = [];
  const canFeed = flags.trial && model.inputs.every(({ type }) => type !== 'unknown');
  const sample = canFeed ? await sampleFeeds(model, flags, notes) : undefined;
  for (const note of notes) terminal.note(note);
  const triedOn = sample && Array.from(sample, ([name, x]) => `${name} ${formatType(typeOfData(x))}`);
  if (!flags.json) printContents(terminal, contents, flags.all);

  const feeds = sample && Object.fromEntries(sample);
  const options = { backend: flags.backend, threads: flags.threads };
  const runs = await tryOut(
    async () => Executor.create(await fittedTo(model, feeds ?? {}, options, (text) => terminal.note(text)), options),
    feeds,
  );
  const trains: Trial =
    runs.works === false
      ? { works: false, reasons: ['It does not run.'] }
      : await tryOut(() => Trainer.create(model, { ...options, loss: standInLoss(model) }), feeds);
  if (model.parameters.size === 0)
    trains.reasons = [
      ...(runs.works === false ? trains.reasons : []),
      'It has no float weights. If it is quantized, train it with --dequantize or --lora. [NOTHING_TO_TRAIN]',
    ];
  if (flags.json) terminal.json({ ...contents, triedOn, runs, trains });
  else {
    if (triedOn?.length) terminal.print(`Tried on: ${triedOn.join(', ')}`);
    terminal.print(`${describe(runs, 'Runs', 'a run')}\n${describe(trains, 'Trains', 'a step')}`);
  }
  return runs.works === false ? EXIT.unsupported : EXIT.done;
}
