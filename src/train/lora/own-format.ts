/** Adapters in one safetensors file, under the model's own names. */
import { fail, listLines, quote, suggest } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { formatShape, sameShape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { adaptable, isLoraPart, LORA_PARTS, shapesAt } from '../../passes/lora.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { checkFormat, encodeSafetensors, type Safetensors } from '../formats/safetensors.js';
import { unquantized } from '../pytorch/modules.js';
import type { AdapterContents, AdapterTensors } from './contents.js';

const FORMAT = 'onnxgrad adapter';
const VERSION = 1;

export function encodeOwnFormat(model: AnyModel, others: readonly string[]): Uint8Array<ArrayBuffer> {
  const parts = model.graph.constants.map(({ name }) => name).filter(isLoraPart);
  const tensors = new Map([...parts, ...others].map((name) => [name, model.value(name).constant as Tensor]));
  return encodeSafetensors({ tensors, metadata: { format: FORMAT, version: String(VERSION) } });
}

/** Quantizers put a suffix on a weight's name, and the same adapter fits with or without it. */
export function readOwnFormat(model: AnyModel, file: Safetensors): AdapterContents {
  checkFormat(file, FORMAT, VERSION);
  const all = adaptable(model);
  const sites = new Map([
    ...all.map((site) => [unquantized(site.name), site] as const),
    ...all.map((site) => [site.name, site] as const),
  ]);
  const names = [...file.tensors.keys()].filter(isLoraPart).map((key) => key.slice(0, key.lastIndexOf('.')));
  const adapters = new Map<string, AdapterTensors>();
  const differences: string[] = [];
  for (const name of new Set(names)) {
    const [down, up, scale] = Object.values(LORA_PARTS).map(
      (end) => file.tensors.get(name + end) ?? fail('INVALID_FILE', `a part of ${quote(name)} is missing.`),
    );
    const site = sites.get(name) ?? sites.get(unquantized(name));
    if (!site) {
      const advice = differences.length === 0 ? `. ${suggest(name, new Set(all.map((one) => one.name)))}` : '';
      differences.push(`the model has no weight ${quote(name)}${advice}`);
      continue;
    }
    const rank = up.dims[up.dims.length > 2 ? 1 : 0];
    const wanted = shapesAt(site, rank);
    if (!sameShape(down.dims, wanted.down) || !sameShape(up.dims, wanted.up)) {
      const there = [down.dims, up.dims].map(formatShape).join(' and ');
      const here = Object.values(wanted).map(formatShape).join(' and ');
      differences.push(`${quote(name)} has ${there} there, and needs ${here} here`);
    }
    const typed = (x: Tensor) => tensorOf((site.op.inputs[1] as Value).dtype, numbersOf(x), x.dims);
    adapters.set(site.name, { down: typed(down), up: typed(up), rank, scale: numbersOf(scale)[0] });
  }
  const code = adapters.size < new Set(names).size ? 'CHECKPOINT_MISMATCH' : 'SHAPE_MISMATCH';
  if (differences.length > 0) fail(code, `it is for another model:${listLines(differences)}`);
  const others = new Map([...file.tensors].filter(([key]) => !isLoraPart(key)));
  return { adapters, withOthers: (adapted) => (others.size > 0 ? adapted.withParameters(others) : adapted) };
}
