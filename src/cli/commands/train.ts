/** `onnxgrad train`: reads the data, fits, and writes the results. */
import { readFile, rm } from 'node:fs/promises';
import { fail, quote } from '../../ir/errors.js';
import {
  type EpochResult,
  encodeAdapter,
  loadModel,
  type Model,
  mergeLora,
  OnnxgradError,
  saveModel,
  Trainer,
} from '../../node.js';
import { decodeSafetensors } from '../../train/safetensors.js';
import { CLASSES_KEY, COLUMNS_KEY } from '../data/examples.js';
import { EXIT } from '../exit-codes.js';
import { checkExtension, checkOutputs, statOf, writeFile } from '../files.js';
import { counted, formatCount, listed, type Terminal, table } from '../terminal.js';
import { type Datasets, idOf, readDatasets, rowsIn, sourcesOf, toDataset } from '../train/datasets.js';
import type { TrainFlags } from '../train/flags.js';
import { History } from '../train/history.js';
import { catchInterrupts } from '../train/interrupts.js';
import { formatEpoch, Progress } from '../train/progress.js';
import { checkFlags, isAdapter, prepareModel, rateOf, trainerOptions } from '../train/settings.js';

const SECONDS_BETWEEN_CHECKPOINTS = 60;

interface Run {
  readonly terminal: Terminal;
  readonly flags: TrainFlags;
  readonly model: Model;
  readonly data: Datasets;
  readonly trainer: Trainer;
  readonly checkpoint: string;
  /** In one epoch. */
  readonly batches: number;
}

function checkPaths(model: Model, path: string, checkpoint: string, flags: TrainFlags): void {
  checkExtension('--metrics', flags.metrics, ['.csv', '.json']);
  checkExtension('--plot', flags.plot, ['.svg']);
  const sources = [
    ...sourcesOf(model, flags.data, flags.labels),
    ...sourcesOf(model, flags.validation, flags.validationLabels),
  ];
  const inputs = [path, ...sources.map((source) => source.path)];
  const outputs = { '--out': flags.out, '--adapter': flags.adapter, '--metrics': flags.metrics, '--plot': flags.plot };
  checkOutputs({ ...outputs, '--checkpoint': checkpoint }, inputs, flags.force);
  if (statOf(checkpoint) && !flags.resume && !flags.force) {
    fail(
      'INVALID_ARGUMENT',
      `${quote(checkpoint)} holds an earlier run. Go on with --resume, or start anew with --force.`,
    );
  }
}

function announce({ terminal, flags, model, data, trainer }: Run): void {
  const { training, validation, objective, overview } = data;
  const size = trainer.trainable.reduce((sum, name) => sum + (model.value(name).constant?.size ?? 0), 0);
  const rows = [
    ...overview.map(([name, form, origin]) => [name, `${form} from ${origin}`]),
    [
      'rows',
      `${formatCount(rowsIn(training))}${validation ? `, and ${formatCount(rowsIn(validation))} for validation` : ''}`,
    ],
    ...(objective.classes ? [['classes', listed(objective.classes.map((name, i) => `${i} ${quote(name)}`))]] : []),
    ['weights', `${counted(size, 'value')} in ${listed(trainer.trainable)}`],
    ['method', `${objective.name}, ${flags.optimizer} at ${rateOf(flags)}, batches of ${flags.batchSize}`],
    ['backend', `${trainer.backend}, ${counted(trainer.threads, 'thread')}`],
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
  const { terminal, flags, model, data, trainer, checkpoint, batches } = run;
  const { epochs, batchSize, shuffle, patience } = flags;
  const history = new History(flags, batches, flags.resume ? await resume(run) : []);
  const progress = new Progress(terminal, epochs, batches);
  const stop = catchInterrupts();
  let savedAt = performance.now();
  try {
    return await trainer.fit(toDataset(model, data.training, batchSize, shuffle ? flags.seed : undefined), {
      ...{ epochs, batchSize, shuffle, resume: flags.resume, signal: stop.signal },
      validation: data.validation && toDataset(model, data.validation, batchSize, undefined),
      dataId: idOf(data.training, batchSize),
      metrics: data.objective.metrics,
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

async function save({ flags, data, trainer }: Run): Promise<void> {
  const trained = await trainer.snapshot();
  if (flags.adapter) {
    const others = trainer.trainable.filter((name) => !isAdapter(name));
    await writeFile(flags.adapter, encodeAdapter(trained, others.length > 0 ? { include: others } : {}));
  }
  const names = [
    [CLASSES_KEY, data.objective.classes],
    [COLUMNS_KEY, data.columns],
  ] as const;
  const metadata = new Map(names.flatMap(([key, list]) => (list ? [[key, JSON.stringify(list)]] : [])));
  await saveModel((flags.lora ? await mergeLora(trained) : trained).withMetadata(metadata), flags.out);
}

export async function train(terminal: Terminal, path: string, flags: TrainFlags): Promise<number> {
  checkFlags(flags);
  const loaded = await loadModel(path);
  const checkpoint = flags.checkpoint ?? `${flags.out}.checkpoint`;
  checkPaths(loaded, path, checkpoint, flags);
  const model = await prepareModel(loaded, flags);
  const notes: string[] = [];
  const data = await readDatasets(model, flags, notes).finally(() => {
    for (const note of new Set(notes)) terminal.note(note);
  });
  const batches = Math.ceil(rowsIn(data.training) / flags.batchSize);
  const trainer = await Trainer.create(model, { ...trainerOptions(model, flags, batches), loss: data.objective.loss });
  try {
    const run = { terminal, flags, model, data, trainer, checkpoint, batches };
    announce(run);
    const result = await runEpochs(run);
    await save(run);
    if (!flags.checkpoint) await rm(checkpoint, { force: true });
    const { name: loss, classes } = data.objective;
    const { backend, steps, trainable, fallbacks } = trainer;
    if (flags.json) terminal.json({ out: flags.out, loss, classes, backend, steps, ...result, trainable, fallbacks });
    else
      terminal.print(
        `Saved ${quote(flags.out)}${result.bestEpoch ? `, with the weights of epoch ${result.bestEpoch}` : ''}.`,
      );
    return EXIT.done;
  } finally {
    trainer.dispose();
  }
}
