/** A diagram laid out in layers, as SVG. */
import dagre from '@dagrejs/dagre';
import { fail } from '../../ir/errors.js';
import { type Arrow, type Box, COLOURS, type Diagram } from './diagram.js';
import { element, type Markup, picture, rounded } from './markup.js';

/** Past this, the layout takes minutes. */
const MOST_BOXES = 1200;
/** Text is not measured: this is a generous mean width of a character, in units of the font's size. */
const CHARACTER_WIDTH = 0.58;
const [TITLE_SIZE, DETAIL_SIZE, LINE_HEIGHT, PADDING, MARGIN, LEGEND_HEIGHT, LEGEND_STEP] = [13, 11, 15, 8, 16, 28, 92];
const FAINT = '#b4b4b4';
const ARROW_COLOURS = [COLOURS.forward.line, COLOURS.backward.line, COLOURS.update.line, COLOURS.port.line, FAINT];

interface Spot {
  readonly x: number;
  readonly y: number;
}

const widthOf = (text: string, size: number): number =>
  size * [...text].reduce((sum, char) => sum + (char > '\u2e7f' ? 1 : CHARACTER_WIDTH), 0);

function sizeOf({ lines }: Box): { width: number; height: number } {
  const width = Math.max(...lines.map((line, i) => widthOf(line, i === 0 ? TITLE_SIZE : DETAIL_SIZE)));
  return { width: width + 2 * PADDING, height: lines.length * LINE_HEIGHT + PADDING };
}

function drawBox(box: Box, { x, y }: Spot): Markup {
  const { width, height } = sizeOf(box);
  const [left, top, { fill, line }] = [x - width / 2, y - height / 2, COLOURS[box.kind]];
  const outline = (shift: number) =>
    element('rect', {
      x: left + shift,
      y: top - shift,
      width,
      height,
      rx: box.kind === 'port' ? 14 : 3,
      fill,
      stroke: line,
    });
  const texts = box.lines.map((text, i) => {
    const style = i === 0 ? { 'font-size': TITLE_SIZE, 'font-weight': 'bold' } : { 'font-size': DETAIL_SIZE };
    return element('text', { x, y: top + (i + 1) * LINE_HEIGHT, 'text-anchor': 'middle', ...style }, text);
  });
  return element('g', { class: box.kind }, box.isFolded ? [outline(3)] : [], outline(0), texts);
}

/** A curve that rounds each corner of the route. */
function curveThrough(points: readonly Spot[]): string {
  const at = ({ x, y }: Spot) => `${rounded(x)},${rounded(y)}`;
  const bends = points.slice(1, -1).map((point, i, inner) => {
    const next = points[i + 2];
    return `Q${at(point)} ${at(i === inner.length - 1 ? next : { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  });
  return `M${at(points[0])} ${bends.join(' ') || `L${at(points[1])}`}`;
}

function drawArrow(arrow: Arrow, route: Spot & { points: Spot[] }, colour: string): Markup[] {
  const d = curveThrough(arrow.isUpward ? route.points.toReversed() : route.points);
  const head = `url(#head${ARROW_COLOURS.indexOf(colour)})`;
  const path = element('path', {
    d,
    fill: 'none',
    stroke: colour,
    'stroke-dasharray': arrow.isSaved ? '4 3' : undefined,
    'marker-end': head,
  });
  const place = { x: route.x, y: route.y + 4, 'text-anchor': 'middle', 'font-size': 10, fill: '#555' };
  return arrow.label ? [path, element('text', place, arrow.label)] : [path];
}

function legend(kinds: readonly Box['kind'][]): Markup[] {
  return kinds.flatMap((kind, i) => [
    element('rect', {
      x: MARGIN + i * LEGEND_STEP,
      y: MARGIN,
      width: 14,
      height: 14,
      fill: COLOURS[kind].fill,
      stroke: COLOURS[kind].line,
    }),
    element('text', { x: MARGIN + 20 + i * LEGEND_STEP, y: MARGIN + 11 }, kind),
  ]);
}

export function toSvg({ boxes, arrows }: Diagram): string {
  if (boxes.length > MOST_BOXES) {
    fail(
      'LIMIT_EXCEEDED',
      `The picture has ${boxes.length} boxes, past the limit of ${MOST_BOXES} for SVG. Lower --depth, or write DOT.`,
    );
  }
  const kinds = (['forward', 'backward', 'update'] as const).filter((kind) => boxes.some((box) => box.kind === kind));
  const shown = kinds.length > 1 ? kinds : [];
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({
    nodesep: 28,
    ranksep: 26,
    edgesep: 12,
    marginx: MARGIN,
    marginy: MARGIN + (shown.length > 0 ? LEGEND_HEIGHT : 0),
  });
  for (const box of boxes) graph.setNode(box.id, sizeOf(box));
  const edges = arrows.map((arrow, position) => {
    const [v, w] = arrow.isUpward ? [arrow.to, arrow.from] : [arrow.from, arrow.to];
    const size = arrow.label ? { width: widthOf(arrow.label, 10), height: 12 } : {};
    const edge = { v, w, name: String(position) };
    graph.setEdge(edge, { ...size, weight: arrow.isSaved ? 1 : 4 });
    return edge;
  });
  dagre.layout(graph);

  const kindOf = new Map(boxes.map(({ id, kind }) => [id, kind]));
  const colourOf = ({ from, isSaved }: Arrow) => (isSaved ? FAINT : COLOURS[kindOf.get(from) ?? 'port'].line);
  const marker = { viewBox: '0 0 10 10', refX: 10, refY: 5, markerWidth: 8, markerHeight: 8, orient: 'auto' };
  const heads = ARROW_COLOURS.map((fill, i) =>
    element('marker', { id: `head${i}`, ...marker }, element('path', { d: 'M0,1 L10,5 L0,9 z', fill })),
  );
  const { width = 0, height = 0 } = graph.graph();
  return picture(Math.max(width, MARGIN + shown.length * LEGEND_STEP), height, [
    element('defs', {}, heads),
    ...legend(shown),
    ...arrows.flatMap((arrow, i) =>
      drawArrow(arrow, graph.edge(edges[i]) as Spot & { points: Spot[] }, colourOf(arrow)),
    ),
    ...boxes.map((box) => drawBox(box, graph.node(box.id))),
  ]);
}
