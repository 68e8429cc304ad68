/** Models named `hf:owner/name`, which are kept in the cache that Hugging Face's other tools use. */
import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdir, readFile, rename, rm } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import {
  downloadFile,
  getHFHubCachePath,
  getRepoFolderName,
  HUB_URL,
  HubApiError,
  listFiles,
  modelInfo,
} from '@huggingface/hub';
import cliProgress from 'cli-progress';
import { fail, OnnxgradError, quote, suggest } from '../ir/errors.js';
import { statOf, writeFile } from './files.js';
import { SIDE_FILES } from './published.js';
import { formatAmount, type Terminal } from './terminal.js';

interface Request {
  readonly name: string;
  readonly revision: string;
  readonly file: string | undefined;
}

const USUAL_FILES = ['onnx/model.onnx', 'model.onnx'];
const COMMIT = /^[0-9a-f]{40}$/;

/** Names become paths in the cache, and must stay inside it. */
const isPlain = (path: string): boolean =>
  !path.includes('\\') && path.split('/').every((part) => !/^\.{0,2}$/.test(part));

function parse(text: string): Request {
  const [, name, revision = 'main', file] = /^hf:([\w.-]+\/[\w.-]+)(?:@([\w.-]+))?(?:\/(.+))?$/.exec(text) ?? [];
  if (!name || ![name, revision, file ?? 'file'].every(isPlain))
    fail('INVALID_ARGUMENT', `${quote(text)} must be like hf:owner/name, or hf:owner/name@revision/path/file.onnx.`);
  return { name, revision, file };
}

function chooseFile({ name, file }: Request, paths: readonly string[]): string {
  const models = paths.filter((path) => path.endsWith('.onnx') && isPlain(path));
  if (models.length === 0)
    fail('INVALID_FILE', `hf:${name} has no ONNX file. Export it, or choose a copy that has one.`);
  const wanted = file ? [file, `onnx/${file}`] : [...USUAL_FILES, ...(models.length === 1 ? models : [])];
  const problem = file ? `has no ${quote(file)}` : 'has several ONNX files';
  return (
    wanted.find((path) => models.includes(path)) ??
    fail('UNKNOWN_NAME', `hf:${name} ${problem}. Add "/" and one to its name. ${suggest(file ?? '', models)}`)
  );
}

/** The file appears only once it is whole. */
async function save(terminal: Terminal, blob: Blob, path: string, title: string): Promise<void> {
  const status = `${title}, ${formatAmount(blob.size, 'B')}`;
  terminal.note(`Downloading ${status}.`);
  const settings = { stream: terminal.err, format: '{bar} {percentage}%', clearOnComplete: true, linewrap: true };
  const bar = new cliProgress.SingleBar(settings, cliProgress.Presets.shades_classic);
  const draft = `${path}.${randomUUID()}.partial`;
  async function* counted() {
    let size = 0;
    for await (const piece of blob.stream()) {
      size += piece.length;
      bar.update(size);
      yield piece;
    }
    if (size !== blob.size) throw new Error(`${title} came with ${size} of its ${blob.size} bytes`);
  }
  await mkdir(dirname(path), { recursive: true });
  bar.start(blob.size, 0);
  try {
    await pipeline(counted, createWriteStream(draft));
    await rename(draft, path);
  } finally {
    bar.stop();
    await rm(draft, { force: true });
  }
}

async function download(terminal: Terminal, request: Request, cache: string): Promise<string> {
  const { name } = request;
  const access = {
    hubUrl: process.env.HF_ENDPOINT?.replace(/\/$/, '') || HUB_URL,
    accessToken: process.env.HF_TOKEN || undefined,
  };
  const { sha: commit } = await modelInfo({ ...access, name, revision: request.revision, additionalFields: ['sha'] });
  if (!COMMIT.test(commit)) throw new Error('the hub names no commit');
  const at = { ...access, repo: name, revision: commit };
  const sizes = new Map<string, number>();
  for await (const { type, path, size } of listFiles({ ...at, recursive: true }))
    if (type === 'file') sizes.set(path, size);
  const model = chooseFile(request, [...sizes.keys()]);
  const sides = SIDE_FILES.flatMap((side) => [side, posix.join(posix.dirname(model), side)]);
  const isWeights = (path: string) => path.startsWith(model) && /^[._]data(_\d+)?$/.test(path.slice(model.length));
  // The model comes last, so that a cache which has it has the rest too.
  for (const path of [...[...sizes.keys()].filter((one) => sides.includes(one) || isWeights(one)), model]) {
    const local = join(cache, 'snapshots', commit, path);
    if (statOf(local)) continue;
    const url = `${access.hubUrl}/${name}/resolve/${commit}/${path.split('/').map(encodeURIComponent).join('/')}`;
    // The list has told the size, which spares a request for each file.
    const downloadInfo = { url, size: sizes.get(path) as number, etag: commit };
    await save(terminal, (await downloadFile({ ...at, path, downloadInfo })) as Blob, local, path);
  }
  await mkdir(join(cache, 'refs'), { recursive: true });
  if (request.revision !== commit) await writeFile(join(cache, 'refs', request.revision), commit);
  return join(cache, 'snapshots', commit, model);
}

/** Without the hub's list, only a file that is named or usual is sure to be the one meant. */
async function findCached({ revision, file }: Request, cache: string): Promise<string | undefined> {
  const commit = COMMIT.test(revision)
    ? revision
    : await readFile(join(cache, 'refs', revision), 'utf8').catch(() => '');
  if (!COMMIT.test(commit)) return undefined;
  const paths = file ? [file, `onnx/${file}`] : USUAL_FILES;
  return paths.map((path) => join(cache, 'snapshots', commit, path)).find(statOf);
}

/** Gives the path of the model. What is published beside it is there too. */
export async function fetchModel(terminal: Terminal, text: string): Promise<string> {
  const request = parse(text);
  const cache = join(getHFHubCachePath(), getRepoFolderName({ type: 'model', name: request.name }));
  const cached = await findCached(request, cache);
  if (/^(1|true|yes|on)$/i.test(process.env.HF_HUB_OFFLINE ?? ''))
    return cached ?? fail('IO_ERROR', `${text} is not in the cache, and HF_HUB_OFFLINE is set.`);
  try {
    return await download(terminal, request, cache);
  } catch (cause) {
    if (cause instanceof OnnxgradError) throw cause;
    if (cause instanceof HubApiError && [401, 403, 404].includes(cause.statusCode))
      fail('IO_ERROR', `${text} does not exist, or needs a token in HF_TOKEN: the hub answers ${cause.statusCode}.`);
    const problem = `${text} cannot be fetched: ${(cause as Error).message ?? cause}.`;
    if (!cached) throw new OnnxgradError('IO_ERROR', problem, { cause });
    terminal.note(`${problem} Took the copy in the cache.`);
    return cached;
  }
}
