/** Numbers as spreadsheets write them. */

export type DecimalMark = 'point' | 'comma';

function numeral(mark: string, groups: string): RegExp {
  const whole = `\\d+|[1-9]\\d{0,2}(?:[${groups} '’]\\d{3})+`;
  return new RegExp(`^([+-]?)(?=${mark}?\\d)(${whole})?(?:${mark}(\\d*))?(e[+-]?\\d+)?( ?%)?$`, 'i');
}

const NUMERALS = { point: numeral('\\.', ','), comma: numeral(',', '.') };
/** What most cells are, which needs no taking apart. */
const PLAIN = { point: /^-?\d+(\.\d+)?$/, comma: /^-?\d+$/ };
const TRUTHS = new Map([
  ['false', 0],
  ['true', 1],
]);

/** How spreadsheets, pandas, R and old data sets write a missing value. */
const MISSING = /^\s*(nan|na|#?n\/a|null|\?)?\s*$/i;

export const isMissing = (cell: string): boolean => MISSING.test(cell);

/** NaN for a cell that is no number under this mark. */
export function parseNumeral(cell: string, mark: DecimalMark): number {
  if (PLAIN[mark].test(cell)) return Number(cell);
  const text = cell.trim().replace(/\s/g, ' ').replace('−', '-');
  const parts = NUMERALS[mark].exec(text);
  if (!parts) return TRUTHS.get(text.toLowerCase()) ?? Number.NaN;
  const [, sign, whole = '0', fraction = '', exponent = 'e0', percent] = parts;
  return Number(`${sign}${whole.replace(/\D/g, '')}.${fraction}e${Number(exponent.slice(1)) - (percent ? 2 : 0)}`);
}

export const isNumeral = (cell = ''): boolean =>
  !Number.isNaN(parseNumeral(cell, 'point')) || !Number.isNaN(parseNumeral(cell, 'comma'));

/** Also amounts as accountants write them, so that such a cell is refused as a number and not taken for a label. */
export const meansNumber = (cell: string): boolean => isNumeral(cell.replace(/[()\p{Sc}]|-\s*$/gu, ''));

/** The only mark under which a cell is a number, or `either` where the two give different numbers. */
export function markIn(cell: string): DecimalMark | 'either' | undefined {
  if (!cell.includes('.') && !cell.includes(',')) return undefined;
  const [point, comma] = (['point', 'comma'] as const).map((mark) => !Number.isNaN(parseNumeral(cell, mark)));
  return point && comma ? 'either' : point ? 'point' : comma ? 'comma' : undefined;
}
