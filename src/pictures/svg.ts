/** A diagram as SVG. */
import { type Arrow, type Box, COLOURS, type Diagram } from './diagram.js';
import { DETAIL_SIZE, LABEL_SIZE, LINE_HEIGHT, layOut, type Route, type Spot, sizeOf, TITLE_SIZE } from './layout.js';
import { element, type Markup, picture, rounded } from './markup.js';

const MARGIN = 16;
const LEGEND_HEIGHT = 32;
const LEGEND_STEP = 92;
const FAINT = '#b4b4b4';
const ARROW_COLOURS = [COLOURS.forward.line, COLOURS.backward.line, COLOURS.update.line, COLOURS.port.line, FAINT];

function drawBox(box: Box, { x, y }: Spot): Markup {
  const { width, height } = sizeOf(box);
  const left = x - width / 2;
  const top = y - height / 2;
  const { fill, line } = COLOURS[box.kind];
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
  return element(
    'g',
    { class: box.kind, 'data-scope': box.scope, 'data-folded': box.isFolded && box.scope ? '' : undefined },
    box.isFolded ? [outline(3)] : [],
    outline(0),
    texts,
  );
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

function drawArrow(arrow: Arrow, route: Route, colour: string): Markup[] {
  const d = curveThrough(route.points);
  const head = `url(#head${ARROW_COLOURS.indexOf(colour)})`;
  const path = element('path', {
    d,
    fill: 'none',
    stroke: colour,
    'stroke-dasharray': arrow.isSaved ? '4 3' : undefined,
    'marker-end': head,
  });
  const place = {
    x: route.label?.x,
    y: route.label && route.label.y + 4,
    'text-anchor': 'middle',
    'font-size': LABEL_SIZE,
    fill: '#555',
  };
  return arrow.label && route.label ? [path, element('text', place, arrow.label)] : [path];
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

export function toSvg(diagram: Diagram): string {
  const { boxes, arrows } = diagram;
  const { spots, routes, width, height } = layOut(diagram);
  const kinds = (['forward', 'backward', 'update'] as const).filter((kind) => boxes.some((box) => box.kind === kind));
  const shown = kinds.length > 1 ? kinds : [];
  const top = MARGIN + (shown.length > 0 ? LEGEND_HEIGHT : 0);
  const kindOf = new Map(boxes.map(({ id, kind }) => [id, kind]));
  const colourOf = ({ from, isSaved }: Arrow) => (isSaved ? FAINT : COLOURS[kindOf.get(from) ?? 'port'].line);
  const marker = { viewBox: '0 0 10 10', refX: 10, refY: 5, markerWidth: 8, markerHeight: 8, orient: 'auto' };
  const heads = ARROW_COLOURS.map((fill, i) =>
    element('marker', { id: `head${i}`, ...marker }, element('path', { d: 'M0,1 L10,5 L0,9 z', fill })),
  );
  return picture(Math.max(width, shown.length * LEGEND_STEP) + 2 * MARGIN, top + height + MARGIN, [
    element('defs', {}, heads),
    ...legend(shown),
    element(
      'g',
      { transform: `translate(${MARGIN} ${top})` },
      arrows.flatMap((arrow, i) => drawArrow(arrow, routes[i], colourOf(arrow))),
      boxes.map((box) => drawBox(box, spots.get(box.id) as Spot)),
    ),
  ]);
}
