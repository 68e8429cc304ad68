/** The tab that shows a model. */
import { loadModel, type Model, OnnxgradError } from 'onnxgrad';
import { decode } from '../src/onnx/codec.js';
import { externalParts, stepsOf } from '../src/onnx/external-data.js';
import { opCounts, portRows, weightTotals } from '../src/pictures/contents.js';
import { byId, create, formatCount, setStatus } from './dom.js';
import { showGraph } from './graph-view.js';

const DATA_FILE = /[._](data|bin|weights)(_\d+)?$/i;

const chooser = byId<HTMLInputElement>('file');
/** What has been chosen for a model that is not whole yet. */
let held: readonly File[] = [];
/** The choice that came last. An earlier one may take longer to load. */
let latest: readonly File[] = [];

function summaryOf(model: Model): string {
  const nodes = opCounts(model).reduce((sum, [, count]) => sum + count, 0);
  const { all, trainable } = weightTotals(model);
  const apart = trainable < all ? `, of which ${formatCount(trainable)} are trainable` : '';
  return `Nodes: ${formatCount(nodes)}. Weights: ${formatCount(all)}${apart}.`;
}

export function inspectModel(name: string, model: Model | undefined): void {
  byId('details').hidden = !model;
  byId('model-name').textContent = name;
  byId('summary').textContent = model ? summaryOf(model) : '';
  for (const side of ['inputs', 'outputs'] as const) {
    const rows = portRows(model?.[side] ?? []);
    byId(side).replaceChildren(...rows.map((cells) => create('tr', ...cells.map((text) => create('td', text)))));
  }
  const counts = model ? opCounts(model) : [];
  byId('operators').replaceChildren(...counts.map(([type, count]) => create('li', `${type} × ${count}`)));
  showGraph(model);
}

/** Gives the model, or the names of the files that it still needs. A page is told a file's name, but not its folder. */
async function load(file: File, others: readonly File[]): Promise<Model | string[]> {
  const bytes = new Uint8Array(await file.arrayBuffer());
  try {
    return await loadModel(bytes);
  } catch (error) {
    if (!(error instanceof OnnxgradError) || error.code !== 'EXTERNAL_DATA') throw error;
  }
  const externalData: [string, File][] = [];
  const missing: string[] = [];
  for (const location of externalParts(decode('ModelProto', bytes)).keys()) {
    const name = stepsOf(location).at(-1) as string;
    const data = others.find((other) => other.name === name);
    if (data) externalData.push([location, data]);
    else missing.push(name);
  }
  return missing.length > 0 ? missing : loadModel(bytes, { externalData: Object.fromEntries(externalData) });
}

/** One file is the model, and any others are its external data. They may be chosen one after the other. */
export async function inspectFiles(chosen: readonly File[]): Promise<void> {
  if (chosen.length === 0) return;
  const files = [...chosen, ...held];
  const file = files.find(({ name }) => /\.onnx$/i.test(name)) ?? chosen.find(({ name }) => !DATA_FILE.test(name));
  latest = files;
  held = files;
  inspectModel('', undefined);
  if (!file) {
    setStatus(
      'inspect-status',
      'waiting',
      `${chosen[0].name} looks like a model's weights. Choose its .onnx file too.`,
    );
    return;
  }
  setStatus('inspect-status', 'busy', `Loading ${file.name}…`);
  const result = await load(file, files).catch((error: Error) => error);
  if (latest !== files) return;
  if (Array.isArray(result)) {
    setStatus('inspect-status', 'waiting', `${file.name} keeps its weights in ${result.join(', ')}. Choose that too.`);
    return;
  }
  held = [];
  if (result instanceof Error) {
    setStatus('inspect-status', 'error', `${file.name}: ${result.message}`);
    return;
  }
  inspectModel(file.name, result);
  setStatus('inspect-status', 'done', '');
}

chooser.onchange = () => {
  inspectFiles([...(chooser.files ?? [])]);
  // So that the same file can be chosen again.
  chooser.value = '';
};
