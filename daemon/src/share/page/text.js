// Small pieces of text. All that agents and guests write is set as text, and goes through `printable`.

import { html } from "./libraries.js";

const TONES = {
  good: /^(finished$|accept|integrated|complete|ready|done|passed)/,
  bad: /^(failed|stopped|timed-out|unknown|rejected|changes|blocking)/,
  notable: /^(review$|finished-|blocked|conflict|paused|out-of|no-progress)/,
  busy: /^(running|reviewing|active|finishing)/,
};

/** Spells out what would hide or reorder text. @param {string | null | undefined} text */
export const printable = (text) =>
  (text ?? "")
    .replaceAll("\r\n", "\n")
    .replace(
      /(?![\n\t])[\p{Cc}\u200b\u200e\u200f\u2060\ufeff\u2028-\u202e\u2066-\u2069]/gu,
      (it) => `\\u{${it.charCodeAt(0).toString(16)}}`,
    );

/** @param {string} text */
export const sentence = (text) => printable(text.charAt(0).toUpperCase() + text.slice(1));

/** @param {Refusal} error */
export const explain = ({ message, hint }) => `${sentence(message)}. ${printable(hint)}`;

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Usage | undefined} usage */
export function price(usage) {
  if (!usage?.turns) return "";
  return usage.costUsd ? `$${usage.costUsd.toFixed(usage.costUsd < 0.1 ? 4 : 2)}` : "unpriced";
}

/** @param {Usage | undefined} usage */
export const cost = (usage) => (usage?.turns ? `${count(usage.totalTokens, "token")}, ${price(usage)}` : "");

/** @param {unknown[]} facts */
export const dotted = (...facts) => printable(facts.filter(Boolean).join(" · "));

/** @param {string} state */
export function badge(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.test(state))?.[0] ?? "";
  return html`<span class="badge ${tone}">${state === "finished-unreviewed" ? "to review" : state}</span>`;
}

/** @param {[number, number] | null} lines */
export const counts = (lines) =>
  lines
    ? html`<span class="counts"><span class="good">+${lines[0]}</span> <span class="bad">−${lines[1]}</span></span>`
    : html`<span class="counts faint">binary</span>`;
