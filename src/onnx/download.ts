/** Reads from URLs. */
import { type ErrorCode, fail, OnnxgradError } from '../ir/errors.js';
import { LARGEST_MESSAGE } from './codec.js';
import type { RangeReader } from './file-access.js';

export interface Transfer {
  readonly signal?: AbortSignal;
  /** Called with the size of each chunk as it arrives, and that of the whole where the server tells it. */
  readonly onChunk?: (size: number, total: number | undefined) => void;
}

const PARTIAL_CONTENT = 206;
const RANGE_NOT_SATISFIABLE = 416;

/** A URL without its password and query, which may hold secrets, or its data. */
export const describeUrl = (url: URL): string => (url.host ? url.origin + url.pathname : `a ${url.protocol} URL`);

function refusal(code: ErrorCode, url: URL): (cause: Error) => never {
  return (cause) => {
    const reason = (cause.cause as Error | undefined)?.message || cause.message.replaceAll(url.href, describeUrl(url));
    throw new OnnxgradError(code, `cannot download ${describeUrl(url)}: ${reason}.`, { cause });
  };
}

/** Reads a body up to its end, or until there are `enough` bytes. */
async function readBody(
  response: Response,
  enough: number,
  refuse: (cause: Error) => never,
  transfer: Transfer,
): Promise<Uint8Array> {
  // The length of a compressed body is not that of what arrives.
  const total = response.headers.has('content-encoding') ? 0 : Number(response.headers.get('content-length'));
  const chunks: Uint8Array[] = [];
  const reader = response.body?.getReader();
  let size = 0;
  try {
    while (reader && size < enough) {
      const { done, value } = await reader.read().catch(refuse);
      if (done) break;
      chunks.push(value);
      size += value.length;
      transfer.onChunk?.(value.length, total || undefined);
    }
  } finally {
    await reader?.cancel().catch(() => {});
  }
  const bytes = new Uint8Array(size);
  let offset = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, offset);
    offset += chunk.length;
  }
  return bytes;
}

async function checkStatus(response: Response, refuse: (cause: Error) => never): Promise<void> {
  if (response.ok) return;
  await response.body?.cancel();
  refuse(new Error(`the server answers ${response.status} ${response.statusText}`.trim()));
}

export async function download(url: URL, transfer: Transfer): Promise<Uint8Array> {
  const refuse = refusal('IO_ERROR', url);
  const response = await fetch(url, { signal: transfer.signal }).catch(refuse);
  await checkStatus(response, refuse);
  const tooLarge = () => fail('LIMIT_EXCEEDED', "it is past ONNX's limit of 2 GiB.");
  if (Number(response.headers.get('content-length')) > LARGEST_MESSAGE) {
    await response.body?.cancel();
    tooLarge();
  }
  const bytes = await readBody(response, LARGEST_MESSAGE + 1, refuse, transfer);
  return bytes.length > LARGEST_MESSAGE ? tooLarge() : bytes;
}

/** Asks for ranges. A server that ignores them is asked only once, and read up to `end`. */
export function openUrl(url: URL, end: number, transfer: Transfer): RangeReader {
  const refuse = refusal('EXTERNAL_DATA', url);
  let whole: Uint8Array | undefined;
  return {
    async read(offset, length) {
      if (whole) return whole.slice(offset, offset + length);
      const headers = { range: `bytes=${offset}-${offset + length - 1}` };
      const response = await fetch(url, { headers, signal: transfer.signal }).catch(refuse);
      if (response.status === RANGE_NOT_SATISFIABLE) {
        await response.body?.cancel();
        return new Uint8Array();
      }
      await checkStatus(response, refuse);
      if (response.status === PARTIAL_CONTENT) {
        const bytes = await readBody(response, length, refuse, transfer);
        return bytes.length > length
          ? refuse(new Error('the server sends another range than the one asked for'))
          : bytes;
      }
      whole = await readBody(response, end, refuse, transfer);
      return whole.slice(offset, offset + length);
    },
  };
}
