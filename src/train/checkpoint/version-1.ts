/**
 * Reads version 1 of the format, which onnxgrad 0.1.0 wrote. That took other constants for weights, and its patterns
 * chose by names alone, so the same program now trains another set.
 */
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { type Cell, cellName, firstContents, ownerOf, type Setup } from '../step/setup.js';
import { BEST, parseState, type Saved } from './state.js';

/** A weight that was not trained then starts from the model's value, with the optimizer's first state. */
function addNewWeights(setup: Setup, tensors: Map<string, Tensor>, hasBest: boolean): void {
  const added = new Set(setup.weights.filter((name) => !tensors.has(name)));
  for (const name of setup.kept) {
    if (added.has(name) || added.has(ownerOf(name))) tensors.set(name, firstContents(setup.cells.get(name) as Cell));
  }
  if (hasBest) for (const name of added) tensors.set(cellName(name, BEST), tensors.get(name) as Tensor);
}

/** A weight that is not trained now keeps its value, and has no more use for the optimizer's state. */
function retireOldWeights(setup: Setup, tensors: Map<string, Tensor>): string[] {
  const retired = [...tensors.keys()].filter((name) => !setup.cells.has(name) && setup.model.values.has(name));
  const isRetired = new Set(retired);
  for (const name of tensors.keys()) {
    const owner = ownerOf(name);
    if (isRetired.has(owner) && !isRetired.has(name) && name !== cellName(owner, BEST)) tensors.delete(name);
  }
  return retired;
}

/** A round had the sum of its gradients, where it now has their mean. */
function averageRound(setup: Setup, tensors: Map<string, Tensor>, batches: number): void {
  for (const weight of setup.weights) {
    const name = cellName(weight, 'accumulated');
    const sum = tensors.get(name);
    if (!sum) continue;
    const mean = Float64Array.from(numbersOf(sum), (x) => x / batches);
    tensors.set(name, tensorOf(sum.type, mean, sum.dims));
  }
}

export function fromVersion1(setup: Setup, given: Record<string, unknown>, stored: Saved['tensors']): Saved {
  const tensors = new Map(stored);
  const steps = Number(given.steps);
  const state = parseState({
    ...given,
    updates: Math.floor(steps / setup.accumulate),
    roundBatches: steps % setup.accumulate,
    roundCount: 0,
    untrained: retireOldWeights(setup, tensors),
  });
  if (state.roundBatches > 0) averageRound(setup, tensors, state.roundBatches);
  addNewWeights(setup, tensors, !!state.position?.best);
  return { state, tensors };
}
