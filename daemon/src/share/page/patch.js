// Makes rows of one file's patch, with the colours of its syntax and the words that changed.

import { diffWordsWithSpace, lowlight } from "./libraries.js";

/**
 * @typedef {{text: string, names: string}} Piece
 * @typedef {{kind: "same" | "added" | "deleted" | "note", text: string, old?: number, new?: number, hasReturn?: boolean,
 *   syntax?: Piece[], partner?: Line, twin?: Line}} Line A partner stands beside it, and a twin is its other version.
 * @typedef {{first: number, length: number}} Gap
 */

const CONTEXT = 3;
const TWIN_LINES = 10;
/** A longer line is folded, and its file has no colours. */
export const LONG_LINE = 1000;
const COLOURED_CHARACTERS = 150_000;

/** @param {string} patch @param {string} path */
export function parse(patch, path) {
  /** @type {Line[]} */
  const lines = [];
  let [old, now, isInHunk] = [1, 1, false];
  for (const raw of patch.split("\n")) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(raw);
    const line = { text: raw.slice(1).replace(/\r$/, ""), hasReturn: raw.endsWith("\r") };
    if (hunk) {
      if (Number(hunk[2]) > now) lines.push({ kind: "note", text: "The file is too large to show more context." });
      [old, now, isInHunk] = [Number(hunk[1]), Number(hunk[2]), true];
    } else if (raw.startsWith("diff ")) isInHunk = false;
    else if (!isInHunk) continue;
    else if (raw[0] === " ") lines.push({ ...line, kind: "same", old: old++, new: now++ });
    else if (raw[0] === "-") lines.push({ ...line, kind: "deleted", old: old++ });
    else if (raw[0] === "+") lines.push({ ...line, kind: "added", new: now++ });
    else if (raw[0] === "\\") lines.push({ kind: "note", text: "No newline at the end of the file" });
  }
  pairUp(lines);
  colour(lines, path);
  return lines;
}

/** How many characters two lines share at their two ends. @param {string} one @param {string} other */
function likeness(one, other) {
  const most = Math.min(one.length, other.length, LONG_LINE);
  let [start, end] = [0, 0];
  while (start < most && one[start] === other[start]) start++;
  while (start + end < most && one.at(-1 - end) === other.at(-1 - end)) end++;
  return start + end;
}

/** Gives each deleted line the added ones that take its place. @param {Line[]} lines */
function pairUp(lines) {
  /** @type {[Line[], Line[]]} */
  let [deleted, added] = [[], []];
  for (const line of [...lines, undefined]) {
    if (line && line.kind !== "same") {
      if (line.kind !== "note") (line.kind === "added" ? added : deleted).push(line);
      continue;
    }
    let next = 0;
    for (const [at, old] of deleted.entries()) {
      if (added[at]) [old.partner, added[at].partner] = [added[at], old];
      // Lines that are wholly new may stand in between.
      const spare = Math.max(0, added.length - next - (deleted.length - at));
      const near = added.slice(next, next + 1 + Math.min(spare, TWIN_LINES));
      const scores = near.map((line) => likeness(old.text, line.text));
      const best = scores.indexOf(Math.max(...scores));
      if (best >= 0) [old.twin, near[best].twin, next] = [near[best], old, next + best + 1];
    }
    [deleted, added] = [[], []];
  }
}

/** Each side is read whole, since a string or a comment may span lines. @param {Line[]} lines @param {string} path */
function colour(lines, path) {
  const language = path.toLowerCase().split(/[./]/).pop() ?? "";
  if (!lowlight.registered(language) || lines.some((line) => line.text.length > LONG_LINE)) return;
  for (const side of [lines.filter((line) => line.old), lines.filter((line) => line.new)]) {
    const source = side.map((line) => line.text).join("\n");
    if (!source || source.length > COLOURED_CHARACTERS) continue;
    /** @type {Piece[][]} */
    const pieces = [[]];
    /** @param {ReturnType<typeof lowlight.highlight>["children"]} nodes @param {string} names */
    const walk = (nodes, names) => {
      for (const node of nodes) {
        if (node.type === "element") walk(node.children, String(node.properties.className).split(",")[0]);
        if (node.type !== "text") continue;
        for (const [index, text] of node.value.split("\n").entries()) {
          if (index) pieces.push([]);
          pieces.at(-1)?.push({ text, names });
        }
      }
    };
    walk(lowlight.highlight(language, source).children, "");
    // Colours must never change what a reviewer reads.
    for (const [index, line] of side.entries())
      if (pieces[index]?.map((piece) => piece.text).join("") === line.text) line.syntax = pieces[index];
  }
}

/** From and to, of the words that its twin lacks. None if the two have little in common. @param {Line} line */
function changedWords({ kind, text, twin }) {
  if (!twin || text.length > LONG_LINE || twin.text.length > LONG_LINE) return [];
  const [before, after] = kind === "added" ? [twin.text, text] : [text, twin.text];
  /** @type {[number, number][]} */
  const ranges = [];
  let [at, shared] = [0, 0];
  for (const { added, removed, value } of diffWordsWithSpace(before, after, { maxEditLength: 100 }) ?? []) {
    if (kind === "added" ? removed : added) continue;
    if (added || removed) ranges.push([at, at + value.length]);
    else shared += value.trim().length;
    at += value.length;
  }
  return shared * 3 < Math.min(before.trim().length, after.trim().length) ? [] : ranges;
}

/** @param {Line} line @returns {Piece[]} */
export function piecesOf(line) {
  const ranges = changedWords(line);
  let end = 0;
  return (line.syntax ?? [{ text: line.text, names: "" }]).flatMap(({ text, names }) => {
    const start = end;
    end += text.length;
    const cuts = [start, ...ranges.flat().filter((cut) => start < cut && cut < end), end];
    return cuts.slice(1).map((to, index) => {
      const from = cuts[index];
      const isChanged = ranges.some((range) => range[0] <= from && from < range[1]);
      return { text: line.text.slice(from, to), names: isChanged ? `${names} word` : names };
    });
  });
}

/**
 * The lines to show, and gaps for the others.
 * @param {Line[]} lines @param {(line: Line) => boolean} isMarked @param {Gap[]} opened @returns {(Line | Gap)[]}
 */
export function withGaps(lines, isMarked, opened) {
  const isShown = new Uint8Array(lines.length);
  for (const [at, line] of lines.entries())
    if (line.kind !== "same" || isMarked(line)) isShown.fill(1, Math.max(0, at - CONTEXT), at + CONTEXT + 1);
  for (const { first, length } of opened) isShown.fill(1, first, first + length);
  /** @type {(Line | Gap)[]} */
  const rows = [];
  for (const [at, line] of lines.entries()) {
    const last = rows.at(-1);
    if (isShown[at]) rows.push(line);
    else if (last && "first" in last) last.length++;
    else rows.push({ first: at, length: 1 });
  }
  return rows;
}
