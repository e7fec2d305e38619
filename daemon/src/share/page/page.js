// Draws what the daemon sends. All of that is set as text, and the daemon checks every action itself.

/**
 * @typedef {{turns: number, totalTokens: number, costUsd: number}} Usage
 * @typedef {{message: string, hint: string, kind: string}} Refusal
 * @typedef {{id: string, title: string, state: string, after: string[], usage: Usage}} Task
 * @typedef {{id: number, kind: string, text: string, choices: string[], needsChoice: boolean}} Question
 * @typedef {{id: string, state: string, claim: string, failure?: string, model?: string, usage: Usage, tool?: string,
 *   check?: {command: string, passed: boolean | null, stale?: boolean}, note?: string, warnings: string[],
 *   question?: Question, pause?: {kind: string, message: string, until?: string},
 *   tree?: string, messages: {state: string, preview: string}[], takesMessages: boolean, takesVerdict: boolean}} Run
 * @typedef {{kind: string, subject: string, tier: string, state: string, usage?: Usage, branch?: string, needs?: string[],
 *   tasks?: Task[], run?: Run, problem?: string, feedback: {link: string, tier: string, text: string, time: string}[]}} View
 * @typedef {{patch: string, tree?: string, isCut?: boolean, warnings: string[], fileCount?: number,
 *   files?: {path: string, change: string}[], commitMessage?: string | null}} Diff
 * @typedef {{view?: View, plan?: string, diff?: Diff, log?: {text: string, droppedBytes: number},
 *   ended?: {reason: string, onward?: string}, error?: Refusal}} News
 */

const TRANSCRIPT_PARTS = 2000;
const RETRY_MS = 1000;
const DIFF_LINES = 10000;
/** A browser has six connections to a port, for all its tabs, and actions need some. */
const PLACES = ["1", "2", "3", "4"];
const TONES = {
  good: /^(finished|accepted|integrated|complete|ready|done)/,
  bad: /^(failed|stopped|timed-out|unknown|rejected)/,
  notable: /^(review|blocked|conflict|paused|out-of|no-progress)/,
};

const authorization = `Bearer ${encodeURIComponent(location.hash.slice(1))}`;
let connection = new AbortController();
let hasPlace = false;
/** What is on the page. @type {{task?: string, run?: Run, tree?: string}} */
const shown = {};

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Spells out what would hide or reorder text. @param {string} text */
const printable = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);

/** @param {string} tag @param {string} text @param {string} [className] */
const element = (tag, text, className = "") =>
  Object.assign(document.createElement(tag), { textContent: printable(text), className });

/** An empty text hides it. @param {string} id @param {string} text */
const put = (id, text) => Object.assign(part(id), { textContent: printable(text), hidden: text === "" });

/** @param {string} state */
const badge = (state) => `badge ${Object.entries(TONES).find(([, states]) => states.test(state))?.[0] ?? ""}`;

/** @param {Usage | undefined} usage */
function cost(usage) {
  if (!usage?.turns) return "";
  const price = usage.costUsd ? `$${usage.costUsd.toFixed(usage.costUsd < 1 ? 4 : 2)}` : "unpriced";
  return `${usage.totalTokens.toLocaleString()} tokens, ${price}`;
}

/** @param {Refusal} error */
const explain = ({ message, hint, kind }) =>
  kind === "tree-changed"
    ? "The files have changed, so nothing was accepted. Read the diff again."
    : `${message[0].toUpperCase()}${message.slice(1)}. ${hint}`;

/** A draft is for one run, or for the host, and outlasts a move to the fork's room. @param {HTMLTextAreaElement} field */
const draftName = (field) => `${field.form?.id} ${field.closest("#run") ? shown.run?.id : ""}`;

function restoreDrafts() {
  for (const field of document.querySelectorAll("textarea"))
    field.value = sessionStorage.getItem(draftName(field)) ?? "";
}

/** @param {string} text @param {(line: string) => string} classOf */
function lines(text, classOf) {
  const all = document.createDocumentFragment();
  for (const line of text.match(/[^\n]*\n|[^\n]+/g) ?? []) all.append(element("span", line, classOf(line)));
  return all;
}

/** @param {View} view */
function drawView(view) {
  document.title = `${view.subject} · cwctl`;
  const name = view.kind === "run" ? view.run?.id : view.subject;
  put("title", `${view.kind[0].toUpperCase()}${view.kind.slice(1)} ${name}`);
  put("state", view.state).className = badge(view.state);
  put("facts", [view.branch, cost(view.usage), `${view.tier} link`].filter(Boolean).join(" · "));
  const needs = (view.needs ?? []).map((it) => (view.tier === "owner" ? it : it.replace("your review", "review")));
  put("notice", [view.problem, ...needs].filter(Boolean).join("\n"));
  document.querySelector("main")?.removeAttribute("hidden");
  part("board").hidden = !view.tasks;
  part("tasks").replaceChildren(...(view.tasks ?? []).map(taskItem));
  part("feedback-list").replaceChildren(
    ...view.feedback.map(({ link, tier, text, time }) => {
      const item = element("li", text);
      item.prepend(element("small", `${tier} link ${link}, ${new Date(time).toLocaleString()}`));
      return item;
    }),
  );
  const [mayTalk, mayJudge] = [view.tier !== "view", view.tier === "owner"];
  part("feedback").hidden = !mayTalk;
  part("follow-up").hidden = !(mayTalk && view.run?.takesMessages);
  part("answer").hidden = !(mayJudge && view.run?.question);
  part("verdict").hidden = !(mayJudge && view.run?.takesVerdict);
  part("accept-plan").hidden = !(mayJudge && view.state === "proposed");
  part("run").hidden = !view.run;
  if (view.run) drawRun(view.run);
  const first =
    view.tasks?.find((it) => /review|blocked/.test(it.state)) ?? view.tasks?.find((it) => it.state === "running");
  if (first && !shown.task) choose(first.id);
}

/** @param {Task} task */
function taskItem(task) {
  const [item, button] = [element("li", ""), element("button", "", "task")];
  const after = task.after.length ? `after ${task.after.join(", ")}` : "";
  button.append(
    element("span", `${task.id} ${task.title}`, "name"),
    element("span", [after, cost(task.usage)].filter(Boolean).join(" · "), "faint"),
    element("span", task.state, badge(task.state)),
  );
  button.setAttribute("aria-current", String(task.id === shown.task));
  button.onclick = () => choose(task.id);
  item.append(button);
  return item;
}

/** @param {string} task */
function choose(task) {
  shown.task = task;
  connection.abort();
}

/** @param {Run} run */
function drawRun(run) {
  const isOther = shown.run?.id !== run.id;
  shown.run = run;
  if (isOther) {
    shown.tree = undefined;
    for (const id of ["transcript", "diff"]) part(id).replaceChildren();
    restoreDrafts();
  }
  put("run-title", `Run ${run.id}`);
  put("run-state", run.state).className = badge(run.state);
  const { check, pause, question } = run;
  put("question", question ? `The worker asks: ${question.text}` : "");
  const isYesOrNo = question?.kind === "permission" && !question.needsChoice;
  [part("allow").hidden, part("give-answer").hidden] = [!isYesOrNo, isYesOrNo];
  const until = pause?.until ? ` until ${new Date(pause.until).toLocaleString()}` : "";
  const isStale = check?.stale || (shown.tree && run.tree && shown.tree !== run.tree);
  const outcome = `${check?.passed ? "passed" : "failed"}${isStale ? " before later edits" : ""}`;
  const facts = [
    [[run.model, cost(run.usage), run.claim !== "none" && `claims ${run.claim}`].filter(Boolean).join(" · "), "faint"],
    [run.tool, "faint"],
    [pause && `Paused${until}: ${pause.message}`, "notable"],
    [run.failure, "bad"],
    [
      check && check.passed !== null ? `Check ${outcome}: ${check.command}` : "",
      check?.passed ? (isStale ? "notable" : "good") : "bad",
    ],
    [run.note && `Note: ${run.note}`, ""],
    ...run.messages.map((it) => [`Follow-up, ${it.state}: ${it.preview}`, "faint"]),
    ...run.warnings.map((warning) => [warning, "notable"]),
  ];
  part("run-facts").replaceChildren(...facts.flatMap(([text, tone]) => (text ? [element("li", text, tone)] : [])));
}

/** @param {Diff} diff */
function drawDiff({ patch, tree, isCut, warnings, files = [], fileCount, commitMessage }) {
  const start = patch.split("\n", DIFF_LINES).join("\n");
  const all = files.map((it) => `\n  ${it.change} ${it.path}`).join("");
  const cut =
    isCut || start !== patch ? `\nThis is only the start of the diff, whose files are ${fileCount}:${all}\n` : "";
  /** @type {Record<string, string>} */
  const tones = { "+": "good", "-": "bad", "@": "faint", d: "strong" };
  part("diff").replaceChildren(
    lines(warnings.map((it) => `${it}\n`).join("") + cut, () => "notable"),
    lines(commitMessage ? `Commit message: ${commitMessage}\n` : "", () => ""),
    lines(start, (line) => tones[line[0]] ?? ""),
    lines(cut, () => "notable"),
  );
  shown.tree = tree;
  if (shown.run) drawRun(shown.run);
}

/** @param {string} text */
function extendTranscript(text) {
  const transcript = part("transcript");
  const isAtEnd = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 8;
  transcript.append(lines(text.replaceAll("\r\n", "\n"), (line) => (line[0] === "[" ? "strong" : "")));
  while (transcript.childNodes.length > TRANSCRIPT_PARTS) transcript.firstChild?.remove();
  if (isAtEnd) transcript.scrollTop = transcript.scrollHeight;
}

/** Whether more is to come. @param {News} news */
function take({ view, plan, diff, log, ended, error }) {
  if (view) drawView(view);
  if (diff) drawDiff(diff);
  if (log) extendTranscript(`${log.droppedBytes ? `[${log.droppedBytes} bytes were dropped]\n` : ""}${log.text}`);
  if (plan !== undefined) {
    part("plan").replaceChildren(lines(plan, (line) => (/^#+ /.test(line) ? "strong" : "")));
    part("proposal").hidden = false;
  }
  if (!ended && !error) return true;
  document.querySelector("main")?.remove();
  for (const id of ["state", "facts"]) put(id, "");
  put("notice", error ? explain(error) : "");
  put("reason", ended?.reason ?? "");
  part("ended").hidden = !ended;
  Object.assign(part("onward"), { hidden: !ended?.onward, href: `#${ended?.onward ?? ""}` });
  return false;
}

/** Whether to connect again. @param {AbortSignal} signal */
async function follow(signal) {
  // A header holds only ASCII.
  const task = JSON.stringify(shown.task ?? null).replace(
    /[^ -~]/g,
    (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const response = await fetch("/follow", { headers: { authorization, "cwctl-task": task }, signal });
  if (!response.ok || !response.body) return take(await response.json());
  shown.run = undefined;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return true;
    const whole = (rest + value).split("\n");
    rest = whole.pop() ?? "";
    if (!whole.every((line) => signal.aborted || take(JSON.parse(line)))) return false;
  }
}

/** @param {SubmitEvent} event */
async function act(event) {
  event.preventDefault();
  const [form, button] = [
    /** @type {HTMLFormElement} */ (event.target),
    /** @type {HTMLButtonElement} */ (event.submitter),
  ];
  const action = button.value;
  const run = form.closest("#run") ? shown.run?.id : undefined;
  const fields = {
    action,
    run,
    question: form.id === "answer" ? shown.run?.question?.id : undefined,
    tree: action === "accept" ? shown.tree : undefined,
    ...Object.fromEntries(new FormData(form)),
  };
  const drafts = [...form.querySelectorAll("textarea")].map(draftName);
  button.disabled = true;
  /** @type {{done?: string, error?: Refusal}} */
  const { done, error } = await fetch("/act", {
    method: "POST",
    headers: { authorization },
    body: JSON.stringify(fields),
  })
    .then((response) => response.json())
    .catch(() => ({
      error: { message: "the daemon did not answer", hint: "See whether it took effect before you try again." },
    }));
  button.disabled = false;
  const textContent = printable(error ? explain(error) : (done ?? ""));
  Object.assign(form.querySelector("output") ?? {}, { textContent, className: error ? "bad" : "good" });
  if (done) for (const name of drafts) sessionStorage.removeItem(name);
  if (done) restoreDrafts();
  // The files are no longer those on the page.
  if (error?.kind === "tree-changed") connection.abort();
}

/** If none is free it takes another tab's, which then rests. */
async function takePlace() {
  const { held = [] } = await navigator.locks.query();
  const free = PLACES.find((name) => held.every((it) => it.name !== name));
  hasPlace = true;
  navigator.locks
    .request(free ?? PLACES[Math.floor(Math.random() * PLACES.length)], { steal: true }, () => new Promise(() => {}))
    .catch(() => {
      hasPlace = false;
      connection.abort();
    });
}

addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement) sessionStorage.setItem(draftName(target), target.value);
});
addEventListener("hashchange", () => location.reload());
addEventListener("submit", act);
restoreDrafts();
await takePlace();
while (await follow(connection.signal).catch(() => true)) {
  if (!hasPlace) {
    put("notice", "This page rests, since a browser can follow only a few at once. Click it to go on.");
    await new Promise((resume) => addEventListener("click", resume, { once: true }));
    await takePlace();
  } else if (!connection.signal.aborted) {
    put("notice", "The daemon is away, or the host has closed the room. This page goes on if it comes back.");
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
  connection = new AbortController();
}
