/** Lays the forward pass out in layers, and repeats that layout to its right for what stands beside it. */
import dagre from '@dagrejs/dagre';
import { fail } from '../ir/errors.js';
import type { Box, Diagram } from './diagram.js';

/** Past this, the layout takes minutes. */
const MOST_BOXES = 1200;
/** Text is not measured: this is a generous mean width of a character, in units of the font's size. */
const CHARACTER_WIDTH = 0.58;
export const TITLE_SIZE = 13;
export const DETAIL_SIZE = 12;
export const LABEL_SIZE = 11;
export const LINE_HEIGHT = 16;
const PADDING = 8;
const LANE_GAP = 48;
/** The middles of boxes in neighbouring layers are no further apart. */
const NEIGHBOUR_DISTANCE = 110;

export interface Spot {
  readonly x: number;
  readonly y: number;
}

const widthOf = (text: string, size: number): number =>
  size * [...text].reduce((sum, char) => sum + (char > '\u2e7f' ? 1 : CHARACTER_WIDTH), 0);

export function sizeOf({ lines }: Box): { width: number; height: number } {
  const width = Math.max(...lines.map((line, i) => widthOf(line, i === 0 ? TITLE_SIZE : DETAIL_SIZE)));
  return { width: width + 2 * PADDING, height: lines.length * LINE_HEIGHT + PADDING };
}

export interface Route {
  readonly points: readonly Spot[];
  readonly label?: Spot;
}

export interface Layout {
  /** The middle of each box. */
  readonly spots: ReadonlyMap<string, Spot>;
  /** One for each arrow. */
  readonly routes: readonly Route[];
  readonly width: number;
  readonly height: number;
}

/** Where the line from the middle of a box to `towards` leaves it. */
function edgeOf(box: Box, middle: Spot, towards: Spot): Spot {
  const { width, height } = sizeOf(box);
  const dx = towards.x - middle.x;
  const dy = towards.y - middle.y;
  const share = Math.min(width / 2 / Math.abs(dx), height / 2 / Math.abs(dy), 1);
  return { x: middle.x + dx * share, y: middle.y + dy * share };
}

export function layOut({ boxes, arrows }: Diagram): Layout {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ nodesep: 24, ranksep: 28, edgesep: 12 });
  const byId = new Map(boxes.map((box) => [box.id, box]));
  const homeOf = (id: string) => byId.get(id)?.beside?.id ?? id;
  for (const box of boxes) {
    const size = sizeOf(box);
    const other = graph.node(homeOf(box.id)) ?? { width: 0, height: 0 };
    graph.setNode(homeOf(box.id), {
      width: Math.max(size.width, other.width),
      height: Math.max(size.height, other.height),
    });
  }
  if (graph.nodeCount() > MOST_BOXES) {
    fail(
      'LIMIT_EXCEEDED',
      `The picture has ${graph.nodeCount()} boxes, past the limit of ${MOST_BOXES} for SVG. Lower --depth, or write DOT.`,
    );
  }
  for (const { from, to, label } of arrows.filter(
    (arrow) => homeOf(arrow.from) === arrow.from && homeOf(arrow.to) === arrow.to,
  ))
    graph.setEdge(from, to, label ? { width: widthOf(label, LABEL_SIZE), height: LABEL_SIZE } : {});
  // The step's own bookkeeping has no arrows, and goes below the loss.
  const last = boxes.findLast(({ kind }) => kind === 'forward');
  for (const { id, kind } of boxes)
    if (last && kind === 'update' && homeOf(id) === id && !arrows.some(({ to }) => to === id))
      graph.setEdge(last.id, id, {});
  dagre.layout(graph);

  const { width = 0, height = 0 } = graph.graph();
  const shifted = ({ x, y }: Spot, box: Box): Spot => ({ x: x + (box.beside?.lane ?? 0) * (width + LANE_GAP), y });
  const spots = new Map(boxes.map((box) => [box.id, shifted(graph.node(homeOf(box.id)), box)]));
  const routes = arrows.map((arrow): Route => {
    const from = byId.get(arrow.from) as Box;
    const to = byId.get(arrow.to) as Box;
    const start = spots.get(arrow.from) as Spot;
    const end = spots.get(arrow.to) as Spot;
    // A gradient goes back along the way that its value came.
    const isMirrored = !!from.beside && from.beside.lane === to.beside?.lane;
    const edge = isMirrored ? graph.edge(homeOf(to.id), homeOf(from.id)) : graph.edge(from.id, to.id);
    const inner = edge?.points.slice(1, -1).map((point) => shifted(point, from)) ?? [];
    if (isMirrored) inner.reverse();
    // One that has no such way goes round the boxes between its ends.
    if (isMirrored && !edge && start.y - end.y > NEIGHBOUR_DISTANCE) {
      const x = Math.max(start.x + sizeOf(from).width / 2, end.x + sizeOf(to).width / 2) + LANE_GAP;
      inner.push({ x, y: start.y - LANE_GAP }, { x, y: end.y + LANE_GAP });
    }
    const points = [edgeOf(from, start, inner[0] ?? end), ...inner, edgeOf(to, end, inner.at(-1) ?? start)];
    return {
      points,
      label: arrow.label && edge?.x !== undefined && !isMirrored ? { x: edge.x, y: edge.y } : undefined,
    };
  });
  const right = boxes.reduce((most, box) => Math.max(most, (spots.get(box.id)?.x ?? 0) + sizeOf(box).width / 2), 0);
  return { spots, routes, width: Math.max(width, right), height };
}
