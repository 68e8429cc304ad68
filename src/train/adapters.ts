/** LoRA: adding adapters, keeping them in a small file of their own, and merging them into their weights. */

import { isFloat } from '../ir/dtype.js';
import { blamingLater, fail, quote, suggest } from '../ir/errors.js';
import type { Op, Value } from '../ir/graph.js';
import type { Model } from '../ir/model.js';
import { checkKeys } from '../ir/options.js';
import type { Tensor } from '../ir/tensor.js';
import { fixedTableIn } from '../ops/core/fixed-tables.js';
import { withFloatCompute } from '../passes/float-compute.js';
import { adaptable, LORA_PARTS, withAdapters, withAdaptersInWeights } from '../passes/lora.js';
import type { AnyModel } from '../passes/rewrite-model.js';
import { sourceOf } from '../passes/stored.js';
import { bake } from './bake.js';
import { checkFormat, decodeSafetensors, encodeSafetensors, readBytes } from './safetensors.js';
import { type Selection, selectSome, weightsIn } from './selection.js';
import { checkCount, checkNumber } from './settings.js';
import { placeOf, spellingsOf } from './weight-paths.js';

const FORMAT = 'onnxgrad adapter';
const VERSION = 1;
const DEFAULT_RANK = 8;

export interface LoraOptions {
  /** Among the weights of MatMul, Gemm and Conv nodes: all but fixed tables by default. It also sees the nodes' names. */
  readonly weights?: Selection;
  /** 8 by default. */
  readonly rank?: number;
  /** The adapter's product is multiplied by `alpha / rank`. It is `rank` by default. */
  readonly alpha?: number;
  readonly seed?: number;
}

function isFixedTable(op: Op): boolean {
  const { constant, isParameter } = sourceOf(op.inputs[1] as Value);
  return !!constant && !isParameter && isFloat(constant.type) && !!fixedTableIn(constant);
}

/** The names of the weights to adapt. A selection may go by their nodes, and only a list can have a filter bank. */
function chooseSites(model: AnyModel, selection: Selection): string[] {
  const sites = [...adaptable(model)];
  const namesOf = (list: typeof sites) => list.flatMap(([op, name]) => [name, op.name]);
  const byName = new Map(sites.flatMap((site) => namesOf([site]).map((key) => [key, site] as const)));
  const siteOf = (key: string) => byName.get(key) as (typeof sites)[number];
  const chosen = selectSome('weights', selection, {
    usual: [...new Set(namesOf(sites.filter(([op]) => !isFixedTable(op))))],
    allowed: [...byName.keys()],
    pathsOf(key) {
      const [op] = siteOf(key);
      const place = placeOf(op);
      return [...namesOf([siteOf(key)]), ...(place ? spellingsOf(place) : [])];
    },
  });
  if (chosen.length === 0) fail('UNKNOWN_NAME', 'weights selects only fixed tables. To adapt one, list it by name.');
  return chosen.map((key) => siteOf(key)[1]);
}

/**
 * Adds two small weights, `W.lora_a` and `W.lora_b`, beside each chosen weight `W`. Train them with `trainable: /lora/`.
 * The outputs are unchanged at first, except that a quantized model now computes in floats. Its weights stay quantized.
 */
export function addLora<In, Out>(model: Model<In, Out>, options: LoraOptions = {}): Model<In, Out> {
  checkKeys('addLora', options, ['weights', 'rank', 'alpha', 'seed']);
  const { weights = () => true, rank = DEFAULT_RANK, alpha = rank, seed } = options;
  const size = { rank: checkCount('rank', rank), scale: checkNumber('alpha', alpha, 'a number above 0') / rank };
  const floats = withFloatCompute(model);
  return withAdapters(floats, new Map(chooseSites(floats, weights).map((name) => [name, size])), seed);
}

const isLoraPart = (name: string): boolean => Object.values(LORA_PARTS).some((end) => name.endsWith(end));

/** The model's adapters alone, as a safetensors file. `include` selects other weights to go with them, such as a head. */
export function encodeAdapter(
  model: Model<unknown, unknown>,
  options: { readonly include?: Selection } = {},
): Uint8Array<ArrayBuffer> {
  checkKeys('encodeAdapter', options, ['include']);
  const parts = model.graph.constants.map(({ name }) => name).filter(isLoraPart);
  if (parts.length === 0) fail('INVALID_ARGUMENT', 'The model has no adapters. Add them with addLora().');
  const others = options.include ? selectSome('include', options.include, weightsIn(model)) : [];
  const tensors = new Map([...parts, ...others].map((name) => [name, model.value(name).constant as Tensor]));
  return encodeSafetensors({ tensors, metadata: { format: FORMAT, version: String(VERSION) } });
}

/** The model that an adapter was trained on, with that adapter, from a path or from bytes. */
export function applyAdapter<In, Out>(model: Model<In, Out>, source: string | Uint8Array): Promise<Model<In, Out>> {
  return blamingLater(
    () => `cannot apply the adapter${typeof source === 'string' ? ` ${quote(source)}` : ''}`,
    async () => {
      const file = decodeSafetensors(await readBytes(source));
      checkFormat(file, FORMAT, VERSION);
      const floats = withFloatCompute(model);
      const known = new Set(adaptable(floats).values());
      const adapted = [...file.tensors.keys()].filter((key) => key.endsWith(LORA_PARTS.up));
      const sizes = adapted.map((key) => {
        const name = key.slice(0, -LORA_PARTS.up.length);
        if (!known.has(name))
          fail('CHECKPOINT_MISMATCH', `the model has no weight ${quote(name)}. ${suggest(name, known)}`);
        if (!Object.values(LORA_PARTS).every((end) => file.tensors.has(name + end)))
          fail('INVALID_FILE', `a part of ${quote(name)} is missing.`);
        const { dims } = file.tensors.get(key) as Tensor;
        return [name, { rank: dims[dims.length > 2 ? 1 : 0], scale: 1 }] as const;
      });
      return withAdapters(floats, new Map(sizes)).withParameters(file.tensors);
    },
  );
}

/** Adds each adapter into its weight, so that the model costs what the original did. Such a weight is then a float. */
export async function mergeLora<In, Out>(model: Model<In, Out>): Promise<Model<In, Out>> {
  const { model: rewritten, merged } = withAdaptersInWeights(model);
  if (merged.size === 0) fail('INVALID_ARGUMENT', 'The model has no adapters to merge.');
  return bake(rewritten, merged);
}
