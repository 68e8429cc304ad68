/** The files that are published beside a model: its tokenizer, its classes, and how it takes pictures. */
import { readFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { fail, quote } from '../ir/errors.js';
import type { Model } from '../ir/model.js';
import { parseObject } from '../toolkit.js';
import { CLASSES_KEY, namesIn } from './data/examples.js';
import { statOf } from './files.js';

export const SIDE_FILES = [
  'config.json',
  'generation_config.json',
  'genai_config.json',
  'preprocessor_config.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'chat_template.jinja',
];

/** A model, and the path that it was loaded from. */
export interface Published {
  readonly model: Model;
  readonly path: string;
}

/** The hub keeps ONNX files in a folder "onnx", below the other files. */
export function pathBeside(modelPath: string, name: string): string | undefined {
  const folder = dirname(resolve(modelPath));
  const folders = basename(folder) === 'onnx' ? [folder, dirname(folder)] : [folder];
  return folders.map((one) => join(one, name)).find((path) => statOf(path)?.isFile());
}

export const readSideFile = (path: string): Promise<string> =>
  readFile(path, 'utf8').catch((error) => fail('IO_ERROR', `${quote(path)} cannot be read: ${error.message}.`));

/** Empty where there is no such file. */
export async function configBeside(modelPath: string, name: string): Promise<Record<string, unknown>> {
  const path = pathBeside(modelPath, name);
  return path ? parseObject(await readSideFile(path), quote(path)) : {};
}

/** The classes that the model's `config.json` names, if they are as many as its output has. */
export async function classesBeside(modelPath: string, width: number | undefined): Promise<string[] | undefined> {
  const names = Object.values((await configBeside(modelPath, 'config.json')).id2label ?? {}).map(String);
  return names.length === width ? names : undefined;
}

export const savedClassesOf = (model: Model): string[] | undefined => namesIn(model, CLASSES_KEY);
