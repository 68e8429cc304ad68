/** The name that PyTorch has for the module of a node, as far as the node's name and its weight's still tell. */
import type { Op } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { statesModules } from '../../onnx/modules.js';
import { placeOf } from '../weights/weight-paths.js';

/** What exporters call a tensor that they have computed, most often by transposing a weight. */
const MADE_UP = /(^|\/)(onnx::[^/]*|val_\d+|_v_\d+|\d+|constant(_output)?_\d+)$|\.(MatMul\.weight|Add\.bias)$/i;
/** What `layers` calls a layer's tensors. */
const OF_A_LAYER = /\/(weight|bias|mean|variance|recurrence)$/;

export const isMadeUp = (name: string): boolean => MADE_UP.test(name);
export const isOfLayers = (name: string): boolean => OF_A_LAYER.test(name);
export const withDots = (name: string): string => name.replaceAll('/', '.');

/** The name that a quantized weight had as floats. */
export const unquantized = (name: string): string => name.replace(/_(quantized|Q\d+(G\d+)?|Bnb4)$/, '');

function moduleInName(name: string): string | undefined {
  const dotted = withDots(name);
  return isMadeUp(name) || !dotted.includes('.') ? undefined : dotted.slice(0, dotted.lastIndexOf('.'));
}

/** A quantized node's name has become a scope of the nodes that compute it in floats. */
function moduleOfNode(op: Op): string | undefined {
  const modules = placeOf(op)?.modules.filter((module) => !/^(MatMul|Gemm|Conv)_/.test(module));
  return modules?.join('.') || undefined;
}

/** The name of what is added to a product. */
export function biasAfter(op: Op): string | undefined {
  const sum = isOp(op, 'MatMul') ? op.outputs[0].uses.find((use) => isOp(use.op, 'Add'))?.op : undefined;
  return sum?.inputs.find((input) => input?.isParameter)?.name;
}

const isWithin = (inner: string, outer: string): boolean => `${inner}.`.startsWith(`${outer}.`);

/**
 * A weight's own name counts most. But exporters store tied weights, and equal ones, under one of their names: of a
 * weight that `isShared`, only the node can tell. The newer exporter's nodes always do.
 */
export function moduleOf(op: Op, weightName: string, isShared: boolean): string | undefined {
  const named = moduleInName(unquantized(weightName));
  const placed = moduleOfNode(op);
  if (!named) {
    // The older exporter's paths leave out the modules whose forward() was not called.
    const ofBias = moduleInName(biasAfter(op) ?? '');
    return placed && !ofBias?.endsWith(`.${placed}`) ? placed : ofBias;
  }
  if (!placed || !(isShared || statesModules(op))) return named;
  // The older one numbers the later calls of a module. A module may also use its child's weight, or hand on its own.
  const isSame = named === placed.replace(/_\d+$/, '') || isWithin(named, placed) || isWithin(placed, named);
  return isSame ? named : placed;
}

/** onnxruntime-genai names a decoder's modules by itself. These are the names in Llama and its kin. */
export function fromGenai(key: string): string {
  return key
    .replace(/(layers\.\d+)\.attn\./, '$1.self_attn.')
    .replace(/layers\.\d+\.final_norm_layernorm/, 'norm')
    .replace(/([qk]_norm)\.layernorm/, '$1');
}

export const isFromGenai = (names: Iterable<string>): boolean =>
  [...names].some((name) => /\.MatMul\.weight/.test(name));
