/** A model's graph, which pans and zooms, and whose boxes unfold. Its pictures are those of `onnxgrad draw`. */
import { select } from 'd3-selection';
import { type D3ZoomEvent, zoom, zoomIdentity, zoomTransform } from 'd3-zoom';
import type { Model } from 'onnxgrad';
import { type Diagram, diagramOf } from '../src/pictures/diagram.js';
import { gradientToShow } from '../src/pictures/gradient.js';
import { byId, setStatus } from './dom.js';
import type { Drawn } from './layout-worker.js';

const ZOOM_STEP = 1.4;
const ZOOM_RANGE: [number, number] = [0.02, 4];

const frame = byId('graph');
const withGradient = byId<HTMLInputElement>('gradient');
const behaviour = zoom<HTMLElement, unknown>().scaleExtent(ZOOM_RANGE);
const picture = () => frame.querySelector('svg');

let shown: { model: Model; gradient?: Model; unfolded: string[] } | undefined;
let worker: Worker | undefined;

/** It never answers if another picture is asked for meanwhile. */
function layOut(diagram: Diagram): Promise<Drawn> {
  const own = new Worker(new URL('./layout-worker.ts', import.meta.url), { type: 'module' });
  worker = own;
  own.postMessage(diagram);
  return new Promise<Drawn>((resolve) => {
    own.onmessage = ({ data }) => resolve(data);
    own.onerror = () => resolve({ problem: 'The layout could not be loaded. Reload the page.' });
  }).finally(() => own.terminate());
}

/** The middle of the top edge, within the frame. */
function topOf(element: Element): { x: number; y: number } {
  const { x, y, width } = element.getBoundingClientRect();
  const outer = frame.getBoundingClientRect();
  return { x: x + width / 2 - outer.x, y: y - outer.y };
}

/** Pans until the topmost of some boxes is at a point of the frame. */
function bring(boxes: readonly Element[], to: { x: number; y: number }): void {
  const [first] = boxes.map(topOf).sort((a, b) => a.y - b.y);
  const { k } = zoomTransform(frame);
  if (first) select(frame).call(behaviour.translateBy, (to.x - first.x) / k, (to.y - first.y) / k);
}

/** At its own size, so that the text can be read, however large the graph. */
function showStart(): void {
  select(frame).call(behaviour.transform, zoomIdentity);
  const width = picture()?.width.baseVal.value ?? 0;
  const inSight = [...frame.querySelectorAll('.forward')].map(topOf).filter(({ y }) => y < frame.clientHeight);
  const middles = inSight.map(({ x }) => x).sort((a, b) => a - b);
  const middle = width > frame.clientWidth && middles.length > 0 ? middles[middles.length >> 1] : width / 2;
  select(frame).call(behaviour.translateBy, frame.clientWidth / 2 - middle, 0);
}

function fit(): void {
  const svg = picture();
  if (!svg) return;
  const width = svg.width.baseVal.value;
  const scale = Math.min(1, frame.clientWidth / width, frame.clientHeight / svg.height.baseVal.value);
  select(frame).call(
    behaviour.transform,
    zoomIdentity.translate((frame.clientWidth - scale * width) / 2, 0).scale(scale),
  );
}

async function redraw(position: () => void): Promise<void> {
  worker?.terminate();
  if (!shown) return;
  setStatus('graph-status', 'busy', 'Drawing…');
  try {
    const { model, unfolded } = shown;
    if (withGradient.checked) shown.gradient ??= gradientToShow(model);
    const subject = (withGradient.checked && shown.gradient) || model;
    const drawn = await layOut(diagramOf(subject, model, { unfolded }));
    if ('problem' in drawn) throw new Error(drawn.problem);
    frame.replaceChildren(new DOMParser().parseFromString(drawn.svg, 'image/svg+xml').documentElement);
    for (const box of frame.querySelectorAll<SVGElement>('[data-folded]'))
      Object.assign(box, { role: 'button', tabIndex: 0 });
    position();
    setStatus('graph-status', 'done', '');
  } catch (error) {
    setStatus('graph-status', 'error', (error as Error).message);
  }
}

/** What was in the box then starts where the box was. */
function unfold({ target }: Event): void {
  const box = (target as Element).closest<SVGElement>('[data-folded]');
  if (!box || !shown) return;
  const { scope = '' } = box.dataset;
  const place = topOf(box);
  shown.unfolded.push(scope);
  redraw(() => {
    select(frame).call(behaviour.transform, zoomTransform(frame));
    const boxes = [...frame.querySelectorAll<SVGElement>('[data-scope]')];
    bring(
      boxes.filter(({ dataset }) => `${dataset.scope}/`.startsWith(`${scope}/`)),
      place,
    );
  });
}

/** Without a model, it clears the frame. */
export function showGraph(model: Model | undefined): void {
  shown = model && { model, unfolded: [] };
  withGradient.checked = false;
  frame.replaceChildren();
  setStatus('graph-status', 'done', '');
  redraw(showStart);
}

behaviour.on('zoom', ({ transform: { x, y, k } }: D3ZoomEvent<HTMLElement, unknown>) =>
  picture()?.style.setProperty('transform', `translate(${x}px, ${y}px) scale(${k})`),
);
select(frame).call(behaviour).on('dblclick.zoom', null);
frame.onclick = unfold;
frame.onkeydown = (event) => {
  if (event.key === 'Enter') unfold(event);
};
withGradient.onchange = () => redraw(showStart);
byId('zoom-in').onclick = () => select(frame).call(behaviour.scaleBy, ZOOM_STEP);
byId('zoom-out').onclick = () => select(frame).call(behaviour.scaleBy, 1 / ZOOM_STEP);
byId('fit').onclick = fit;
byId('fold').onclick = () => {
  shown?.unfolded.splice(0);
  redraw(showStart);
};
// A picture that was drawn while its tab was hidden has had no width to go by.
addEventListener('hashchange', () => requestAnimationFrame(showStart));
