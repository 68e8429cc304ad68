/** SVG as text. Whatever is not an element made here is escaped, so a name cannot become markup. */

export interface Markup {
  readonly xml: string;
}

/** XML has no way to write control characters or half a surrogate pair. */
const escapeXml = (text: string): string =>
  text
    .replace(/[^\P{Cc}\n]|[\p{Cs}\uFFFE\uFFFF]/gu, '\uFFFD')
    .replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);

export const rounded = (x: number): number => Math.round(x * 10) / 10;

export function element(
  tag: string,
  attributes: Readonly<Record<string, string | number | undefined>>,
  ...children: readonly (Markup | string | readonly Markup[])[]
): Markup {
  const written = Object.entries(attributes).map(([name, x]) =>
    x === undefined ? '' : ` ${name}="${typeof x === 'number' ? rounded(x) : escapeXml(x)}"`,
  );
  const inner = children.flat().map((child) => (typeof child === 'string' ? escapeXml(child) : child.xml));
  return { xml: `<${tag}${written.join('')}>${inner.join('')}</${tag}>\n` };
}

export function picture(width: number, height: number, children: readonly Markup[]): string {
  const root = {
    xmlns: 'http://www.w3.org/2000/svg',
    width,
    height,
    viewBox: `0 0 ${rounded(width)} ${rounded(height)}`,
  };
  const font = { 'font-family': 'Helvetica, Arial, sans-serif', 'font-size': 12, fill: '#222' };
  return element('svg', { ...root, ...font }, element('rect', { width, height, fill: 'white' }), children).xml;
}
