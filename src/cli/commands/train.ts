/** `onnxgrad train`: reads the data, fits, and writes the results. */
import { mkdir, readFile, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { counted, formatCount, listed } from '../../data/wording.js';
import { fail, quote } from '../../ir/errors.js';
import { dequantize, type EpochResult, loadModel, type Model, OnnxgradError, Trainer } from '../../node.js';
import { decodeSafetensors, type Replicas } from '../../toolkit.js';
import { EXIT } from '../exit-codes.js';
import { checkExtension, checkOutputs, statOf } from '../files.js';
import { jobFor, kindOf } from '../tasks/index.js';
import { formatAmount, type Terminal, table } from '../terminal.js';
import { sourcesOf } from '../train/datasets.js';
import type { GivenFlags } from '../train/flags.js';
import { History } from '../train/history.js';
import { catchInterrupts } from '../train/interrupts.js';
import { formatEpoch, Progress } from '../train/progress.js';
import { formatReport, reportOn } from '../train/report.js';
import { save } from '../train/save.js';
import { checkFlags, headRateOf, rateOf, trainerOptions } from '../train/settings.js';
import type { TrainingSpec } from '../train/spec.js';

const SECONDS_BETWEEN_CHECKPOINTS = 60;
/** To read more bytes takes so long that silence would look like a hang. */
const LARGE_FILE = 100e6;

interface Run extends TrainingSpec {
  readonly terminal: Terminal;
  readonly trainer: Trainer;
  readonly checkpoint: string;
  readonly replicas: Replicas | undefined;
  /** In one epoch. */
  readonly batches: number;
}

/** Of the ranks of `--mpi`, only the first does. */
const writesFiles = (replicas: Replicas | undefined): boolean => !replicas?.rank;

/** With `model`, the data may be named as arrays for its inputs. */
function checkPaths(model: Model | undefined, path: string | undefined, checkpoint: string, flags: GivenFlags): void {
  checkExtension('--metrics', flags.metrics, ['.csv', '.json']);
  checkExtension('--plot', flags.plot, ['.svg']);
  const data = model
    ? [
        ...sourcesOf(model, flags.data, flags.labels),
        ...sourcesOf(model, flags.validation, flags.validationLabels),
      ].map((source) => source.path)
    : [...flags.data, ...(flags.validation ?? [])];
  const inputs = path ? [path, ...data] : data;
  const outputs = { '--out': flags.out, '--adapter': flags.adapter, '--metrics': flags.metrics, '--plot': flags.plot };
  checkOutputs({ ...outputs, '--checkpoint': checkpoint }, inputs, flags.force);
  if (statOf(checkpoint) && !flags.resume && !flags.force) {
    fail(
      'INVALID_ARGUMENT',
      `${quote(checkpoint)} holds an earlier run. Go on with --resume, or start anew with --force.`,
    );
  }
}

function announce({ terminal, flags, model, training, validation, goal, overview, trainer, replicas }: Run): void {
  const size = trainer.trainable.reduce((sum, name) => sum + (model.value(name).constant?.size ?? 0), 0);
  const rate = `${rateOf(flags)}${flags.newHead ? ` (the head at ${headRateOf(flags)})` : ''}`;
  const rows = [
    ...overview,
    [
      'rows',
      `${formatCount(training.rows)}${validation ? `, and ${formatCount(validation.rows)} for validation` : ''}`,
    ],
    ...(goal.classes ? [['classes', listed(goal.classes.map((name, i) => `${i} ${quote(name)}`))]] : []),
    ['weights', `${counted(size, 'value')} in ${listed(trainer.trainable)}`],
    ['method', `${goal.name}, ${flags.optimizer} at ${rate}, batches of ${flags.batchSize}`],
    ['backend', `${trainer.backend}, ${counted(trainer.threads, 'thread')}`],
    ...(replicas ? [['ranks', String(replicas.size)]] : []),
  ];
  terminal.note([table(rows), ...trainer.reasons].join('\n'));
}

/** Gives the epochs that are done. */
async function resume({ terminal, trainer, checkpoint }: Run): Promise<EpochResult[]> {
  if (!statOf(checkpoint)) {
    terminal.note(`There is no checkpoint at ${quote(checkpoint)}, so the run starts from the beginning.`);
    return [];
  }
  await trainer.loadCheckpoint(checkpoint);
  terminal.note(`Resuming after ${counted(trainer.steps, 'step')}.`);
  const { tensors, metadata } = decodeSafetensors(await readFile(checkpoint));
  const added = trainer.trainable.filter((name) => !tensors.has(name));
  const { retired } = trainer;
  if (added.length > 0) terminal.note(`Not trained so far, and trained from here on: ${listed(added)}.`);
  if (retired.length > 0) terminal.note(`Trained so far, and kept as they are from here on: ${listed(retired)}.`);
  return JSON.parse(metadata.state).position?.epochs ?? [];
}

async function runEpochs(run: Run): Promise<{ epochs: readonly EpochResult[]; bestEpoch?: number }> {
  const { terminal, flags, trainer, checkpoint, batches } = run;
  const { epochs, batchSize, shuffle, patience } = flags;
  const history = new History(
    writesFiles(run.replicas) ? flags : { epochs },
    batches,
    flags.resume ? await resume(run) : [],
  );
  const progress = new Progress(terminal, epochs, batches);
  const stop = catchInterrupts();
  let savedAt = performance.now();
  try {
    return await trainer.fit(run.training.data, {
      ...{ epochs, batchSize, shuffle, resume: flags.resume, signal: stop.signal },
      validation: run.validation?.data,
      dataId: run.dataId,
      metrics: run.goal.metrics,
      earlyStopping: patience ? { patience } : undefined,
      checkpoint: { path: checkpoint, everySteps: flags.checkpointEvery },
      async onBatchEnd(result) {
        progress.update(result);
        history.addBatch(result);
        if (performance.now() - savedAt < SECONDS_BETWEEN_CHECKPOINTS * 1000) return;
        await trainer.saveCheckpoint(checkpoint);
        savedAt = performance.now();
      },
      async onEpochEnd(result) {
        savedAt = performance.now();
        progress.clear();
        terminal[flags.json ? 'note' : 'print'](formatEpoch(result, epochs));
        history.epochs.push(result);
        await history.write();
      },
    });
  } catch (error) {
    if (!(error instanceof OnnxgradError && error.code === 'ABORTED')) throw error;
    return fail(
      'ABORTED',
      `Stopped after ${counted(trainer.steps, 'step')}, and saved ${quote(checkpoint)}. Add --resume to go on.`,
    );
  } finally {
    stop.release();
    progress.clear();
    if (trainer.steps > 0) await history.write();
  }
}

async function carryOut(terminal: Terminal, job: TrainingSpec, checkpoint: string, replicas?: Replicas): Promise<void> {
  const { flags, model, goal } = job;
  const batches = Math.ceil(job.training.rows / flags.batchSize);
  const trainer = await Trainer.create(model, { ...trainerOptions(model, flags, batches), loss: goal.loss, replicas });
  try {
    const run = { ...job, terminal, trainer, checkpoint, batches, replicas };
    announce(run);
    const announced = trainer.reasons.length;
    const result = await runEpochs(run);
    for (const reason of trainer.reasons.slice(announced)) terminal.note(reason);
    if (!writesFiles(replicas)) return;
    await save(job, trainer);
    for (const note of (await job.saveMore?.()) ?? []) terminal.note(note);
    if (!flags.checkpoint) await rm(checkpoint, { force: true });
    const heldOut = await reportOn(trainer, job);
    const { name: loss, classes } = goal;
    const { backend, steps, trainable, fallbacks } = trainer;
    if (flags.json)
      return terminal.json({ out: flags.out, loss, classes, backend, steps, ...result, heldOut, trainable, fallbacks });
    if (heldOut) terminal.print(formatReport(heldOut));
    terminal.print(
      `Saved ${quote(flags.out)}${result.bestEpoch ? `, with the weights of epoch ${result.bestEpoch}` : ''}.`,
    );
  } finally {
    trainer.dispose();
  }
}

export async function train(terminal: Terminal, path: string | undefined, flags: GivenFlags): Promise<number> {
  checkFlags(flags);
  const replicas = flags.mpi ? await (await import('../../mpi/index.js')).mpi() : undefined;
  const loaded = path === undefined ? undefined : { path, model: await loadModel(path) };
  const kind = await kindOf(loaded, flags);
  // A language model is saved as a folder. If that cannot be made, the check of the paths says so.
  if (kind === 'language') await mkdir(dirname(flags.out)).catch(() => {});
  const checkpoint = flags.checkpoint ?? `${flags.out}.checkpoint`;
  if (writesFiles(replicas)) checkPaths(kind === 'arrays' ? loaded?.model : undefined, path, checkpoint, flags);
  const published = loaded && flags.dequantize ? { ...loaded, model: await dequantize(loaded.model) } : loaded;
  const size = Number(statOf(flags.data[0])?.size ?? 0);
  if (size > LARGE_FILE) terminal.note(`Reading ${quote(flags.data[0])}, ${formatAmount(size, 'B')}.`);
  const notes: string[] = [];
  const job = await jobFor(kind, published, flags, notes).finally(() => {
    for (const note of new Set(notes)) terminal.note(note);
  });
  try {
    await carryOut(terminal, job, checkpoint, replicas);
    return EXIT.done;
  } finally {
    job.dispose?.();
  }
}
