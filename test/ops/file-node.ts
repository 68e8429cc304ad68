import type { GraphBuilder, Value } from '../../src/node.js';
import { findOp } from '../../src/ops/core/registry.js';
import { appendFileNode } from '../../src/ops/core/upgrade.js';

/** Adds a node as a file would have it, for ops and old forms that have no builder method. */
export function fileNode(b: GraphBuilder, op: string, inputs, attributes = {}, { outputCount = 1, opset = 1 } = {}) {
  const dot = op.lastIndexOf('.');
  const opClass = findOp(op.slice(0, Math.max(0, dot)), op.slice(dot + 1), opset);
  return appendFileNode(b, opClass, { name: '', opset, inputs, attributes, outputCount }) as Value[];
}
