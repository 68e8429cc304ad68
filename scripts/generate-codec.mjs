// Generates src/onnx/generated/codec.ts from src/onnx/onnx.proto. It is TypeScript only so that `tsc` emits it.
import { writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { pbjs } from 'protobufjs-cli';

const leftOut = ['create', 'verify', 'convert', 'delimited', 'typeurl', 'comments', 'service'];
const options = ['-t', 'static-module', '-w', 'esm', '--force-long', ...leftOut.map((part) => `--no-${part}`)];
const generated = await promisify(pbjs.main)([...options, 'src/onnx/onnx.proto']);

const body = generated
  .replace(/^\/\*eslint.*\n/, '')
  // A root of its own, so that two versions of onnxgrad in one program do not share their messages.
  .replace(/^const \$root = .*$/m, 'const $root = {};')
  .replaceAll(/^export const/gm, 'const')
  .replace(/^export \{[^}]*\};?/m, 'export const messages: Record<string, unknown> = $root;')
  .replaceAll('    ', '\t');
writeFileSync(
  'src/onnx/generated/codec.ts',
  `// @ts-nocheck\n// Generated from onnx.proto by \`npm run codec\`. Do not edit.\n${body}\n`,
);
