/** Which weights a selection asks to adapt. */
import { isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { fixedTableIn } from '../../ops/core/fixed-tables.js';
import { adaptable, type Site } from '../../passes/lora.js';
import { PACKED_NAME } from '../../passes/packed-projections.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { sourceOf } from '../../passes/stored.js';
import { type Selection, select, selectSome } from '../weights/selection.js';
import { placeOf, spellingsOf } from '../weights/weight-paths.js';

function isFixedTable({ op }: Site): boolean {
  const { constant, isParameter } = sourceOf(op.inputs[1] as Value);
  return !!constant && !isParameter && isFloat(constant.type) && !!fixedTableIn(constant);
}

/** The names of a site's weight and node, and then its module paths. `part` takes the place of a packed name. */
function spellingsAt({ op, name, projection }: Site, part = projection?.name): string[] {
  const place = placeOf(op);
  const spellings = [name, op.name, ...(place ? spellingsOf(place) : [])];
  return part ? spellings.map((text) => text.replace(PACKED_NAME, part)) : spellings;
}

/** A selection that would take a projection of any name means the packed weight as a whole. */
function takesAnyProjection(selection: Selection, whole: Site): boolean {
  if (Array.isArray(selection)) return false;
  const [name, ...paths] = spellingsAt(whole, 'any_proj');
  return select('weights', selection, { usual: [name], pathsOf: () => paths }).length > 0;
}

/** A selection may go by the nodes, and only a list can have a filter bank. */
export function chooseSites(model: AnyModel, selection: Selection): Site[] {
  const sites = adaptable(model);
  const namesOf = (site: Site) => spellingsAt(site).slice(0, 2);
  const byName = new Map(sites.flatMap((site) => namesOf(site).map((key) => [key, site] as const)));
  const siteOf = (key: string) => byName.get(key) as Site;
  const chosen = selectSome('weights', selection, {
    usual: [...new Set(sites.filter((site) => !isFixedTable(site)).flatMap(namesOf))],
    allowed: [...byName.keys()],
    pathsOf: (key) => spellingsAt(siteOf(key)),
  }).map(siteOf);
  if (chosen.length === 0) fail('UNKNOWN_NAME', 'weights selects only fixed tables. To adapt one, list it by name.');
  // /v_proj/ also fits "qkv_proj", and then means the values alone.
  const split = new Set(chosen.filter(({ projection }) => projection).map(({ op }) => op));
  for (const site of chosen)
    if (!site.projection && split.has(site.op) && takesAnyProjection(selection, site)) split.delete(site.op);
  return chosen.filter(({ op, projection }) => split.has(op) === !!projection);
}
