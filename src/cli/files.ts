/** Writing results without harm to what was read. */
import { accessSync, constants, statSync } from 'node:fs';
import { dirname, extname, resolve } from 'node:path';
import { fail, quote } from '../ir/errors.js';
import { NODE_FILES } from '../toolkit.js';

export function statOf(path: string) {
  try {
    return statSync(path, { bigint: true });
  } catch {
    return undefined;
  }
}

/** The same for all paths that lead to one file, through links too. */
function identityOf(path: string): string {
  const stats = statOf(path);
  return stats ? `${stats.dev}:${stats.ino}` : resolve(path);
}

/** Finds out before the work is done whether its results can be kept. `outputs` has each path under its flag. */
export function checkOutputs(
  outputs: Readonly<Record<string, string | undefined>>,
  inputs: readonly string[],
  force = false,
): void {
  const read = new Set(inputs.map(identityOf));
  const written = new Map<string, string>();
  for (const [flag, path] of Object.entries(outputs)) {
    if (path === undefined) continue;
    const identity = identityOf(path);
    if (read.has(identity) && !force) {
      fail('INVALID_ARGUMENT', `${flag} would overwrite the input ${quote(path)}. Give another path, or --force.`);
    }
    if (written.has(identity)) fail('INVALID_ARGUMENT', `${written.get(identity)} and ${flag} are the same file.`);
    written.set(identity, flag);
    if (path === '' || statOf(path)?.isFile() === false) fail('IO_ERROR', `${flag} ${quote(path)} is no regular file.`);
    try {
      accessSync(dirname(path), constants.W_OK);
    } catch {
      fail('IO_ERROR', `${flag} ${quote(path)}: its folder does not exist, or cannot be written to.`);
    }
  }
}

export function checkExtension(flag: string, path: string | undefined, allowed: readonly string[]): void {
  if (path !== undefined && !allowed.includes(extname(path).toLowerCase())) {
    fail('INVALID_ARGUMENT', `${flag} ${quote(path)} must end in ${allowed.join(' or ')}.`);
  }
}

/** An older file is replaced only once the new one is whole. */
export const writeFile = (path: string, content: string | Uint8Array): Promise<void> =>
  NODE_FILES.write([{ path, chunks: [typeof content === 'string' ? Buffer.from(content) : content] }]);
