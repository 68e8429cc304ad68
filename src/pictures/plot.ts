/** A line chart. */

import { formatNumber } from '../data/wording.js';
import { range } from '../ir/shape.js';
import { element, picture, rounded } from './markup.js';

export type Point = readonly [x: number, y: number];

export interface Series {
  readonly name: string;
  readonly colour: string;
  readonly points: readonly Point[];
  readonly hasDots?: boolean;
}

const WIDTH = 720;
const HEIGHT = 400;
const AREA = { left: 72, right: WIDTH - 24, top: 44, bottom: HEIGHT - 48 };
const TICKS = 6;
const MOST_DOTS = 50;
const LEGEND_STEP = 130;
/** Values that span more than this factor get a logarithmic axis. */
const WIDEST_LINEAR = 100;

/** Round numbers that cover a range. */
function ticksFor(least: number, most: number): number[] {
  const rough = (most - least || 1) / TICKS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(least / step);
  return range(first, Math.max(first + 1, Math.ceil(most / step)) + 1).map((i) => i * step);
}

const spread = (ticks: readonly number[], from: number, to: number) => (x: number) =>
  rounded(from + ((to - from) * (x - ticks[0])) / (ticks[ticks.length - 1] - ticks[0]));

export function plot(given: readonly Series[], xName: string, yName: string): string {
  const series = given
    .map((one) => ({ ...one, points: one.points.filter(([, y]) => Number.isFinite(y)) }))
    .filter(({ points }) => points.length > 0);
  const points = series.flatMap((one) => one.points);
  const extreme = (pick: typeof Math.max, axis: number) =>
    points.reduce((x, point) => pick(x, point[axis]), points[0]?.[axis] ?? 0);
  const least = extreme(Math.min, 1);
  const most = extreme(Math.max, 1);
  const isLog = least > 0 && most / least > WIDEST_LINEAR;
  const xTicks = ticksFor(0, extreme(Math.max, 0));
  const yTicks = isLog
    ? range(Math.floor(Math.log10(least)), Math.ceil(Math.log10(most)) + 1)
    : ticksFor(Math.min(0, least), most);
  const { left, right, top, bottom } = AREA;
  const toX = spread(xTicks, left, right);
  const toY = spread(yTicks, bottom, top);
  const place = ([x, y]: Point) => [toX(x), toY(isLog ? Math.log10(y) : y)];
  return picture(WIDTH, HEIGHT, [
    ...yTicks.flatMap((tick) => [
      element('line', { x1: left, x2: right, y1: toY(tick), y2: toY(tick), stroke: '#e3e3e3' }),
      element('text', { x: left - 8, y: toY(tick) + 4, 'text-anchor': 'end' }, formatNumber(isLog ? 10 ** tick : tick)),
    ]),
    ...xTicks.map((tick) =>
      element('text', { x: toX(tick), y: bottom + 18, 'text-anchor': 'middle' }, formatNumber(tick)),
    ),
    element('text', { x: (left + right) / 2, y: bottom + 38, 'text-anchor': 'middle' }, xName),
    element('text', { x: left - 8, y: top - 20, 'text-anchor': 'end' }, yName),
    ...series.flatMap(({ name, colour, points: own, hasDots }, i) => [
      element('polyline', { points: own.map(place).join(' '), fill: 'none', stroke: colour, 'stroke-width': 1.8 }),
      ...(hasDots && own.length <= MOST_DOTS ? own.map(place) : []).map(([cx, cy]) =>
        element('circle', { cx, cy, r: 3.5, fill: colour }),
      ),
      element('rect', { x: left + 20 + i * LEGEND_STEP, y: top - 26, width: 16, height: 4, fill: colour }),
      element('text', { x: left + 42 + i * LEGEND_STEP, y: top - 20 }, name),
    ]),
  ]);
}
