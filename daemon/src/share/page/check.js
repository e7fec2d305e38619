// A check's whole output, with its colours, opened at its first failure.

import { read } from "./connection.js";
import { inChunks } from "./lazy.js";
import { Anser, html, useEffect, useLayoutEffect, useState } from "./libraries.js";
import { badge, explain, printable } from "./text.js";

const LINE_CHARACTERS = 20_000;

/** A colour may last over many lines. @param {string[]} lines @param {number} first @param {number | undefined} failure */
function draw(lines, first, failure) {
  // A carriage return draws its line again, as a progress bar does.
  const shown = lines.map((line) => line.replace(/\r+$/, "").split("\r").pop() ?? "");
  const cut = shown.map((line) => (line.length > LINE_CHARACTERS ? `${line.slice(0, LINE_CHARACTERS)}…` : line));
  /** @type {unknown[][]} */
  const rows = [[]];
  for (const { content, fg, decorations } of Anser.ansiToJson(cut.join("\n"), { use_classes: true })) {
    const names = [fg, ...decorations.map((decoration) => `ansi-${decoration}`)].filter(Boolean).join(" ");
    for (const [index, text] of content.split("\n").entries()) {
      if (index) rows.push([]);
      if (text) rows.at(-1)?.push(html`<span class=${names}>${printable(text)}</span>`);
    }
  }
  return rows.map(
    (row, index) => html`<div class="line output" id=${first + index === failure ? "first-failure" : undefined}>
      <span class="number">${first + index + 1}</span><code>${row}</code>
    </div>`,
  );
}

const showFailure = () => document.getElementById("first-failure")?.scrollIntoView({ block: "center" });

/** @param {{check: Check, epoch: number}} props */
export function CheckOutput({ check, epoch }) {
  const [output, setOutput] = useState(/** @type {{text?: string, firstFailure?: number, error?: Refusal}} */ ({}));
  useEffect(() => {
    let isCurrent = true;
    read({ read: "check", run: check.run }).then((found) => isCurrent && setOutput(found));
    return () => {
      isCurrent = false;
    };
  }, [check.run, check.passed, epoch]);
  const failure = check.passed === false ? (output.firstFailure ?? undefined) : undefined;
  useLayoutEffect(showFailure, [failure, output.text]);
  const lines = output.text ? output.text.replace(/\n$/, "").split("\n") : [];
  const state = check.passed === null ? "not ended" : check.passed ? "passed" : "failed";
  return html`<section id="check" class="file">
    <header>
      <h3>${printable(check.command)}</h3>
      <span class="faint">${check.name}${check.stale ? ", before later edits" : ""}</span>
      ${badge(state)}
      ${failure !== undefined && html`<button class="quiet" onClick=${showFailure}>First failure</button>`}
    </header>
    ${output.error && html`<p class="folded notable">${explain(output.error)}</p>`}
    ${output.text === "" && html`<p class="folded faint">It has printed nothing.</p>`}
    <div class="lines" tabindex="0">${inChunks(lines, (chunk, first) => draw(chunk, first, failure), failure)}</div>
  </section>`;
}
