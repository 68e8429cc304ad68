// Finds the code samples of the manual.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const PAGES = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);

/** Each block of JavaScript or TypeScript on a page, and the script in each of HTML, with the line it starts on. */
export function samplesOf(page) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  const blocks = text.matchAll(/^ *```(m?js|javascript|ts|typescript|html)\n(.*?)^ *```/gms);
  return Array.from(blocks, ({ 1: language, 2: code, index }) => ({
    line: text.slice(0, index).split('\n').length + 1,
    code: language === 'html' ? code.replace(/^\s*?<.*$/gm, '') : code,
  }));
}
