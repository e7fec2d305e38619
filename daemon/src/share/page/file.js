// One changed file. Its patch is read when the reader gets near it.

import { read } from "./connection.js";
import { LINE_PIXELS, useNear } from "./lazy.js";
import { html, useEffect, useState } from "./libraries.js";
import { Lines } from "./lines.js";
import { parse } from "./patch.js";
import { counts, explain, printable } from "./text.js";

const LOCK_FILE = /(^|\/)([^/]*[.-]lock(\.json|\.yaml|\.hcl|b|file)?|go\.sum|npm-shrinkwrap\.json|Package\.resolved)$/;
const GENERATED_NAME = /\.(min\.(js|css)|(js|css)\.map|pb\.(go|cc|h)|generated\.\w+|g\.dart)$|_pb2(_grpc)?\.pyi?$/;
const GENERATED_MARK = /@generated|generated .*do not edit/i;
const MANY_LINES = 2000;
/** A file that is only scrolled past is not read. */
const SETTLING_MS = 40;
const RETRY_MS = 1000;
const NO_FILE = "000000";
/** @type {Record<string, string>} */
const MODES = { 100644: "a plain file", 100755: "executable", 120000: "a symbolic link", 160000: "a submodule" };

/** What is so of the file itself, beside its lines. @param {ChangedFile} file */
export function factsOf({ path, oldPath, modes: [before, after] }) {
  return [
    before === NO_FILE && "added",
    after === NO_FILE && "deleted",
    path !== oldPath && `renamed from ${oldPath}`,
    ![before, NO_FILE].includes(after) && (before !== NO_FILE || after !== "100644") && `now ${MODES[after] ?? after}`,
  ].filter(Boolean);
}

/** @param {ChangedFile} file @param {import("./patch.js").Line[] | undefined} lines */
function reasonToFold(file, lines) {
  const isMarked = lines?.slice(0, 5).some((line) => line.kind === "same" && GENERATED_MARK.test(line.text));
  const isNewAndMarked = file.modes[0] === NO_FILE && lines?.slice(0, 5).some(({ text }) => GENERATED_MARK.test(text));
  if (LOCK_FILE.test(file.path)) return "This is a lock file.";
  if (GENERATED_NAME.test(file.path) || isMarked || isNewAndMarked) return "This file looks generated.";
  if (file.lines && file.lines[0] + file.lines[1] > MANY_LINES) return "This change is large.";
}

/**
 * @param {{file: ChangedFile, source: {run?: string, trees: string[]}, isFirst: boolean, isSplit: boolean,
 *   isViewed: boolean, setViewed: (file: ChangedFile, isViewed: boolean) => void, findings: Finding[],
 *   comments: LineComment[], changeComments?: import("./lines.js").ChangeComments}} props
 */
export function File({ file, source, isFirst, isSplit, isViewed, setViewed, findings, comments, changeComments }) {
  const { ref, isNear } = useNear();
  const [patch, setPatch] = useState(
    /** @type {{of?: string, lines?: import("./patch.js").Line[], error?: Refusal}} */ ({}),
  );
  const [isUnfolded, setUnfolded] = useState(false);
  const version = file.objects.join();
  const fold = !isUnfolded && !findings.length && !comments.length && reasonToFold(file, patch.lines);
  const changed = file.lines ? file.lines[0] + file.lines[1] : 0;
  const hasLines = changed > 0 && !file.isSubmodule;
  const isWanted = (isNear || isFirst || comments.length > 0) && hasLines && !isViewed && !fold && patch.of !== version;
  useEffect(() => {
    if (!isWanted) return;
    let isCurrent = true;
    const load = async () => {
      /** @type {{patch?: string, error?: Refusal}} */
      const { patch: text, error } = await read({ read: "patch", ...source, key: file.key });
      if (!isCurrent) return;
      // An error of no kind is the connection's, and passes.
      if (error && !error.kind) timer = setTimeout(load, RETRY_MS);
      else setPatch({ of: version, error, lines: error ? undefined : parse(text ?? "", file.path) });
    };
    let timer = setTimeout(load, isFirst ? 0 : SETTLING_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [isWanted, version]);

  const said = (/** @type {unknown} */ words) => html`<p class="folded faint">${words}</p>`;
  const body = () => {
    if (file.isSubmodule)
      return said(`From commit ${file.objects[0].slice(0, 12)} to ${file.objects[1].slice(0, 12)}.`);
    if (!hasLines) return said(file.lines ? "No line has changed." : "This file is binary.");
    if (fold) return said(html`${fold} <button class="quiet" onClick=${() => setUnfolded(true)}>Show it</button>`);
    if (patch.of !== version)
      return html`<div class="loading" style=${{ height: `${(changed + 6) * LINE_PIXELS}px` }} />`;
    if (patch.error) return said(explain(patch.error));
    return html`<${Lines} key=${version} ...${{ file, lines: patch.lines, isSplit, findings, comments, changeComments }} />`;
  };
  // Until it has been on the screen, the browser lays out only a box of about its height.
  const style = { containIntrinsicHeight: `auto ${(isViewed || fold || !hasLines ? 3 : changed + 8) * LINE_PIXELS}px` };
  return html`<section class="file" style=${style} ref=${ref} data-path=${file.path} tabindex="-1">
    <header>
      <h3>${printable(file.path).replaceAll("\n", "\\n")}</h3>
      <span class="faint">${printable(factsOf(file).join(", "))}</span>
      ${counts(file.lines)}
      <label><input type="checkbox" checked=${isViewed} onChange=${() => setViewed(file, !isViewed)} /> Viewed</label>
    </header>
    ${!isViewed && body()}
  </section>`;
}
