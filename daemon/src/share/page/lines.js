// The lines of one file, with the findings and the comments that stand at them.

import { findLine } from "./comments.js";
import { inChunks } from "./lazy.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "./libraries.js";
import { LONG_LINE, piecesOf, withGaps } from "./patch.js";
import { badge, count, printable } from "./text.js";

/**
 * @typedef {import("./patch.js").Line} Line
 * @typedef {import("./patch.js").Gap} Gap
 * @typedef {(change: (old: LineComment[]) => LineComment[]) => void} ChangeComments
 */

const MORE_LINES = 20;
const SIGNS = { same: " ", added: "+", deleted: "-", note: "" };

/** @param {LineComment} one @param {LineComment} other */
export const isSameLine = (one, other) =>
  one.path === other.path && one.side === other.side && one.line === other.line && one.object === other.object;

/** @param {{finding: Finding, hasPlace?: boolean}} props */
export function FindingNote({ finding: { severity, file, line, text, quote }, hasPlace }) {
  const where = hasPlace && file ? `${[file, line].filter(Boolean).join(":")}: ` : "";
  return html`<p class="finding">${badge(severity)} ${printable(where + text)}${hasPlace && quote && html`<small>${printable(quote)}</small>`}</p>`;
}

/** @param {{comment: LineComment, changeComments: ChangeComments}} props */
export function CommentEditor({ comment, changeComments }) {
  const field = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  // Only the line's own button leads here, so that a draft which is drawn again takes no focus.
  const opener = useRef(document.activeElement?.matches(".number") && !comment.text ? document.activeElement : null);
  useLayoutEffect(() => void (opener.current && field.current?.focus()), []);
  const leave = () => /** @type {HTMLElement | null} */ (opener.current)?.focus();
  const remove = () => {
    leave();
    changeComments((all) => all.filter((other) => !isSameLine(other, comment)));
  };
  const write = () => {
    const text = field.current?.value ?? "";
    changeComments((all) => all.map((other) => (isSameLine(other, comment) ? { ...other, text } : other)));
  };
  /** @param {KeyboardEvent} event */
  const onKey = ({ key }) => key === "Escape" && (comment.text ? leave() : remove());
  return html`<div class="comment">
    <label>Comment on ${printable(comment.path)}, ${comment.side === "old" ? "deleted " : ""}line ${comment.line}${comment.isOutdated && html`<small>That line has changed. It was: ${printable(comment.quote)}</small>`}
      <textarea ref=${field} value=${comment.text} onInput=${write} onKeyDown=${onKey} /></label>
    <span class="faint">It is sent with your review. </span>
    <button type="button" class="quiet" onClick=${remove}>Remove</button>
  </div>`;
}

/** @param {{line: Line, showsReturns: boolean}} props */
function Code({ line, showsReturns }) {
  const [isOpen, setOpen] = useState(false);
  const hidden = isOpen ? 0 : Math.max(0, line.text.length - LONG_LINE);
  const pieces = hidden ? [{ text: line.text.slice(0, LONG_LINE), names: "" }] : piecesOf(line);
  return html`<code class=${line.kind} data-sign=${SIGNS[line.kind]}>
    ${pieces.map(({ text, names }) => (names ? html`<span class=${names}>${printable(text)}</span>` : printable(text)))}
    ${showsReturns && line.hasReturn && html`<span class="faint" title="This line ends in CR LF"> CR</span>`}
    ${hidden > 0 && html`<button class="quiet" onClick=${() => setOpen(true)}>Show ${count(hidden, "more character")}</button>`}
  </code>`;
}

/** The arrow keys go from line to line, so that Tab has only one stop in a file. @param {KeyboardEvent} event */
function moveByArrow(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const [from, table] = /** @type {HTMLElement[]} */ ([event.target, event.currentTarget]);
  if (!step || !from.matches("button.number")) return;
  const numbers = /** @type {HTMLElement[]} */ ([...table.querySelectorAll("button.number")]);
  numbers[numbers.indexOf(from) + step]?.focus();
  event.preventDefault();
}

/**
 * @param {{file: ChangedFile, lines: Line[], isSplit: boolean, findings: Finding[], comments: LineComment[],
 *   changeComments?: ChangeComments}} props Without `changeComments`, no line takes a comment.
 */
export function Lines({ file, lines, isSplit, findings: given, comments, changeComments }) {
  const findings = given.map((it) =>
    it.quote === undefined ? it : { ...it, line: findLine(lines, it.quote, it.line ?? 0) },
  );
  const isAdrift = (/** @type {LineComment} */ comment) =>
    comment.object !== file.objects[comment.side === "old" ? 0 : 1];
  // A comment follows its line into a newer version of the file.
  useEffect(() => {
    const follow = (/** @type {LineComment} */ comment) => {
      if (comment.path !== file.path || comment.side === "old" || !isAdrift(comment)) return comment;
      const line = findLine(lines, comment.quote, comment.line);
      return line ? { ...comment, line, object: file.objects[1], isOutdated: false } : { ...comment, isOutdated: true };
    };
    if (comments.some(isAdrift)) changeComments?.((all) => all.map(follow));
  }, []);
  const [opened, setOpened] = useState(/** @type {Gap[]} */ ([]));
  /** @param {Line} line @returns {LineComment} */
  const blankComment = (line) => {
    const [side, path, object] = line.new
      ? ["new", file.path, file.objects[1]]
      : ["old", file.oldPath, file.objects[0]];
    const where = { side: /** @type {"old" | "new"} */ (side), path, object, line: line.new ?? line.old ?? 0 };
    return { ...where, quote: line.text.slice(0, 200), text: "" };
  };
  const commentAt = (/** @type {Line} */ line) => comments.find((comment) => isSameLine(comment, blankComment(line)));
  const findingsAt = (/** @type {Line} */ line) => findings.filter((finding) => finding.line === line.new);
  const rows = withGaps(lines, (line) => Boolean(commentAt(line)) || findingsAt(line).length > 0, opened);
  const firstLine = rows.find((row) => "kind" in row && row.kind !== "note");
  // Line endings matter only where a file has both kinds.
  const showsReturns = lines.some((line) => line.kind !== "note" && !line.hasReturn);

  /** @param {Line | undefined} line @param {"old" | "new"} side */
  const number = (line, side) => {
    if (!line || !changeComments || (side === "old") !== (line.kind === "deleted"))
      return html`<span class="number ${line?.kind ?? "blank"}">${line?.[side]}</span>`;
    const add = () => commentAt(line) || changeComments((all) => [...all, blankComment(line)]);
    const label = `Comment on ${side === "old" ? "deleted " : ""}line ${line[side]}`;
    return html`<button class="number ${line.kind}" tabindex=${line === firstLine ? 0 : -1} aria-label=${label}
      onClick=${add}>${line[side]}</button>`;
  };
  const code = (/** @type {Line | undefined} */ line) =>
    line ? html`<${Code} line=${line} showsReturns=${showsReturns} />` : html`<code class="blank" />`;
  const notes = (/** @type {Line} */ line) => {
    const comment = commentAt(line);
    return [
      findingsAt(line).map((finding) => html`<${FindingNote} finding=${finding} />`),
      comment && changeComments && html`<${CommentEditor} comment=${comment} changeComments=${changeComments} />`,
    ];
  };
  /** @param {Gap} gap */
  const gapRow = ({ first, length }) => {
    const show = (/** @type {string} */ label, /** @type {Gap} */ part) =>
      html`<button class="quiet" onClick=${() => setOpened([...opened, part])}>${label}</button>`;
    const isLong = length > MORE_LINES;
    return html`<div class="gap">
      ${isLong && first > 0 && show(`↓ ${MORE_LINES} more`, { first, length: MORE_LINES })}
      ${isLong && first + length < lines.length && show(`↑ ${MORE_LINES} more`, { first: first + length - MORE_LINES, length: MORE_LINES })}
      ${show(`Show ${count(length, "unchanged line")}`, { first, length })}
    </div>`;
  };
  /** @param {Line | Gap} row */
  const draw = (row) => {
    if ("first" in row) return gapRow(row);
    if (row.kind === "note") return html`<div class="gap faint">${row.text}</div>`;
    const key = `${row.old} ${row.new}`;
    if (!isSplit)
      return html`<div key=${key} class="line">${number(row, "old")}${number(row, "new")}${code(row)}${notes(row)}</div>`;
    const [left, right] = [row.old ? row : undefined, row.new ? row : row.partner];
    return html`<div key=${key} class="line split">
      ${number(left, "old")}${code(left)}${number(right, "new")}${code(right)}
      ${notes(row)}${row.partner && notes(row.partner)}
    </div>`;
  };
  const ownRows = isSplit ? rows.filter((row) => !("kind" in row && row.kind === "added" && row.partner)) : rows;
  const unplaced = findings.filter((finding) => !lines.some((line) => line.new === finding.line));
  return html`<div class="lines" onKeyDown=${moveByArrow}>
    ${unplaced.map((finding) => html`<${FindingNote} finding=${finding} hasPlace />`)}
    ${changeComments && comments.filter(isAdrift).map((comment) => html`<${CommentEditor} ...${{ comment, changeComments }} />`)}
    ${inChunks(ownRows, (chunk) => chunk.map(draw))}
  </div>`;
}
