// The difference between two trees: the tree of its files, and each file below the other.

import { note, place, useAddress } from "./address.js";
import { read } from "./connection.js";
import { File, factsOf } from "./file.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef, useState } from "./libraries.js";
import { FindingNote } from "./lines.js";
import { useStored } from "./storage.js";
import { count, counts, explain, printable } from "./text.js";

const NARROW = matchMedia("(width < 56rem)");
const SCROLL_REST_MS = 150;
/** So many files are drawn at once, so that the first can be read while the others come. */
const FIRST_FILES = 10;
const MORE_FILES = 100;
const STEP_MS = 120;
const RETRY_MS = 1000;

const sections = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".file")]);
const topSection = () => sections().find((section) => section.getBoundingClientRect().bottom > 8);

/** @param {HTMLElement | undefined} section */
function jumpTo(section) {
  if (!section) return;
  section.scrollIntoView();
  section.focus({ preventScroll: true });
  note({ file: section.dataset.path ?? null });
}

/** A mark lasts as long as the file's content. @param {ChangedFile} file */
const markOf = (file) => `${file.modes[1]} ${file.objects[1].slice(0, 12)} ${file.path}`;

/** @param {Finding} finding @param {ChangedFile} file */
const isAbout = (finding, file) => finding.file?.replace(/^\.\//, "") === file.path;

/** @param {ChangedFile[]} files @param {number} depth @param {Set<string>} viewed @returns {unknown} */
function branchOfTree(files, depth, viewed) {
  const items = [];
  for (let at = 0; at < files.length; ) {
    const [file, names] = [files[at], files[at].path.split("/")];
    if (names.length === depth + 1) {
      const jump = () => jumpTo(sections().find((section) => section.dataset.path === file.path));
      items.push(html`<li key=${file.path}><button class=${viewed.has(markOf(file)) ? "viewed" : ""}
        data-path=${file.path} onClick=${jump}><span>${printable(names[depth])} <span class="faint">${String(factsOf(file)[0] ?? "").split(" from")[0]}</span></span> ${counts(file.lines)}</button></li>`);
      at++;
      continue;
    }
    const folder = (/** @type {number} */ levels) => `${names.slice(0, levels).join("/")}/`;
    const first = at;
    while (files[at]?.path.startsWith(folder(depth + 1))) at++;
    // Folders that hold only one another share a line.
    let levels = depth + 1;
    while (levels + 1 < names.length && files[at - 1].path.startsWith(folder(levels + 1))) levels++;
    items.push(html`<li key=${folder(levels)}><details open>
      <summary>${printable(names.slice(depth, levels).join("/"))}</summary>
      ${branchOfTree(files.slice(first, at), levels, viewed)}
    </details></li>`);
  }
  return html`<ul>${items}</ul>`;
}

/** @param {{files: ChangedFile[], viewed: Set<string>}} props */
function FileTree({ files, viewed }) {
  const [current, ref] = [useAddress(() => place("file")), useRef(/** @type {HTMLElement | null} */ (null))];
  // Apart from drawing, so that scrolling does not draw a thousand names again.
  useEffect(() => {
    const tree = ref.current;
    const item = /** @type {HTMLElement | null} */ (tree?.querySelector(`[data-path="${CSS.escape(current ?? "")}"]`));
    item?.setAttribute("aria-current", "true");
    if (tree && item && (item.offsetTop < tree.scrollTop || item.offsetTop > tree.scrollTop + tree.clientHeight - 30))
      tree.scrollTop = item.offsetTop - tree.clientHeight / 2;
    return () => item?.removeAttribute("aria-current");
  }, [current, files]);
  return useMemo(
    () => html`<details id="tree" ref=${ref} open=${!NARROW.matches}>
      <summary>Files</summary><nav aria-label="Changed files">${branchOfTree(files, 0, viewed)}</nav>
    </details>`,
    [files, viewed],
  );
}

/** Draws a file again only if something of its own has changed. @param {Parameters<typeof File>[0]} props */
function SteadyFile(props) {
  const { file, source, isSplit, isViewed, findings, comments, changeComments } = props;
  const own = [file, source, isSplit, isViewed, JSON.stringify([findings, comments]), Boolean(changeComments)];
  return useMemo(() => html`<${File} ...${props} />`, own);
}

/** Keeps the file at the top of the screen in the address, and takes the keys that go from file to file. */
function useReadersPlace() {
  useEffect(() => {
    let timer = 0;
    const onScroll = () => {
      clearTimeout(timer);
      timer = setTimeout(() => {
        const [top, focused] = [topSection(), document.activeElement?.closest(".file")?.getBoundingClientRect()];
        // The last files cannot be scrolled to the top.
        const staysAtFocus = focused && focused.top >= 0 && focused.top < innerHeight;
        if (top && !staysAtFocus)
          note({ file: top.getBoundingClientRect().top > 8 ? null : (top.dataset.path ?? null) });
      }, SCROLL_REST_MS);
    };
    /** @param {KeyboardEvent} event */
    const onKey = ({ key, target, ctrlKey, metaKey, altKey }) => {
      const from = /** @type {HTMLElement} */ (target);
      if (ctrlKey || metaKey || altKey || !"jkv".includes(key) || from.matches("textarea, select, [type=text]")) return;
      const all = sections();
      const at = all.findIndex((section) => section.dataset.path === place("file"));
      if (key === "v") all[Math.max(at, 0)]?.querySelector("input")?.click();
      else jumpTo(all[at + (key === "j" ? 1 : -1)]);
    };
    addEventListener("scroll", onScroll, { passive: true });
    addEventListener("keydown", onKey);
    return () => {
      clearTimeout(timer);
      removeEventListener("scroll", onScroll);
      removeEventListener("keydown", onKey);
    };
  }, []);
}

/**
 * @param {{run?: string, from: string, to: string, marksKey: string, findings: Finding[], comments: LineComment[],
 *   changeComments?: import("./lines.js").ChangeComments, onShown: (tree: string) => void, children?: unknown}} props
 */
export function Changes({ run, from, to, marksKey, findings, comments, changeComments, onShown, children }) {
  const [list, setList] = useState(
    /** @type {{source?: {run?: string, trees: string[]}, files?: ChangedFile[], error?: Refusal}} */ ({}),
  );
  const [prefersSplit, changeSplit] = useStored(localStorage, "split", false);
  const [marks, changeMarks] = useStored(localStorage, marksKey, /** @type {string[]} */ ([]));
  const viewed = useMemo(() => new Set(marks), [marks]);
  const { source, error } = list;
  const [limit, setLimit] = useState(() => (place("file") ? Infinity : FIRST_FILES));
  const drawn = useMemo(() => list.files?.slice(0, limit), [list.files, limit]);
  const { files } = list;
  useEffect(() => {
    if (!files || limit >= files.length) return;
    const timer = setTimeout(() => setLimit(limit + Math.max(MORE_FILES, limit)), STEP_MS);
    return () => clearTimeout(timer);
  }, [files, limit]);
  useReadersPlace();
  useEffect(() => {
    let isCurrent = true;
    const load = async () => {
      const source = { run, trees: [from, to] };
      /** @type {{files?: ChangedFile[], error?: Refusal}} */
      const { files, error } = await read({ read: "files", ...source });
      if (!isCurrent) return;
      if (error && !error.kind) return void setTimeout(load, RETRY_MS);
      setList({ source, files: files?.sort((one, other) => (one.path < other.path ? -1 : 1)), error });
    };
    load();
    return () => {
      isCurrent = false;
    };
  }, [run, from, to]);
  useLayoutEffect(() => {
    const section = sections().find((section) => section.dataset.path === place("file"));
    const { top, bottom } = section?.getBoundingClientRect() ?? { top: 0, bottom: 1 };
    if (top > 8 || bottom < 0) section?.scrollIntoView();
    if (files && source) onShown(source.trees[1]);
  }, [files]);
  if (error) return html`<p class="notable">${explain(error)}</p>`;
  if (!files || !drawn) return html`<p class="faint">Reading the changes…</p>`;

  /** @param {ChangedFile} file @param {boolean} isViewed */
  const setViewed = (file, isViewed) => {
    const section = sections().find((section) => section.dataset.path === file.path);
    if (section && section.getBoundingClientRect().top < 0) section.scrollIntoView();
    changeMarks((old) => [...old.filter((mark) => mark !== markOf(file)), ...(isViewed ? [markOf(file)] : [])]);
  };
  const isSplit = prefersSplit && !NARROW.matches;
  const sum = (/** @type {number} */ side) => files.reduce((sum, file) => sum + (file.lines?.[side] ?? 0), 0);
  const seen = files.filter((file) => viewed.has(markOf(file))).length;
  const elsewhere = findings.filter((finding) => !files.some((file) => isAbout(finding, file)));
  const draw = (/** @type {ChangedFile} */ file, /** @type {number} */ index) =>
    html`<${SteadyFile} key=${file.key[1]} ...${{ file, source, isSplit, setViewed, changeComments }}
      isFirst=${index === 0} isViewed=${viewed.has(markOf(file))}
      findings=${findings.filter((finding) => isAbout(finding, file))}
      comments=${comments.filter((comment) => [file.path, file.oldPath].includes(comment.path))} />`;
  return html`
    <div class="toolbar">
      <span id="totals">${count(files.length, "file")} ${counts([sum(0), sum(1)])} <span class="faint"> · ${seen} viewed</span></span>
      ${children}
      <label class="wide"><input type="checkbox" checked=${prefersSplit} onChange=${() => changeSplit((old) => !old)} /> Side by side</label>
      <span class="wide faint"><kbd>j</kbd> <kbd>k</kbd> next and previous file, <kbd>v</kbd> viewed</span>
    </div>
    ${elsewhere.map((finding) => html`<${FindingNote} finding=${finding} hasPlace />`)}
    ${files.length > 0 && html`<div id="diff"><${FileTree} files=${drawn} viewed=${viewed} /><div id="files">${drawn.map(draw)}</div></div>`}`;
}
