/** Names, counts and lists, as they stand in messages. */

export const formatCount = (count: number): string => count.toLocaleString('en-US');
export const counted = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** A list is cut once it has this many characters. */
const LONGEST_LIST = 100;

export function listed(items: readonly string[]): string {
  let count = 0;
  for (let length = 0; count < items.length && length < LONGEST_LIST; count++)
    length += items[count].length + ', '.length;
  const rest = items.length - count;
  return `${items.slice(0, count).join(', ')}${rest > 0 ? ` and ${formatCount(rest)} more` : ''}`;
}

export const formatNumber = (x: number): string => String(Number(x.toPrecision(4)));

/** Names come from files, and must not be able to move the cursor or to set colours. */
export const printable = (text: string): string =>
  text.replace(/\p{Cc}/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, '0')}`);
