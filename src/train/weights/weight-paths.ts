/** Where in the network a weight is. Exporters often give a weight a number, and the nodes that read it a telling name. */
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { modulesIn, pathOf } from '../../onnx/modules.js';
import { carries, innerValueOf, measures } from '../../ops/core/weight-flow.js';

/** A node that reads a weight: the modules that it is in, outermost first, and its own name. */
interface Reader {
  readonly modules: readonly string[];
  readonly node: string;
}

/** Whether the op only hands the weight on. One that joins it with data, or looks rows up in it, is where it is used. */
const handsOn = (op: Op, position: number): boolean => carries(op, position) && !isOp(op, 'Concat', 'Gather');

function readersOf(weight: Value): Set<Op> {
  const readers = new Set<Op>();
  const forms = new Set([weight]);
  for (const form of forms) {
    for (const { op, position } of form.uses) {
      const inner = innerValueOf(op, position);
      if (inner) forms.add(inner);
      else if (handsOn(op, position)) for (const output of op.outputs) forms.add(output);
      else if (!measures(op)) readers.add(op);
    }
  }
  return readers;
}

/** In a file whose nodes are only numbered, a matrix has lost its name, but the bias after it has not. */
function modulesOfBiasAfter(op: Op): string[] {
  const next = isOp(op, 'MatMul') ? op.outputs[0].uses.find((use) => isOp(use.op, 'Add'))?.op : undefined;
  const bias = next?.inputs.find((input) => input?.isParameter && input.name.endsWith('.bias'));
  return bias ? modulesIn(bias.name).slice(0, -1) : [];
}

/** Gives nothing for a node whose name is only its op and a number. */
export function placeOf(op: Op): Reader | undefined {
  const path = pathOf(op);
  const node = path.at(-1) ?? '';
  // PyTorch's older exporter repeats the name of a list in those of its items: "layer1/layer1.0".
  const scopes = path.slice(0, -1).filter((scope, i) => !path[i + 1].startsWith(`${scope}.`));
  const modules = scopes.length > 0 ? scopes : modulesOfBiasAfter(op);
  if (modules.length > 0) return { modules, node };
  const isNumbered = node.replace(/^node_|[_\d]+$/g, '') === op.definition.type || node.startsWith('node_');
  return isNumbered || node === '' ? undefined : { modules: [node], node: '' };
}

/** Where the nodes do not tell, a name such as "fc.weight" does. */
function placesOf(weight: Value): Reader[] {
  const places = [...readersOf(weight)].flatMap((op) => placeOf(op) ?? []);
  if (places.length > 0 || !/\.(weight|bias)$/.test(weight.name)) return places;
  return [{ modules: modulesIn(weight.name).slice(0, -1), node: '' }];
}

/** The modules that read a constant, spelt with dots. */
export const modulePathsOf = (weight: Value): string[] => [
  ...new Set(placesOf(weight).map(({ modules }) => modules.join('.'))),
];

/** Each way in which someone may write a place: with dots, with slashes, or as the node's name has it. */
export function spellingsOf({ modules, node }: Reader): string[] {
  const withDots = modules.join('.');
  const withSlashes = [modules.join('/'), withDots.replaceAll('.', '/')];
  return [
    withDots,
    `${withDots}.${node}`,
    ...withSlashes.flatMap((path) => [path, `${path}/${node}`, `/${path}/${node}`]),
  ];
}

export const pathSpellingsOf = (weight: Value): string[] => [...new Set(placesOf(weight).flatMap(spellingsOf))];
