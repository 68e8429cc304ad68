/** The training tab. */
import {
  accuracy,
  adam,
  type BackendName,
  type BatchResult,
  crossEntropy,
  encodeModel,
  type OnnxgradError,
  Trainer,
} from 'onnxgrad';
import { byId, formatCount, setStatus } from './dom.js';
import { BYTES_OF_IMAGE, buildNetwork, loadBatches } from './mnist.js';
import { LossPlot } from './plot.js';
import { DigitReader } from './reader.js';

/** MNIST has one test image for this many training images, and a shorter run keeps to that. */
const TRAIN_PER_TEST = 6;
/** Redrawing more often would take time from the training. */
const REDRAW_MILLISECONDS = 100;

const chosenImages = (): number => Number(byId<HTMLSelectElement>('images').value);

function describe({ backend, threads, reasons }: Trainer): string {
  const place = backend === 'wasm' ? `wasm with ${threads} thread${threads > 1 ? 's' : ''}` : backend;
  return [`on ${place}.`, ...reasons].join(' ');
}

/** Gives the callback that follows a run in the figures and the plot. */
function follow(images: number, plot: LossPlot, reader: DigitReader): (result: BatchResult) => void {
  const start = performance.now();
  let seen = 0;
  let due = 0;
  return ({ rows, loss }) => {
    seen += rows;
    const mean = plot.add(seen, loss);
    const now = performance.now();
    if (now < due && seen < images) return;
    due = now + REDRAW_MILLISECONDS;
    byId('seen').textContent = formatCount(seen);
    byId('loss').textContent = mean.toFixed(3);
    byId('speed').textContent = formatCount((1000 * seen) / (now - start));
    byId<HTMLProgressElement>('progress').value = seen / images;
    plot.draw();
    reader.refresh();
  };
}

async function createTrainer(): Promise<Trainer> {
  const backend = byId<HTMLSelectElement>('backend').value as BackendName;
  const loss = crossEntropy({ output: 'logits', target: 'label' });
  try {
    return await Trainer.create(buildNetwork(), { loss, optimizer: adam({ learningRate: 2e-3 }), backend });
  } catch (error) {
    if (backend !== 'webgpu' || (error as OnnxgradError).code !== 'BACKEND_UNAVAILABLE') throw error;
    throw new Error(
      'This browser offers no GPU through WebGPU. Choose WebAssembly as the backend, and press Train again.',
    );
  }
}

/** Gives the callback that follows a download of so many images. */
function followDownload(images: number, signal: AbortSignal): (bytes: number) => void {
  const total = images * BYTES_OF_IMAGE;
  const megabytes = (bytes: number) => (Math.min(bytes, total) / 1e6).toFixed(1);
  let loaded = 0;
  return (bytes) => {
    if (signal.aborted) return;
    loaded += bytes;
    byId<HTMLProgressElement>('progress').value = loaded / total;
    setStatus('train-status', 'busy', `Loading MNIST: ${megabytes(loaded)} of ${megabytes(total)} MB`);
  };
}

async function train(plot: LossPlot, reader: DigitReader, signal: AbortSignal): Promise<void> {
  const images = chosenImages();
  const tested = images / TRAIN_PER_TEST;
  const onBytes = followDownload(images + tested, signal);
  onBytes(0);
  // First, so that nobody downloads the images for a backend that is not there.
  const trainer = await createTrainer();
  const [training, test] = await Promise.all([
    loadBatches('train', images, { signal, onBytes }),
    loadBatches('test', tested, { signal, onBytes }),
  ]).catch((error) => {
    trainer.dispose();
    throw error;
  });
  reader.trainer?.dispose();
  reader.trainer = trainer;
  byId<HTMLButtonElement>('download').disabled = false;
  for (const id of ['seen', 'loss', 'speed', 'accuracy']) byId(id).textContent = '–';
  plot.restart(images);

  setStatus('train-status', 'busy', `Training ${describe(trainer)}`);
  await trainer.fit(training, { onBatchEnd: follow(images, plot, reader), signal });
  setStatus('train-status', 'busy', 'Testing…');
  const { metrics } = await trainer.evaluate(test, { metrics: { accuracy: accuracy() }, signal });
  byId('accuracy').textContent = `${(100 * metrics.accuracy).toFixed(1)}%`;
  setStatus('train-status', 'done', `Trained ${describe(trainer)} Tested on ${formatCount(tested)} other images.`);
}

async function download(trainer: Trainer): Promise<void> {
  const href = URL.createObjectURL(new Blob([encodeModel(await trainer.snapshot()) as Uint8Array<ArrayBuffer>]));
  Object.assign(document.createElement('a'), { href, download: 'mnist.onnx' }).click();
  URL.revokeObjectURL(href);
}

function setBusy(isBusy: boolean): void {
  for (const id of ['backend', 'images', 'start']) byId(id).toggleAttribute('disabled', isBusy);
  byId('stop').toggleAttribute('disabled', !isBusy);
}

export function setUpTraining(): void {
  const plot = new LossPlot(byId('plot'), chosenImages());
  const reader = new DigitReader();
  const complain = (error: Error) => setStatus('train-status', 'error', error.message);
  byId('download').onclick = () => reader.trainer && download(reader.trainer).catch(complain);
  byId('start').onclick = async () => {
    const controller = new AbortController();
    byId('stop').onclick = () => controller.abort();
    setBusy(true);
    await train(plot, reader, controller.signal).catch((error: Error) =>
      controller.signal.aborted ? setStatus('train-status', 'done', 'Stopped.') : complain(error),
    );
    // After a failure, other downloads may still be going on.
    controller.abort();
    setBusy(false);
  };
}
