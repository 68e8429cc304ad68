/** `onnxgrad types`: a model's inputs and outputs as TypeScript. */
import { formatType, typeOfEntry, type ValueType } from '../../ir/value-type.js';
import { loadModel, type Model } from '../../node.js';
import { EXIT } from '../exit-codes.js';
import { checkOutputs, writeFile } from '../files.js';
import type { Terminal } from '../terminal.js';

/** JavaScript ends a line at U+2028 and U+2029 too, which JSON leaves as they are. */
const literal = (text: string): string =>
  JSON.stringify(text).replace(
    /[\p{Cc}\u2028\u2029]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
const comment = (text: string): string => `/** ${literal(text).slice(1, -1).replaceAll('*/', '*\\/')} */`;

function typeFor(type: ValueType, isInput: boolean): string {
  if (type.kind === 'tensor') return `${isInput ? 'FeedOf' : 'Tensor'}<${literal(type.dtype)}>`;
  if (type.kind === 'unknown') return isInput ? 'FeedOf<DType>' : 'unknown';
  if (type.kind === 'map') return `ReadonlyMap<${typeOfEntry(type.key)}, ${typeOfEntry(type.value)}>`;
  const element = typeFor(type.element, isInput);
  return type.kind === 'sequence' ? `ReadonlyArray<${element}>` : `${element} | null`;
}

function field(name: string, type: ValueType, isInput: boolean, isOptional = false): string {
  return `  ${comment(formatType(type))}\n  readonly ${literal(name)}${isOptional ? '?' : ''}: ${typeFor(type, isInput)};\n`;
}

function declarationOf({ graph, details }: Model): string {
  const inputs = [
    ...graph.inputs.map(({ name, type }) => field(name, type, true, type.kind === 'optional')),
    // Old exporters list every weight as an input.
    ...graph.constants.flatMap(({ name, overridable, isParameter }) =>
      overridable && !isParameter ? [field(name, overridable, true, true)] : [],
    ),
  ].join('');
  const outputs = details.outputs
    .map(({ name, type }, i) => field(name, type ?? graph.outputs[i].type, false))
    .join('');
  return `// Written by \`onnxgrad types\`. Load the model with \`await loadModel<Inputs, Outputs>(path)\`.
import type { DType, Tensor, TensorLike } from 'onnxgrad';

type FeedOf<T extends DType> = TensorLike & { readonly type: T };

export type Inputs = {
${inputs}};

export type Outputs = {
${outputs}};
`;
}

export async function types(
  terminal: Terminal,
  path: string,
  flags: { out?: string; force?: boolean },
): Promise<number> {
  checkOutputs({ '--out': flags.out }, [path], flags.force);
  const text = declarationOf(await loadModel(path));
  if (flags.out) await writeFile(flags.out, text);
  else terminal.out.write(text);
  return EXIT.done;
}
