/** The text form of a graph, for reading. Nothing parses it. */
import { camelCase } from './attributes.js';
import { opName } from './definition.js';
import { quote } from './errors.js';
import { Graph, type Op, type Value } from './graph.js';
import { Tensor } from './tensor.js';
import { elementsOf } from './tensor-tools.js';
import { formatType, typeOfData } from './value-type.js';

const MOST_ELEMENTS_SHOWN = 8;

const reference = (value: Value | undefined): string =>
  value ? `%${/^[\w./:-]+$/.test(value.name) ? value.name : quote(value.name)}` : '_';
const declaration = (value: Value): string => `${reference(value)}: ${formatType(value.type)}`;

function literal(value: unknown, indent: string): string {
  if (value instanceof Graph) return printGraph(value, indent);
  if (value instanceof Tensor) {
    return value.size > MOST_ELEMENTS_SHOWN
      ? formatType(typeOfData(value))
      : literal(Array.from(elementsOf(value)), indent);
  }
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, indent)).join(', ')}]`;
  return typeof value === 'string' ? quote(value) : typeof value === 'object' ? '…' : String(value);
}

function printOp(op: Op, indent: string): string {
  const defaults = new Map(
    Object.entries(op.definition.attributes ?? {}).map(([name, spec]) => [camelCase(name), spec.fallback]),
  );
  const attributes = Object.entries(op.attrs)
    .filter(([name, value]) => value !== defaults.get(name))
    .map(([name, value]) => `${name}=${literal(value, indent)}`);
  const operands = [...op.inputs.map(reference), ...attributes].join(', ');
  return `${op.outputs.map(declaration).join(', ')} = ${opName(op.definition)}(${operands})`;
}

function printConstant(value: Value): string {
  if (value.isParameter) return `parameter ${declaration(value)}`;
  const isShort = (value.constant?.size ?? 0) <= MOST_ELEMENTS_SHOWN;
  return `constant ${declaration(value)}${isShort ? ` = ${literal(value.constant, '')}` : ''}`;
}

export function printGraph(graph: Graph, indent = ''): string {
  const inner = `${indent}  `;
  const lines = [
    ...graph.constants.map(printConstant),
    ...graph.ops.map((op) => printOp(op, inner)),
    `return ${graph.outputs.map(reference).join(', ')}`,
  ];
  return `graph(${graph.inputs.map(declaration).join(', ')}) {\n${lines.map((line) => `${inner}${line}\n`).join('')}${indent}}`;
}
