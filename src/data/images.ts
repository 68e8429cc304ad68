/** Pictures: finding them in folders, and making tensors of them. */
import { blamingLater, fail, quote } from '../ir/errors.js';
import { checkKeys } from '../ir/options.js';
import { Tensor } from '../ir/tensor.js';
import { checkCount } from '../train/settings.js';
import { Examples } from './examples.js';
import { extensionOf, type FileSource, nameOf, openFile } from './files.js';
import { type FolderEntry, host, type ImageSize } from './host.js';

/** How pictures become the input of a model. Each value is `(byte * scale - mean) / std`. */
export interface ImageOptions extends ImageSize {
  /** 3 by default, or 1 for grey. */
  readonly channels?: 1 | 3;
  /** `[batch, height, width, channels]` in place of `[batch, channels, height, width]`. */
  readonly channelsLast?: boolean;
  /** 1/255 by default. */
  readonly scale?: number;
  /** One number, or one for each channel. */
  readonly mean?: readonly number[];
  readonly std?: readonly number[];
  /** Shifts each picture at random by up to an eighth of its size, and repeats its edge in the gap. */
  readonly crop?: boolean;
  /** Mirrors half of the pictures from left to right. */
  readonly flip?: boolean;
  /** Decides crops and flips. Hand on the one that `collate` gets. */
  readonly random?: () => number;
}

export interface LabelledImage {
  readonly path: string;
  /** The place of its folder among the classes. */
  readonly label: number;
}

const IMAGE_KEYS = ['width', 'height', 'channels', 'channelsLast', 'scale', 'mean', 'std', 'crop', 'flip', 'random'];
const EXTENSIONS = /^\.(png|jpe?g|jfif|webp|gif|tiff?|avif|bmp|heic)$/;
/** What systems and tools leave in folders. */
const LITTER = /^(\..*|thumbs\.db|ehthumbs\.db|desktop\.ini|__macosx|@eadir|icon\r)$/i;
/** Past this, a link leads in a circle. */
const DEEPEST = 16;
const LARGEST_SHIFT = 1 / 8;
/** ITU-R BT.601, as PIL and OpenCV have it. */
const LUMA = [0.299, 0.587, 0.114];

export const isImageName = (name: string): boolean => EXTENSIONS.test(extensionOf(name));

async function entriesOf(folder: string): Promise<FolderEntry[]> {
  const entries = await blamingLater(
    () => quote(folder),
    () => host().list(folder),
  );
  // By code points, as torchvision sorts, and not by this machine's language.
  return entries.filter(({ name }) => !LITTER.test(name)).sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** The files in and below a folder, in sorted order, without hidden ones. */
export async function filesIn(folder: string, depth = 0): Promise<string[]> {
  if (depth > DEEPEST) fail('LIMIT_EXCEEDED', `${quote(folder)} is more than ${DEEPEST} folders deep.`);
  const found: string[][] = [];
  for (const { path, isFolder } of await entriesOf(folder))
    found.push(isFolder ? await filesIn(path, depth + 1) : [path]);
  return found.flat();
}

/** The pictures of a folder that has a subfolder for each class. The classes are in sorted order. It needs Node. */
export async function imageFolder(folder: string): Promise<{ classes: string[]; examples: Examples<LabelledImage> }> {
  const entries = await entriesOf(folder);
  const folders = entries.filter(({ isFolder }) => isFolder);
  const stray = entries.find(({ name, isFolder }) => !isFolder && isImageName(name));
  if (folders.length === 0)
    fail('INVALID_DATA', `${quote(folder)} has no subfolders. Put the pictures of each class in one of their own.`);
  if (stray) fail('INVALID_DATA', `${quote(stray.path)} has no class. Move it into one of the subfolders.`);
  const examples: LabelledImage[] = [];
  for (const [label, { path: classFolder }] of folders.entries()) {
    const paths = await filesIn(classFolder);
    if (paths.length === 0)
      fail('INVALID_DATA', `The class ${quote(classFolder)} has no pictures. Add some, or delete it.`);
    for (const path of paths) examples.push({ path, label });
  }
  return { classes: folders.map(({ name }) => name.normalize('NFC')), examples: Examples.from(examples) };
}

export function decodeImage(source: FileSource, size: ImageSize): Promise<Uint8Array> {
  return blamingLater(
    () => (nameOf(source) ? quote(nameOf(source)) : 'The picture'),
    async () => {
      const file = await openFile(source);
      return host().decodeImage(await file.read(0, file.size), size);
    },
  );
}

function perChannel(name: string, list: readonly number[], channels: number): number[] {
  if (!Array.isArray(list) || (list.length !== 1 && list.length !== channels))
    fail('INVALID_ARGUMENT', `${name} must list one number, or one for each of the ${channels} channels.`);
  return Array.from({ length: channels }, (_, channel) => list[channel % list.length]);
}

/** For each place along an axis, the place that it is taken from. */
function placesOf(length: number, { crop, random = Math.random }: ImageOptions): Int32Array {
  const most = Math.round(length * LARGEST_SHIFT);
  const shift = crop ? Math.floor(random() * (2 * most + 1)) - most : 0;
  return new Int32Array(length).map((_, place) => Math.min(Math.max(place + shift, 0), length - 1));
}

/** `pictures` are as `decodeImage` gives them. */
export function stackImages(pictures: readonly Uint8Array[], options: ImageOptions): Tensor<'float32'> {
  const { width, height, channels = 3, channelsLast, scale = 1 / 255, flip, random = Math.random } = options;
  const means = perChannel('mean', options.mean ?? [0], channels);
  const stds = perChannel('std', options.std ?? [1], channels);
  const area = width * height;
  const step = channelsLast ? channels : 1;
  const data = new Float32Array(pictures.length * channels * area);
  for (const [i, pixels] of pictures.entries()) {
    const rows = placesOf(height, options);
    const columns = placesOf(width, options);
    if (flip && random() < 0.5) columns.reverse();
    for (let channel = 0; channel < channels; channel++) {
      const factor = scale / stds[channel];
      const offset = means[channel] / stds[channel];
      let next = i * channels * area + (channelsLast ? channel : channel * area);
      for (const row of rows) {
        for (let x = 0; x < width; x++, next += step) {
          const at = 3 * (row * width + columns[x]);
          const byte =
            channels === 3
              ? pixels[at + channel]
              : Math.round(LUMA[0] * pixels[at] + LUMA[1] * pixels[at + 1] + LUMA[2] * pixels[at + 2]);
          data[next] = byte * factor - offset;
        }
      }
    }
  }
  const dims = channelsLast ? [height, width, channels] : [channels, height, width];
  return new Tensor('float32', data, [pictures.length, ...dims]);
}

/**
 * A batch of pictures. Each is turned upright, put on white, scaled to cover the size, and cut to it around its centre.
 * In Node it needs the package `sharp`.
 */
export async function readImages(sources: readonly FileSource[], options: ImageOptions): Promise<Tensor<'float32'>> {
  checkKeys('readImages', options, IMAGE_KEYS);
  checkCount('width', options.width);
  checkCount('height', options.height);
  if (![undefined, 1, 3].includes(options.channels)) fail('INVALID_ARGUMENT', 'channels must be 1 or 3.');
  if (!Array.isArray(sources)) fail('INVALID_ARGUMENT', 'readImages takes a list of pictures.');
  return stackImages(await Promise.all(sources.map((source) => decodeImage(source, options))), options);
}
