/** Ops that onnxruntime had before ONNX took them over. */
import type { GraphBuilder } from '../../ir/builder.js';
import { Op, type Value } from '../../ir/graph.js';
import { appendFileNode, type FileNode, type RegisteredOp } from '../core/upgrade.js';
import { GridSampleOp } from '../image/grid.js';
import { TriluOp } from '../indexing/masks.js';
import { MICROSOFT } from './domain.js';

/** The op in the form that the standard one had at first. */
const aliasOf = (standard: RegisteredOp): RegisteredOp =>
  class extends Op {
    static readonly definition = { ...MICROSOFT, ...standard.definition, since: [1] };

    static upgrade(b: GraphBuilder, node: FileNode): readonly Value[] {
      return appendFileNode(b, standard, { ...node, opset: standard.definition.since[0] });
    }
  };

export const ALIAS_OPS = [aliasOf(GridSampleOp), aliasOf(TriluOp)] as const;
