// Reading work and judging it. What is on the screen stays there until the reader asks for what is newer,
// and a verdict is on exactly that.

import { Changes } from "./changes.js";
import { compose, sentComments } from "./comments.js";
import { act, read } from "./connection.js";
import { html, useEffect, useRef, useState } from "./libraries.js";
import { CommentEditor } from "./lines.js";
import { load, save, useStored } from "./storage.js";
import { badge, count, explain, printable, sentence } from "./text.js";

/** @typedef {Work & {run?: string}} Found */

const RETRY_MS = 3000;

/** The work as it is now, read again whenever it may have changed. @param {string | undefined} run @param {string} version */
function useLatestWork(run, version) {
  const [latest, setLatest] = useState(/** @type {{work?: Found, error?: Refusal, version?: string}} */ ({}));
  const wish = useRef({ run, version, isDue: false, isReading: false }).current;
  Object.assign(wish, { run, version });
  const refresh = async () => {
    wish.isDue = true;
    while (wish.isDue && !wish.isReading) {
      const asked = { ...Object.assign(wish, { isDue: false, isReading: true }) };
      const { error, ...work } = await read({ read: "work", run: asked.run });
      wish.isReading = false;
      const found = /** @type {Found} */ ({ ...work, run: asked.run });
      setLatest((old) => ({ work: error ? old.work : found, error, version: asked.version }));
    }
  };
  useEffect(() => void refresh(), [run, version]);
  // What is on the page must not pass for the latest because one reading failed.
  useEffect(() => {
    if (!latest.error || !latest.work) return;
    const timer = setTimeout(refresh, RETRY_MS);
    return () => clearTimeout(timer);
  }, [latest]);
  // An edit by hand makes no event, and its author comes back from their editor.
  useEffect(() => {
    addEventListener("focus", refresh);
    return () => removeEventListener("focus", refresh);
  }, []);
  return { ...latest, refresh };
}

/** @param {string | null | undefined} id @param {string} sealed */
export const isTree = (id, sealed) => sealed.startsWith(`${id}.`);

/** @param {Check | null | undefined} check @param {string} tree */
function checkLine(check, tree) {
  if (!check || check.passed === null) return null;
  const isStale = check.stale || (check.tree && !isTree(check.tree, tree));
  const tone = check.passed ? (isStale ? "notable" : "good") : "bad";
  return html`<span class=${tone}>${check.name} ${check.passed ? "passed" : "failed"}${isStale ? " on other files than these" : ""}. </span>`;
}

/** Of the chosen run, or else of a board's whole branch. @param {{view: View, epoch: number}} props */
export function Reading({ view, epoch }) {
  const { run, tier } = view;
  const key = `${view.subject} ${run?.firstAttempt ?? "branch"}`;
  const version = `${epoch} ${run?.version ?? view.version}`;
  const latest = useLatestWork(run?.id, version);
  const [pinned, pin] = useState(/** @type {{work?: Found, earlier?: Span, isSince?: boolean}} */ ({}));
  const [shownTree, setShownTree] = useState("");
  const [seenVerdict, seeVerdict] = useState(run?.verdict?.time);
  const [note, changeNote] = useStored(sessionStorage, `note ${key}`, "");
  const [comments, changeComments] = useStored(sessionStorage, `comments ${key}`, /** @type {LineComment[]} */ ([]));
  const [outcome, setOutcome] = useState(/** @type {{done?: string, error?: Refusal, isBusy?: boolean}} */ ({}));
  const [areCommentsListed, listComments] = useState(false);

  const newer = latest.work;
  if (newer && !pinned.work) {
    const last = load(localStorage, `read ${key}`, /** @type {Found | null} */ (null));
    const differs = last && last.base === newer.base && last.tree !== newer.tree && last.tree !== last.base;
    if (differs && last.run !== newer.run) Object.assign(pinned, { earlier: last, isSince: true });
    // To leave the tab or load the page again is not to have read what changed meanwhile.
    else if (differs && run?.takesVerdict) pinned.work = last;
  }
  if (newer && (!pinned.work || [pinned.work.base, newer.tree].includes(pinned.work.tree))) pinned.work = newer;
  // To look at a large worktree takes a moment, so a first reader has what was recorded meanwhile.
  const [recorded] = useState(() =>
    run?.recorded && !localStorage.getItem(`read ${key}`) ? { ...run.recorded, warnings: [], run: run.id } : undefined,
  );
  /** @type {Found | undefined} */
  const work = pinned.work ?? (latest.error ? undefined : recorded);
  useEffect(() => {
    if (pinned.work && shownTree === pinned.work.tree) save(localStorage, `read ${key}`, pinned.work);
  }, [shownTree, pinned.work]);
  useEffect(() => setOutcome((old) => (old.error || old.done?.includes("not landed") ? {} : old)), [run?.id]);
  const [isWarned, warn] = useState(false);
  if (!work && !latest.error) return html`<p class="faint">Reading the changes…</p>`;

  const earlier = pinned.earlier ?? run?.earlier ?? undefined;
  const hasEarlier = work && earlier?.base === work.base && earlier.tree !== work.tree;
  const isBehind = work && newer && newer.tree !== work.tree;
  const othersVerdict = run?.verdict && run.verdict.time !== seenVerdict && !outcome.isBusy ? run.verdict : null;
  const review = run ? run.review : view.review;
  const isReviewed = review && work && (!review.tree || isTree(review.tree, work.tree));
  const mayJudge = tier === "owner" && run?.takesVerdict;
  const written = comments.filter((comment) => comment.text.trim());
  // Without work, as outside Git, there is nothing to see first.
  const isSeen = work
    ? newer && shownTree === work.tree && work.run === run?.id && !isBehind
    : latest.version === version;

  /** @param {string} action */
  const send = async (action) => {
    if (outcome.isBusy) return;
    const text = compose(note, comments);
    const judging = { run: run?.id, tree: work?.tree, verdict: seenVerdict, text };

    const fields = { feedback: { text: text && about + text }, finish: { tree: work?.tree } }[action] ?? judging;
    setOutcome({ isBusy: true });
    const { done, error, verdict } = await act({ action, ...fields });
    if (done && fields === judging) seeVerdict(verdict);
    if (done && action !== "finish") {
      // What was typed while it was on its way stays.
      changeNote((now) => (now === note ? "" : now));
      changeComments((now) => now.filter((comment) => !comments.some((sent) => sent.text === comment.text)));
    }
    // The change is told beside the button.
    setOutcome({
      done,
      error:
        error?.kind === "tree-changed"
          ? { message: "nothing was done, since the files have changed", hint: "" }
          : error,
    });
    latest.refresh();
  };
  /** @param {string} action @param {string} label @param {unknown} isReady @param {string} [look] */
  const button = (action, label, isReady, look = "plain") =>
    html`<button class=${look} aria-disabled=${!isReady || outcome.isBusy ? "true" : undefined}
      onClick=${() => isReady && send(action)}>${label}</button>`;
  const catchUp = (/** @type {boolean} */ isSince) => pin({ work: newer, earlier: work, isSince });
  const hasFailed = run?.check?.passed === false;
  const about = run ? `On run ${run.id}:\n` : "On the whole branch:\n";
  const findings = [
    ...(review?.findings.map((finding) => (isReviewed ? finding : { ...finding, line: null })) ?? []),
    ...sentComments(run?.earlier?.note ?? "", "asked of the previous attempt"),
    ...sentComments(run?.verdict?.note ?? "", "sent").filter((comment) => comment.file),
    ...view.feedback.flatMap(({ text }) =>
      text.startsWith(about) ? sentComments(text.slice(about.length), "a guest") : [],
    ),
  ];
  const takesText = tier !== "view" && (mayJudge || written.length > 0);

  return html`
    ${latest.error && html`<p class="faint">${explain(latest.error)}</p>`}
    ${work?.warnings.filter((text) => !run?.warnings.includes(text)).map((text) => html`<p class="notable">${sentence(text)}.</p>`)}
    ${work?.commitMessage && html`<details class="faint"><summary>Commit message</summary><pre>${printable(work.commitMessage)}</pre></details>`}
    ${review && html`<p id="review">The reviewer ${printable(review.model)} said ${badge(review.decision)}${printable(review.age)}${isReviewed ? "" : ", of other files than these"}</p>`}
    ${
      work &&
      html`<${Changes} run=${work.run} from=${hasEarlier && pinned.isSince ? earlier?.tree : work.base} to=${work.tree}
        marksKey="viewed ${key}" findings=${findings}
        comments=${comments} changeComments=${tier === "view" ? undefined : changeComments} onShown=${setShownTree}>
        ${
          hasEarlier &&
          html`<label class=${pinned.isSince ? "notable" : ""}><input type="checkbox" checked=${Boolean(pinned.isSince)}
            onChange=${() => pin({ ...pinned, isSince: !pinned.isSince })} /> Only what changed since ${pinned.earlier ? "you last read it" : "the previous attempt"}</label>`
        }
      <//>`
    }
    <div id="verdict">
      ${
        isBehind &&
        html`<p class="notable" role="status">${work.run === newer.run && work.tree !== run?.earlier?.tree ? "The files have changed since you began to read." : "A new attempt has changed the files."}
          ${work.base === newer.base && html` <button class="quiet" onClick=${() => catchUp(true)}>Show the difference</button>`}
          <button class="quiet" onClick=${() => catchUp(false)}>Show all as it is now</button></p>`
      }
      ${
        mayJudge &&
        othersVerdict &&
        html`<p class="notable" role="status">Someone has ${othersVerdict.decision} this run meanwhile. <button class="quiet" onClick=${() => seeVerdict(othersVerdict.time)}>I have read that</button><br />${printable(othersVerdict.note)}</p>`
      }
      ${areCommentsListed && html`<div class="pending">${comments.map((comment) => html`<${CommentEditor} ...${{ comment, changeComments }} />`)}</div>`}
      <div class="actions">
        ${
          takesText &&
          html`<textarea aria-label="Note for the review" placeholder="A note, or click a line's number" rows="1" value=${note}
            onInput=${(/** @type {{target: HTMLTextAreaElement}} */ { target }) => changeNote(() => target.value)} />`
        }
        ${written.length > 0 && html`<button class="quiet" aria-expanded=${areCommentsListed} onClick=${() => listComments(!areCommentsListed)}>${count(written.length, "comment")}</button>`}
        ${mayJudge && run.takesRetry && button("retry", "Reject and retry", !othersVerdict)}
        ${mayJudge && button("reject", "Reject", !othersVerdict)}
        ${mayJudge && !hasFailed && button("accept", "Accept", isSeen && !othersVerdict, "")}
        ${mayJudge && hasFailed && html`<button class="plain" aria-expanded=${isWarned} onClick=${() => warn(!isWarned)}>Accept…</button>`}
        ${mayJudge && hasFailed && isWarned && button("accept", "Accept although the check failed", isSeen && !othersVerdict, "plain bad")}
        ${takesText && !mayJudge && button("feedback", "Send to the host", true)}
        ${!run && tier === "owner" && view.finishesInto && button("finish", `Finish into ${printable(view.finishesInto)}`, isSeen, "")}
      </div>
      <p>${work && checkLine(run ? run.check : view.check, work.tree)}<output class=${outcome.error || outcome.done?.includes("not landed") ? "bad" : "good"}>
        ${outcome.isBusy ? "Working…" : outcome.error ? explain(outcome.error) : printable(outcome.done)}
      </output></p>
    </div>`;
}
