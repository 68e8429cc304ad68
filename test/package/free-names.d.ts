/** What the fragments in the manual take for granted. */
import type * as og from 'onnxgrad';

declare global {
  const model: og.Model, other: og.Model, classifier: og.Model;
  const trainer: og.Trainer;
  const executor: og.Executor;
  const b: og.GraphBuilder;
  const feeds: og.Feeds;
  const data: og.Feeds, validation: og.Feeds, sample: og.Feeds;
  const batches: Iterable<Record<string, og.Tensor>>;
  const path: string;
  const ort: typeof import('onnxgrad/ort');
  const existsSync: typeof import('node:fs').existsSync;
  const writeFile: typeof import('node:fs/promises').writeFile;
  const signal: AbortSignal;
  const input: HTMLInputElement;
  const image: og.Tensor, label: og.Tensor, seed: og.Tensor, v: og.Tensor, w: og.Tensor, x: og.Tensor;
  function show(...values: unknown[]): void;
}
