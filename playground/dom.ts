/** Small helpers for the page. Text only ever goes in as text. */

export const byId = <T extends HTMLElement = HTMLElement>(id: string): T => document.getElementById(id) as T;

export function create(tag: keyof HTMLElementTagNameMap, ...children: readonly (Node | string)[]): HTMLElement {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

export function setStatus(id: string, state: 'busy' | 'waiting' | 'done' | 'error', text: string): void {
  byId(id).dataset.state = state;
  byId(id).textContent = text;
}

export const formatCount = (count: number): string => Math.round(count).toLocaleString('en');
