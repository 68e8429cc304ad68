/**
 * The seed of a scalar's gradient is 1 unless it is fed. ONNX would store that as an initializer that is an input too,
 * but onnxruntime's JavaScript packages ignore a feed for one. So it is a plain input, with its default in metadata.
 */
import { isFloat } from '../ir/dtype.js';
import type { Graph, Value } from '../ir/graph.js';
import { numbersOf, tensorOf } from '../ir/tensor-tools.js';
import { changed } from './codec.js';
import type { ValueInfoProto } from './messages.js';
import { originOf } from './origin.js';
import { readType } from './types.js';

const SEED_KEY = 'onnxgrad.seed';

const isMarked = ({ metadataProps }: ValueInfoProto): boolean => !!metadataProps?.some(({ key }) => key === SEED_KEY);

/** An initializer that came from a file stays one. */
export function isSeed(value: Value): boolean {
  const { overridable, constant } = value;
  return !!overridable && constant?.dims.length === 0 && numbersOf(constant)[0] === 1 && !originOf(value).tensor;
}

export function markSeed(info: ValueInfoProto, value: Value): ValueInfoProto {
  if (isSeed(value) === isMarked(info)) return info;
  const others = info.metadataProps?.filter(({ key }) => key !== SEED_KEY) ?? [];
  return changed(info, { metadataProps: isSeed(value) ? [...others, { key: SEED_KEY, value: '1' }] : others });
}

export function addInputOrSeed(graph: Graph, info: ValueInfoProto): Value {
  const type = readType(info.type);
  const holdsSeed = isMarked(info) && type.kind === 'tensor' && isFloat(type.dtype) && type.shape?.length === 0;
  if (!holdsSeed) return graph.addInput(info.name, type);
  return graph.addConstant(info.name, tensorOf(type.dtype, [1], []));
}
