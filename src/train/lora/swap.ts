/** Adapters as feeds. Their weights are initializers that a run may override. */
import { fail, listLines, quote } from '../../ir/errors.js';
import { extract } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import { Model } from '../../ir/model.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { copyOf, copySlots, fillSlots, numbersOf, slotsOf, tensorOf, zeros } from '../../ir/tensor-tools.js';
import { isLoraPart, LORA_PARTS } from '../../passes/lora.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import type { AdapterContents, AdapterTensors } from './contents.js';

/** The names of the constants that are new in `after`, or have other tensors there. */
export const changedBetween = (before: AnyModel, after: AnyModel): string[] =>
  after.graph.constants
    .filter(({ name, constant }) => before.values.get(name)?.constant !== constant)
    .map(({ name }) => name);

export function withSwappable<In, Out>(model: Model<In, Out>, others: readonly string[]): Model<In, Out> {
  const { graph } = extract(model.graph, { keep: model.graph.values() });
  for (const value of graph.constants) {
    if ((value.isParameter && isLoraPart(value.name)) || others.includes(value.name))
      Object.assign(value, { overridable: value.type, known: undefined });
  }
  return new Model(graph, { ...model.details, keepsNodes: false });
}

/** `x` as `runs` equal runs of elements, each followed by the zeros that make it fill `dims`. */
function padded(x: Tensor, dims: Dims, runs: number): Tensor {
  const source = slotsOf(x);
  const length = x.size / runs;
  return fillSlots(x.type, dims, (slots) => {
    for (let run = 0; run < runs; run++) copySlots(slots, (run * sizeOf(dims)) / runs, source, run * length, length);
  });
}

/** Zeros make up for a lower rank, so that the shapes, and with them the plan, stay the same. The scale stays too. */
function tensorsFor([down, up, scale]: readonly Value[], adapter: AdapterTensors | undefined): Tensor[] {
  if (!adapter) return [down, up].map((value) => zeros(value.dtype, value.dims));
  const factor = adapter.scale / numbersOf(scale.constant as Tensor)[0];
  const scaled = Float64Array.from(numbersOf(adapter.up), (x) => x * factor);
  const isConv = down.rank > 2;
  return [
    padded(adapter.down, down.dims, isConv ? adapter.down.dims[0] / adapter.rank : down.dims[0]),
    padded(tensorOf(up.dtype, scaled, adapter.up.dims), up.dims, isConv ? up.dims[0] : 1),
  ];
}

export function feedsFor(model: AnyModel, { adapters, withOthers }: AdapterContents): Record<string, Tensor> {
  const ups = model.graph.constants.filter(({ name, overridable }) => overridable && name.endsWith(LORA_PARTS.up));
  if (ups.length === 0)
    fail('INVALID_ARGUMENT', 'the model has no adapter to swap. Give addLora or applyAdapter { swappable: true }.');
  const ranks = new Map(ups.map((up) => [up.name.slice(0, -LORA_PARTS.up.length), up.dims[up.rank > 2 ? 1 : 0]]));
  const whole = withOthers(model);
  const others = changedBetween(model, whole);
  const differences = [
    ...[...adapters]
      .filter(([name, { rank }]) => rank > (ranks.get(name) ?? 0))
      .map(([name, { rank }]) => `${quote(name)} has rank ${rank} there, and ${ranks.get(name) ?? 'no adapter'} here`),
    ...others.filter((name) => !model.values.get(name)?.overridable).map((name) => `${quote(name)} is fixed here`),
  ];
  if (differences.length > 0) fail('CHECKPOINT_MISMATCH', `the model has no room for it:${listLines(differences)}`);

  const feeds = new Map(others.map((name) => [name, copyOf(whole.value(name).constant as Tensor)]));
  for (const name of ranks.keys()) {
    const parts = Object.values(LORA_PARTS).map((end) => model.value(name + end));
    for (const [position, x] of tensorsFor(parts, adapters.get(name)).entries()) feeds.set(parts[position].name, x);
  }
  return Object.fromEntries(feeds);
}
