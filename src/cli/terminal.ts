/** Where the commands write, and how they lay out numbers and tables. */
import { Writable } from 'node:stream';

import { printable } from '../data/wording.js';

export type Stream = NodeJS.WritableStream & { readonly isTTY?: boolean; readonly columns?: number };

const linesOf = (text: string): string => `${text.split('\n').map(printable).join('\n')}\n`;

/** Results go to `out`. All that accompanies them goes to `err`, so that `out` can be piped. */
export class Terminal {
  constructor(
    public out: Stream,
    public err: Stream,
  ) {}

  /** Drops all that is written from now on. */
  silence(): void {
    this.out = new Writable({ write: (_chunk, _encoding, done) => done() });
    this.err = this.out;
  }

  print(text: string): void {
    this.out.write(linesOf(text));
  }

  /** A part of a text that a model writes, in which tabs and line breaks stay. */
  write(text: string): void {
    this.out.write(text.replace(/[^\n\t]+/g, printable));
  }

  note(text: string): void {
    this.err.write(linesOf(text));
  }

  json(report: unknown): void {
    this.out.write(`${JSON.stringify(report, null, 2)}\n`);
  }
}

/** Indented columns. Those from `firstNumber` up to `lastNumber` are aligned right. */
export function table(rows: readonly (readonly string[])[], firstNumber = Infinity, lastNumber = Infinity): string {
  const cells = rows.map((row) => row.map(printable));
  const widths = (cells[0] ?? []).map((_, i) => cells.reduce((most, row) => Math.max(most, row[i].length), 0));
  const pad = (cell: string, i: number) =>
    i >= firstNumber && i <= lastNumber ? cell.padStart(widths[i]) : cell.padEnd(widths[i]);
  return cells.map((row) => `  ${row.map(pad).join('  ')}`.trimEnd()).join('\n');
}

const PREFIXES = ['', 'k', 'M', 'G', 'T', 'P'];

export function formatAmount(amount: number, unit: string): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(amount, 1)) / 3), PREFIXES.length - 1);
  return `${Number((amount / 1000 ** power).toPrecision(3))} ${PREFIXES[power]}${unit}`;
}

export function formatDuration(seconds: number): string {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}
