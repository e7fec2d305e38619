// All that the page takes from libraries. The daemon serves bundled/libraries.js in this file's place.

import htm from "htm";
import { common, createLowlight } from "lowlight";
import { h } from "preact";

export { default as Anser } from "anser";
export { diffWordsWithSpace } from "diff";
export { decodeHTML } from "entities";
export { Lexer } from "marked";
export { h, render } from "preact";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

export const html = htm.bind(h);
export const lowlight = createLowlight(common);
