/** A diagram in Graphviz's language. */
import { COLOURS, type Diagram } from './diagram.js';

/** Graphviz reads backslash sequences and HTML entities inside a quoted label. */
const label = (lines: readonly string[]): string =>
  `"${lines.map((line) => line.replace(/[\\"]/g, '\\$&').replaceAll('&', '&amp;')).join('\\n')}"`;

export function toDot({ boxes, arrows }: Diagram): string {
  const nodes = boxes.map(({ id, kind, lines, isFolded }) => {
    const style = `fillcolor="${COLOURS[kind].fill}", color="${COLOURS[kind].line}"`;
    const shape = kind === 'port' ? ', style="filled,rounded"' : isFolded ? ', shape=box3d' : '';
    return `${id} [label=${label(lines)}, class="${kind}", ${style}${shape}]`;
  });
  const lanes = new Map(boxes.map(({ id, beside }) => [id, beside?.lane]));
  const edges = arrows.map(({ from, to, label: text, isSaved }) => {
    // Gradients flow up, but Graphviz puts the tail of an edge above its head.
    if (lanes.get(from) && lanes.get(from) === lanes.get(to)) return `${to} -> ${from} [dir=back]`;
    return `${from} -> ${to}${isSaved ? ' [style=dashed, color=gray]' : text ? ` [label=${label([text])}]` : ''}`;
  });
  const ranks = boxes.flatMap(({ id, beside }) => (beside ? [`{ rank=same; ${beside.id}; ${id} }`] : []));
  const defaults = [
    'node [shape=box, style=filled, fontname=Helvetica, fontsize=11]',
    'edge [fontname=Helvetica, fontsize=9]',
  ];
  return `digraph model {\n${[...defaults, ...nodes, ...edges, ...ranks].map((line) => `  ${line};\n`).join('')}}\n`;
}
