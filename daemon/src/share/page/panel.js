// The chosen run or task, or a whole board, with a tab for each thing that there is to read of it.

import { note, place, useAddress } from "./address.js";
import { Rivals } from "./board.js";
import { CheckOutput } from "./check.js";
import { read } from "./connection.js";
import { html, useEffect, useState } from "./libraries.js";
import { Markdown } from "./markdown.js";
import { badge, cost, dotted, explain, printable, sentence } from "./text.js";
import { Feedback, Question, Transcript } from "./transcript.js";
import { Reading } from "./verdict.js";

/** @param {{task: Task, epoch: number}} props */
function TaskText({ task, epoch }) {
  const [found, setFound] = useState(/** @type {{text?: string, error?: Refusal}} */ ({}));
  useEffect(() => void read({ read: "task", task: task.id }).then(setFound), [task.title, epoch]);
  return html`<div id="task-text" class="card">
    ${task.after.length > 0 && html`<p class="faint">It comes after ${printable(task.after.join(", "))}.</p>`}
    ${found.error ? explain(found.error) : html`<${Markdown} text=${found.text ?? ""} />`}
  </div>`;
}

/** @param {{run: string, epoch: number}} props */
function Report({ run, epoch }) {
  const [found, setFound] = useState(/** @type {{text?: string, error?: Refusal}} */ ({}));
  useEffect(() => void read({ read: "report", run }).then(setFound), [run, epoch]);
  const text = found.text === "" ? "The worker left no report." : found.text;
  return html`<div id="report" class="card">${found.error ? explain(found.error) : html`<${Markdown} text=${text ?? ""} />`}</div>`;
}

/** @param {{run: Run, isOnBoard: boolean}} props */
function RunFacts({ run, isOnBoard }) {
  const { pause, verdict } = run;
  const until = pause?.until ? ` until ${new Date(pause.until).toLocaleString()}` : "";
  const claim = run.claim !== "none" && `claims ${run.claim}`;
  const facts = [
    [dotted(`Run ${run.id}`, run.attempt > 1 && `attempt ${run.attempt}`, run.model, cost(run.usage), claim), "faint"],
    [pause && `Paused${until}: ${pause.message}`, "notable"],
    [run.failure, "bad"],
    [verdict && `It is ${verdict.decision}${verdict.note ? `, with the note: ${verdict.note}` : "."}`, ""],
    [
      !isOnBoard && run.state === "accepted" && run.takesVerdict && "It is on no branch until the host integrates it.",
      "notable",
    ],
    ...run.warnings.map((warning) => [warning, "notable"]),
  ];
  return html`<ul id="run-facts">${facts.map(([text, tone]) => text && html`<li class=${tone}>${sentence(text)}</li>`)}</ul>`;
}

/** The tab that a reader most likely came for. @param {View} view @param {Task | undefined} task */
function firstTab({ run, kind, tasks }, task) {
  if (run) return !run.hasEnded ? "transcript" : run.check?.passed === false ? "check" : "changes";
  if (task) return "task";
  return kind === "board" && tasks?.some(({ state }) => state === "integrated") ? "changes" : "plan";
}

/** @param {{view: View, plan: string, transcript: string[], epoch: number}} props `epoch` counts the connections. */
export function Panel({ view, plan, transcript, epoch }) {
  const { run, tier } = view;
  const task = view.tasks?.find(({ id }) => id === view.choice.task);
  const isBoard = view.kind === "board" && !task;
  const check = isBoard ? view.check : run?.check;
  const [usual] = useState(() => firstTab(view, task));
  const checkMark =
    check &&
    check.passed !== null &&
    html`<span class=${check.passed ? "good" : "bad"}> ${check.passed ? "✓" : "✗"}</span>`;
  /** @type {[string, unknown, unknown, () => unknown][]} The name, whether it is there, its label, and its content. */
  const all = [
    [
      "changes",
      run || isBoard,
      "Changes",
      () => html`<${Reading} key=${run?.firstAttempt} view=${view} epoch=${epoch} />`,
    ],
    ["check", check, ["Check", checkMark], () => html`<${CheckOutput} check=${check} epoch=${epoch} />`],
    [
      "transcript",
      run,
      "Transcript",
      () => html`<${Transcript} key=${run?.id} run=${run} tier=${tier} lines=${transcript} />`,
    ],
    ["report", run?.hasReport, "Report", () => html`<${Report} run=${run?.id} epoch=${epoch} />`],
    ["task", task, "Task", () => html`<${TaskText} task=${task} epoch=${epoch} />`],
    ["plan", plan, "Plan", () => html`<div id="plan" class="card"><${Markdown} text=${plan} /></div>`],
    [
      "feedback",
      true,
      `Feedback${view.feedback.length ? ` (${view.feedback.length})` : ""}`,
      () => html`<${Feedback} view=${view} />`,
    ],
  ];
  const tabs = all.filter(([, isThere]) => isThere);
  const wanted = useAddress(() => place("tab")) ?? (place("file") ? "changes" : usual);
  const shown = tabs.find(([name]) => name === wanted);
  const tab = (/** @type {(typeof all)[0]} */ [name, , label]) =>
    html`<button key=${name} aria-current=${name === wanted} onClick=${() => note({ tab: name })}>${label}</button>`;
  const title = task ? `${task.id} ${task.title}` : isBoard ? "The whole board" : "";
  return html`<section id="panel">
    ${title && html`<h2>${printable(title)} ${task && badge(task.state)}</h2>`}
    ${view.needs?.map((need) => task && need.task === task.id && !run?.failure && !run?.question && html`<p class="need notable">${sentence(need.message)}</p>`)}
    <${Rivals} rivals=${view.rivals ?? []} shown=${run?.id} />
    ${run && html`<${RunFacts} run=${run} isOnBoard=${Boolean(task)} /><${Question} run=${run} tier=${tier} />`}
    <nav class="tabs" aria-label="What to read">${tabs.map(tab)}</nav>
    ${(shown ?? (wanted === "plan" ? undefined : tabs[0]))?.[3]()}
  </section>`;
}
