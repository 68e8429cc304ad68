/** What the fragments in the manual take for granted. */
import type * as og from 'onnxgrad';

declare global {
  const model: og.Model;
  const trainer: og.Trainer;
  const executor: og.Executor;
  const b: og.GraphBuilder;
  const feeds: og.Feeds;
  const data: og.Feeds;
  const signal: AbortSignal;
  const input: HTMLInputElement;
  const image: og.Tensor, seed: og.Tensor, v: og.Tensor, w: og.Tensor, x: og.Tensor;
  function show(...values: unknown[]): void;
}
