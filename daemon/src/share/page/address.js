// The page's place, which its address keeps after the link's secret: #SECRET&task=T01&tab=changes&file=src/a.rs

import { useEffect, useState } from "./libraries.js";

/** @typedef {"task" | "run" | "tab" | "file"} Part */

const MOVED = "moved";
const parts = () => location.hash.slice(1).split("&");

export const secret = () => parts()[0];

/** @param {Part} name */
export const place = (name) => new URLSearchParams(parts().slice(1).join("&")).get(name);

/** Null takes a part out. @param {Partial<Record<Part, string | null>>} changes */
function addressWith(changes) {
  const query = new URLSearchParams(parts().slice(1).join("&"));
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) query.delete(name);
    else query.set(name, value);
  }
  return `#${[secret(), query.toString().replaceAll("%2F", "/")].filter(Boolean).join("&")}`;
}

/** A step that the Back button undoes. @param {Partial<Record<Part, string | null>>} changes */
export function go(changes) {
  history.pushState(null, "", addressWith(changes));
  dispatchEvent(new Event(MOVED));
}

/** @param {Partial<Record<Part, string | null>>} changes */
export function note(changes) {
  history.replaceState(null, "", addressWith(changes));
  dispatchEvent(new Event(MOVED));
}

/** @param {string} other @param {boolean} keepsPlace */
export function changeSecret(other, keepsPlace) {
  history.replaceState(null, "", `#${[other, ...(keepsPlace ? parts().slice(1) : [])].join("&")}`);
  dispatchEvent(new Event(MOVED));
}

/** Draws the component again whenever what `read` takes from the address changes. @template T @param {() => T} read */
export function useAddress(read) {
  const [, setKnown] = useState(read);
  useEffect(() => {
    const update = () => setKnown(read);
    update();
    for (const event of [MOVED, "hashchange"]) addEventListener(event, update);
    return () => {
      for (const event of [MOVED, "hashchange"]) removeEventListener(event, update);
    };
  }, []);
  return read();
}
