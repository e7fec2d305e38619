// What a worker does as it goes, and the forms in which guests write.

import { act } from "./connection.js";
import { html, useLayoutEffect, useRef, useState } from "./libraries.js";
import { useStored } from "./storage.js";
import { explain, printable } from "./text.js";

/**
 * A form of one field, whose draft outlasts a reload. Each button is an action and its label.
 * @param {{id: string, label: string, draft: string, buttons: string[][], fields?: Record<string, unknown>,
 *   field?: string, choices?: string[]}} props
 */
export function Form({ id, label, draft, buttons, fields, field = "text", choices = [] }) {
  const [text, changeText] = useStored(sessionStorage, `${id} ${draft}`, "");
  const [outcome, setOutcome] = useState(/** @type {{done?: string, error?: Refusal, isBusy?: boolean}} */ ({}));
  /** @param {SubmitEvent} event */
  const submit = async (event) => {
    event.preventDefault();
    if (outcome.isBusy) return;
    setOutcome({ isBusy: true });
    const action = /** @type {HTMLButtonElement} */ (event.submitter).value;
    const answered = await act({ action, ...fields, [field]: text });
    if (answered.done) changeText((now) => (now === text ? "" : now));
    setOutcome(answered);
  };
  const onInput = (/** @type {{target: HTMLTextAreaElement}} */ { target }) => changeText(() => target.value);
  return html`<form id=${id} onSubmit=${submit}>
    ${choices.map((choice) => html`<button type="button" class="plain" onClick=${() => changeText(() => choice)}>${printable(choice)}</button>`)}
    <label>${label}${
      field === "text"
        ? html`<textarea value=${text} onInput=${onInput} />`
        : html`<input type="text" value=${text} onInput=${onInput} required autocapitalize="off" />`
    }</label>
    ${buttons.map(([action, name], at) => html`<button value=${action} class=${at ? "plain" : ""}>${name}</button>`)}
    <output class=${outcome.error ? "bad" : "good"}>${outcome.error ? explain(outcome.error) : printable(outcome.done)}</output>
  </form>`;
}

/** @param {{run: Run, tier: string}} props */
export function Question({ run: { id, question }, tier }) {
  if (!question) return null;
  const isYesOrNo = question.kind === "permission" && !question.needsChoice;
  const buttons = [isYesOrNo ? ["allow", "Allow once"] : ["answer", "Answer"], ["deny", "Deny"]];
  return html`<section class="card asking">
    <pre id="question">The worker asks: ${printable(question.text)}</pre>
    ${
      tier === "owner" &&
      html`<${Form} key=${question.id} id="answer" label="Answer for the worker" draft="${id} ${question.id}"
        buttons=${buttons} fields=${{ run: id, question: question.id }} choices=${question.choices} />`
    }
  </section>`;
}

/** @param {{run: Run, tier: string, lines: string[]}} props */
export function Transcript({ run, tier, lines }) {
  const [box, isAtEnd] = [useRef(/** @type {HTMLElement | null} */ (null)), useRef(true)];
  useLayoutEffect(() => void (isAtEnd.current && box.current?.scrollTo(0, box.current.scrollHeight)), [lines]);
  const onScroll = (/** @type {{target: HTMLElement}} */ { target }) => {
    isAtEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
  };
  return html`
    <pre id="transcript" tabindex="0" ref=${box} onScroll=${onScroll}>
      ${lines.map((line) => html`<span class=${line[0] === "[" ? "strong" : ""}>${printable(line)}</span>`)}
    </pre>
    ${run.messages.map(({ state, preview }) => html`<p class="faint">Follow-up, ${state}: ${printable(preview)}</p>`)}
    ${
      tier !== "view" &&
      run.takesMessages &&
      html`<${Form} id="follow-up" label="Follow-up for the worker" draft=${run.id} fields=${{ run: run.id }}
        buttons=${[["follow-up", "Send"]]} />`
    }`;
}

/** Its draft outlasts a move to the room that takes the plan up. @param {{view: View}} props */
export function Feedback({ view }) {
  return html`
    <ol id="feedback-list">${view.feedback.map(
      ({ link, tier, text, time }) =>
        html`<li><small>${tier} link ${link}, ${new Date(time).toLocaleString()}</small>${printable(text)}</li>`,
    )}</ol>
    ${view.feedback.length === 0 && html`<p class="faint">Nobody has given feedback yet.</p>`}
    ${view.tier !== "view" && html`<${Form} id="feedback" label="Feedback for the host" draft="" buttons=${[["feedback", "Give feedback"]]} />`}`;
}
