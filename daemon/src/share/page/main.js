// A room: its heading, its notices and its tasks. It draws what the daemon sends, and the daemon checks every action itself.

import { changeSecret, note, place, secret, useAddress } from "./address.js";
import { choose, Graph } from "./board.js";
import { digest, follow } from "./connection.js";
import { html, render, useEffect, useState } from "./libraries.js";
import { Markdown } from "./markdown.js";
import { Panel } from "./panel.js";
import { load, save } from "./storage.js";
import { badge, cost, dotted, explain, printable, sentence } from "./text.js";
import { Feedback, Form } from "./transcript.js";

/**
 * @typedef {{view?: View, plan: string, transcript: string[], epoch: number, trouble?: string, ended?: Ended,
 *   error?: Refusal}} Room
 */

const TRANSCRIPT_LINES = 2000;
const LISTED_NEEDS = 5;

/** @param {Room} room @param {News} news @param {boolean} isFirst Of its connection. @returns {Room} */
function withNews(room, { view, plan, log, ended, error }, isFirst) {
  if (ended || error) return { plan: "", transcript: [], epoch: room.epoch, ended, error };
  const beginsAgain = isFirst || (view && view.run?.id !== room.view?.run?.id);
  const text = `${log?.droppedBytes ? `[${log.droppedBytes} bytes were dropped]\n` : ""}${log?.text ?? ""}`;
  const [old, more] = [beginsAgain ? [] : room.transcript, text.match(/[^\n]*\n|[^\n]+/g)];
  return {
    view: view ?? room.view,
    plan: plan ?? room.plan,
    transcript: more ? [...old, ...more].slice(-TRANSCRIPT_LINES) : old,
    epoch: room.epoch + Number(isFirst),
  };
}

/** Only a page that was open when the plan was taken up is given the next link, so its tab keeps that. @param {Ended} ended */
async function withOnward(ended) {
  const key = `onward ${await digest(`onward ${secret()}`)}`;
  if (ended.onward) save(sessionStorage, key, ended.onward);
  return { ...ended, onward: load(sessionStorage, key, null) };
}

/** @param {Choice} choice */
function useRoom(choice) {
  const [room, setRoom] = useState(/** @type {Room} */ ({ plan: "", transcript: [], epoch: 0 }));
  useEffect(() => {
    const leaving = new AbortController();
    let isFirst = true;
    /** @param {News} news */
    const take = async (news) => {
      const [wasFirst, ended] = [isFirst, news.ended && (await withOnward(news.ended))];
      isFirst = false;
      setRoom((room) => withNews(room, { ...news, ended }, wasFirst));
    };
    follow(choice, leaving.signal, take, (trouble) => {
      isFirst = true;
      setRoom((room) => ({ ...room, trouble }));
    });
    return () => leaving.abort();
  }, [choice.task, choice.run]);
  return room;
}

/** @param {{view: View}} props */
function Needs({ view }) {
  const needs = view.run?.failure || view.run?.question ? [] : (view.needs ?? []);
  const lines = [
    view.problem && printable(view.problem),
    ...(view.activity ?? []).map(sentence),
    ...needs
      .slice(0, LISTED_NEEDS)
      .map(({ task, message }) =>
        task && view.tasks
          ? html`<button class="quiet" onClick=${() => choose(task)}>${printable(task)}</button>: ${printable(message)}`
          : sentence(message),
      ),
    needs.length > LISTED_NEEDS && `${needs.length - LISTED_NEEDS} more need someone.`,
  ];
  return html`<ul id="needs">${lines.map((line) => line && html`<li>${line}</li>`)}</ul>`;
}

/** @param {{view: View, plan: string}} props */
function Proposal({ view, plan }) {
  return html`
    <div id="plan" class="card"><${Markdown} text=${plan} /></div>
    ${
      view.tier === "owner" &&
      view.state === "proposed" &&
      html`<${Form} id="accept-plan" label="New branch" field="branch" draft=${view.subject}
        buttons=${[["accept-plan", "Accept into a worktree"]]} />`
    }
    <h2>Feedback</h2>
    <${Feedback} view=${view} />`;
}

function RoomPage() {
  const choice = { task: useAddress(() => place("task")), run: useAddress(() => place("run")) };
  const { view, plan, transcript, epoch, trouble, ended, error } = useRoom(choice);
  const title =
    view && printable(view.title || sentence(`${view.kind} ${(view.kind === "run" && view.run?.id) || view.subject}`));
  useEffect(() => {
    document.title = dotted(choice.task, title, "cwctl");
  }, [choice.task, title]);
  useEffect(() => {
    const inState = (/** @type {RegExp} */ state) => view?.tasks?.find((task) => state.test(task.state));
    const first = inState(/^(review|blocked|failed|conflict|rejected)$/) ?? inState(/^running$/);
    if (view?.tasks && choice.task === null) note({ task: first?.id ?? "" });
  }, [Boolean(view), choice.task]);
  if (ended)
    return html`<section class="card"><h1>This room has ended</h1><p id="reason">${printable(ended.reason)}</p>
      ${ended.onward && html`<button onClick=${() => changeSecret(ended.onward ?? "", false)}>Open</button>`}</section>`;
  const notice = html`<p id="notice" role="status">${error ? explain(error) : trouble}</p>`;
  if (!view) return notice;
  const isChosen = !view.tasks || (choice.task !== null && view.choice.task === choice.task);
  const facts = [
    view.title && view.subject,
    view.landedOn ? `landed on ${view.landedOn}` : view.branch,
    view.pullRequest,
  ];
  return html`
    <header id="heading">
      <h1>${title}</h1>
      ${badge(view.state)}
      <span id="facts" class="faint">${dotted(...facts, cost(view.usage), `${view.tier} link`)}</span>
      ${view.tasks && html`<button class="plain" aria-current=${choice.task === ""} onClick=${() => choose("")}>Whole board</button>`}
    </header>
    ${notice}
    <main>
      ${view.tasks && html`<${Graph} tasks=${view.tasks} chosen=${choice.task} />`}
      ${(!choice.task || view.problem) && html`<${Needs} view=${view} />`}
      ${
        view.kind === "plan"
          ? html`<${Proposal} view=${view} plan=${plan} />`
          : isChosen && html`<${Panel} key=${choice.task} ...${{ view, plan, transcript, epoch }} />`
      }
    </main>`;
}

/** Another link begins afresh, but loads nothing: the port may be someone else's by now. */
const Page = () => html`<${RoomPage} key=${useAddress(secret)} />`;

render(html`<${Page} />`, document.body);
