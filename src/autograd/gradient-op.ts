import { attribute, REQUIRED } from '../ir/attributes.js';
import { GraphBuilder } from '../ir/builder.js';
import { define } from '../ir/definition.js';
import { fail, quote, suggest } from '../ir/errors.js';
import { extract } from '../ir/extract.js';
import { Op, type Value } from '../ir/graph.js';
import { shapeOf } from '../ops/core/shape-tools.js';
import type { FileNode } from '../ops/core/upgrade.js';
import { appendGradients } from './gradient-pass.js';

/**
 * ONNX's own Gradient. Its attributes name a part of the graph, from `xs` and `zs` to `y`. That part is differentiated
 * as the file is read, and applied to the node's inputs, so no graph ever holds this op.
 */
export class GradientOp extends Op<typeof GradientOp.definition> {
  static readonly definition = define({
    domain: 'ai.onnx.preview.training',
    type: 'Gradient',
    since: [1],
    inputs: ['...inputs: any'],
    outputs: ['...gradients: any'],
    attributes: { xs: attribute.strings(REQUIRED), y: attribute.string(REQUIRED), zs: attribute.strings([]) },
    method: false,
  });

  static upgrade(b: GraphBuilder, node: FileNode): readonly Value[] {
    const { xs, y, zs } = new GradientOp(node.attributes as never).attrs;
    const values = new Map(Array.from(b.graph.values(), (value) => [value.name, value]));
    const find = (name: string) =>
      values.get(name) ??
      fail('UNKNOWN_NAME', `no earlier value is named ${quote(name)}. ${suggest(name, values.keys())}`);
    const inputs = node.inputs.filter((input) => input !== undefined);
    if (inputs.length !== xs.length + zs.length || node.outputCount > xs.length) {
      fail('INVALID_GRAPH', 'it needs an input for each of "xs" and "zs", and at most an output for each of "xs".');
    }
    const { graph: part } = extract(b.graph, { inputs: [...xs, ...zs].map(find), outputs: [find(y)] });
    const inner = new GraphBuilder();
    const { gradients } = appendGradients(inner, part, {
      of: part.outputs,
      wrt: part.inputs.slice(0, node.outputCount),
      seed: (value) => inner.expand(inner.constant(1, value.dtype), shapeOf(inner, value)),
    });
    const { graph } = extract(inner.graph, { outputs: gradients.map((gradient) => inner.identity(gradient)) });
    // The part's constants stay the model's, so that changing or training them changes this result too.
    const shared = new Set(part.constants.map(({ name }) => name));
    const weights = graph.constants.filter(({ name }) => shared.has(name));
    const open = extract(graph, { inputs: [...graph.inputs, ...weights] }).graph;
    return b.inline(open, [...inputs, ...weights.map(({ name }) => find(name))]);
  }
}
