/** The text that a model's file holds under keys. */
import type { Op } from '../ir/graph.js';
import { changed } from './codec.js';
import type { Described, ModelProto } from './messages.js';

/** Of two entries with one key, the first counts. */
export function metadataIn({ metadataProps }: Described): Map<string, string> {
  const metadata = new Map<string, string>();
  for (const { key, value } of metadataProps ?? []) if (!metadata.has(key)) metadata.set(key, value);
  return metadata;
}

export const nodeMetadataOf = (op: Op, key: string): string | undefined =>
  (op.origin as Described | undefined)?.metadataProps?.find((entry) => entry.key === key)?.value;

/** Entries that have not changed stay as the file has them. */
export function describedBy(file: ModelProto, metadata: ReadonlyMap<string, string> | undefined): ModelProto {
  if (!metadata) return file;
  const before = metadataIn(file);
  const stays = (key: string) => before.get(key) === metadata.get(key);
  const kept = file.metadataProps?.filter(({ key }) => stays(key)) ?? [];
  const added = [...metadata].filter(([key]) => !stays(key)).map(([key, value]) => ({ key, value }));
  return changed(file, { metadataProps: [...kept, ...added] });
}
