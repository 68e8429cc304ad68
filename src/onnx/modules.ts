/** The module of the network that a node came from, as far as its exporter has kept that. */
import type { Op } from '../ir/graph.js';
import { nodeMetadataOf } from './metadata.js';

/** "encoder.layer.0.output" is three modules. */
export const modulesIn = (name: string): string[] => name.split(/\/|\.(?!\d)/).filter(Boolean);

const SCOPES_KEY = 'pkg.torch.onnx.name_scopes';

/** Whether the exporter has recorded the node's modules, so that they need not be read from its name. */
export const statesModules = (op: Op): boolean => nodeMetadataOf(op, SCOPES_KEY) !== undefined;

/**
 * The node's modules, outermost first, and then its own name. PyTorch's newer exporter numbers its nodes, and keeps
 * their modules in metadata, as a Python list.
 */
export function pathOf(op: Op): string[] {
  const modules = nodeMetadataOf(op, SCOPES_KEY)?.match(/(?<=[[ ]')[^']*/g);
  if (!modules) return op.name.split('/').filter(Boolean);
  // A model that is called under a scope has that before its nodes' names.
  const [, scope = '', name = op.name] = op.name.match(/^(.*?)\/(node_.*)$/) ?? [];
  return [...modulesIn(scope), ...modulesIn(modules.at(-2) ?? ''), name];
}
