/** The text that a model's file holds under keys. */
import { fail } from '../ir/errors.js';
import type { Op } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import { changed } from './codec.js';
import type { Described } from './messages.js';
import type { ModelOrigin } from './origin.js';

const lookUp = (holder: Described | undefined, wanted: string): string | undefined =>
  holder?.metadataProps?.find(({ key }) => key === wanted)?.value;

export const metadataOf = (model: Model, key: string): string | undefined =>
  lookUp((model.details.origin as ModelOrigin | undefined)?.file, key);

export const nodeMetadataOf = (op: Op, key: string): string | undefined => lookUp(op.origin as Described, key);

export function withMetadata(model: Model, entries: ReadonlyMap<string, string>): Model {
  const origin =
    (model.details.origin as ModelOrigin | undefined) ?? fail('INVALID_ARGUMENT', 'the model has no file to describe.');
  const others = origin.file.metadataProps?.filter(({ key }) => !entries.has(key)) ?? [];
  const file = changed(origin.file, {
    metadataProps: [...others, ...Array.from(entries, ([key, value]) => ({ key, value }))],
  });
  return new Model(model.graph, { ...model.details, origin: { ...origin, file } });
}
