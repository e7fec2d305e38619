// Draws a long page only as its reader gets to each part.

import { html, useEffect, useRef, useState } from "./libraries.js";

/** The height of a line of code, as diff.css has it. */
export const LINE_PIXELS = 20;
const CHUNK_LINES = 100;

/** @type {WeakMap<Element, (isNear: boolean) => void>} */
const watchers = new WeakMap();
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) watchers.get(target)?.(isIntersecting);
  },
  { rootMargin: "1200px 0px", scrollMargin: "600px 0px" },
);

/** Whether the element with the returned ref is on the screen, or close to it. */
export function useNear() {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const [isNear, setNear] = useState(false);
  useEffect(() => {
    const element = ref.current;
    if (!element) return;
    watchers.set(element, setNear);
    observer.observe(element);
    return () => observer.unobserve(element);
  }, []);
  return { ref, isNear };
}

/** Once drawn it stays, with its focus and its text. @param {{lines: number, isDue: boolean, draw: () => unknown}} props */
function Chunk({ lines, isDue, draw }) {
  const [{ ref, isNear }, isDrawn] = [useNear(), useRef(false)];
  isDrawn.current ||= isNear || isDue;
  const style = { minHeight: isDrawn.current ? "" : `${lines * LINE_PIXELS}px` };
  return html`<div ref=${ref} style=${style}>${isDrawn.current && draw()}</div>`;
}

/**
 * The first chunk is drawn at once, and so is that of the line `due`.
 * @template T @param {T[]} lines @param {(lines: T[], first: number) => unknown} draw @param {number} [due]
 */
export function inChunks(lines, draw, due = 0) {
  return Array.from({ length: Math.ceil(lines.length / CHUNK_LINES) }, (_, chunk) => {
    const own = lines.slice(chunk * CHUNK_LINES, (chunk + 1) * CHUNK_LINES);
    const isDue = chunk === 0 || Math.abs(chunk - Math.floor(due / CHUNK_LINES)) <= (due ? 1 : 0);
    return html`<${Chunk} key=${chunk} lines=${own.length} isDue=${isDue} draw=${() => draw(own, chunk * CHUNK_LINES)} />`;
  });
}
