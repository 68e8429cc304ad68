/** `onnxgrad/data` for pages and their workers. It hands in `fetch`, and the browser's own decoder of pictures. */
import { fail, OnnxgradError } from '../ir/errors.js';
import { fileOfBlob } from './files.js';
import { type ImageSize, type OpenFile, provideHost } from './host.js';

export * from './api.js';

async function open(url: string): Promise<OpenFile> {
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`the server answers ${response.status}`);
    return fileOfBlob(url.replace(/[?#].*/, ''), await response.blob());
  } catch (cause) {
    throw new OnnxgradError('IO_ERROR', `cannot fetch it: ${(cause as Error).message}.`, { cause });
  }
}

async function decodeImage(bytes: Uint8Array, { width, height }: ImageSize): Promise<Uint8Array> {
  const bitmap = await createImageBitmap(new Blob([bytes as BlobPart])).catch((cause) => {
    throw new OnnxgradError('INVALID_FILE', 'it is damaged, or no picture of a known format.', { cause });
  });
  const canvas = new OffscreenCanvas(width, height).getContext('2d') as OffscreenCanvasRenderingContext2D;
  const zoom = Math.max(width / bitmap.width, height / bitmap.height);
  const across = bitmap.width * zoom;
  const down = bitmap.height * zoom;
  canvas.fillStyle = 'white';
  canvas.fillRect(0, 0, width, height);
  canvas.imageSmoothingQuality = 'high';
  canvas.drawImage(bitmap, (width - across) / 2, (height - down) / 2, across, down);
  bitmap.close();
  const { data } = canvas.getImageData(0, 0, width, height);
  // Without each fourth byte, which is the alpha.
  return new Uint8Array(3 * width * height).map((_, i) => data[i + Math.floor(i / 3)]);
}

provideHost({
  open,
  list: () => fail('IO_ERROR', 'a browser has no folders. Use Examples.from() on the files of an <input>.'),
  decodeImage,
});
