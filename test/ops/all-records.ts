import { readdirSync } from 'node:fs';
import type { OpRecord } from './record.js';

const folder = new URL('./records/', import.meta.url);
const files = readdirSync(folder).filter((name) => name.endsWith('.ts'));
const modules = await Promise.all(files.map((name) => import(new URL(name, folder).href)));

/** Each family of ops has a file in `records/` that exports `records`. */
export const allRecords: OpRecord[] = modules.flatMap(({ records = [] }) => records);
