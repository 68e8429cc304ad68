/** The tab that shows a model. Its pictures are those of `onnxgrad draw`, which dagre lays out. */
import { differentiate, loadModel, type Model, type Port } from 'onnxgrad';
import { diagramOf } from '../src/cli/pictures/diagram.js';
import { toSvg } from '../src/cli/pictures/svg.js';
import { formatShape } from '../src/ir/shape.js';
import { byId, create, formatCount, setStatus } from './dom.js';

const gradient = byId<HTMLInputElement>('gradient');
const unfold = byId<HTMLInputElement>('unfold');
const chooser = byId<HTMLInputElement>('file');
/** The file that was asked for last. An earlier one may take longer to load. */
let wanted: File | undefined;

function listPorts(id: string, ports: readonly Port[]): void {
  const rows = ports.map(({ name, type, shape }) => [name, type, shape ? formatShape(shape) : '']);
  byId(id).replaceChildren(...rows.map((cells) => create('tr', ...cells.map((text) => create('td', text)))));
}

function drawGraph(model: Model): void {
  const frame = byId('graph');
  frame.replaceChildren();
  try {
    const subject = gradient.checked ? differentiate(model) : model;
    const svg = toSvg(diagramOf(subject, model, { depth: unfold.checked ? Infinity : undefined }));
    frame.append(new DOMParser().parseFromString(svg, 'image/svg+xml').documentElement);
    frame.scrollTo(0, 0);
    setStatus('inspect-status', 'done', '');
  } catch (error) {
    setStatus('inspect-status', 'error', (error as Error).message);
  }
}

export function inspectModel(name: string, model: Model): void {
  const { ops } = model.graph;
  const counts = new Map<string, number>();
  for (const { definition } of ops) counts.set(definition.type, (counts.get(definition.type) ?? 0) + 1);
  const weights = [...model.parameters.values()].reduce((sum, { size }) => sum + size, 0);
  byId('model-name').textContent = name;
  byId('summary').textContent = `Nodes: ${formatCount(ops.length)}. Weights: ${formatCount(weights)}.`;
  listPorts('inputs', model.inputs);
  listPorts('outputs', model.outputs);
  const commonest = [...counts].sort((a, b) => b[1] - a[1]);
  byId('operators').replaceChildren(...commonest.map(([type, count]) => create('li', `${type} × ${count}`)));
  for (const option of [gradient, unfold]) {
    option.checked = false;
    option.onchange = () => drawGraph(model);
  }
  drawGraph(model);
}

/** One file is the model, and any others are its external data. */
export async function inspectFiles(files: readonly File[]): Promise<void> {
  const file = files.find(({ name }) => /\.onnx$/i.test(name)) ?? files[0];
  if (!file) return;
  wanted = file;
  setStatus('inspect-status', 'busy', `Loading ${file.name}…`);
  try {
    const model = await loadModel(file, { externalData: Object.fromEntries(files.map((one) => [one.name, one])) });
    if (file === wanted) inspectModel(file.name, model);
  } catch (error) {
    if (file === wanted) setStatus('inspect-status', 'error', `${file.name}: ${(error as Error).message}`);
  }
}

chooser.onchange = () => {
  inspectFiles([...(chooser.files ?? [])]);
  // So that the same file can be chosen again.
  chooser.value = '';
};
