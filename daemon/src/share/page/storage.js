// What outlasts a reload: unsent text stays in its tab, and marks and preferences in the browser.

import { useState } from "./libraries.js";

/** @template T @param {Storage} storage @param {string} key @param {T} usual @returns {T} */
export const load = (storage, key, usual) => JSON.parse(storage.getItem(key) ?? "null") ?? usual;

/** @param {Storage} storage @param {string} key @param {unknown} value */
export const save = (storage, key, value) => storage.setItem(key, JSON.stringify(value));

/**
 * A state under this key. The function that changes it takes the value as it is then.
 * @template T @param {Storage} storage @param {string} key @param {T} usual
 * @returns {[T, (change: (old: T) => T) => void]}
 */
export function useStored(storage, key, usual) {
  const [known, setKnown] = useState(() => ({ key, value: load(storage, key, usual) }));
  if (known.key !== key) Object.assign(known, { key, value: load(storage, key, usual) });
  return [
    known.value,
    (change) => {
      const value = change(load(storage, key, usual));
      save(storage, key, value);
      setKnown({ key, value });
    },
  ];
}
