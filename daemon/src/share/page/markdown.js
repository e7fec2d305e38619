// Draws Markdown from its tokens, so that HTML in it stays text and no image is fetched.

import { decodeHTML, h, html, Lexer, useMemo } from "./libraries.js";
import { printable } from "./text.js";

/** @type {Record<string, string>} */
const TAGS = { paragraph: "p", blockquote: "blockquote", strong: "strong", em: "em", del: "del", list_item: "li" };

/** @param {import("marked").Token[] | undefined} tokens @returns {unknown[]} */
const all = (tokens) => (tokens ?? []).map((token) => one(/** @type {import("marked").MarkedToken} */ (token)));

/** @param {string} tag @param {import("marked").Token[] | undefined} tokens */
const around = (tag, tokens) => html`<${tag}>${all(tokens)}<//>`;

/** @param {import("marked").MarkedToken} token */
function one(token) {
  switch (token.type) {
    case "heading":
      return around(`h${Math.min(token.depth + 2, 6)}`, token.tokens);
    case "list":
      return html`<${token.ordered ? "ol" : "ul"} start=${token.start || undefined}>${all(token.items)}<//>`;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "code":
      return html`<pre>${token.text}</pre>`;
    case "codespan":
      return html`<code>${token.text}</code>`;
    case "table": {
      const row = (/** @type {string} */ tag, /** @type {typeof token.header} */ cells) =>
        html`<tr>${cells.map((cell) => html`<${tag} style=${{ textAlign: cell.align }}>${all(cell.tokens)}<//>`)}</tr>`;
      return html`<table>${row("th", token.header)}${token.rows.map((cells) => row("td", cells))}</table>`;
    }
    // A link shows where it leads, and leads nowhere by a click.
    case "link":
      return [all(token.tokens), token.text === token.href ? "" : html` <span class="faint"> (${token.href})</span>`];
    case "hr":
    case "br":
      return h(token.type, null);
    case "space":
    case "def":
      return token.raw.trim();
    case "text":
      return token.tokens ? all(token.tokens) : printable(decodeHTML(token.raw));
    case "escape":
      return token.raw.slice(1);
    case "html":
      return /^<br ?\/?>$/i.test(token.raw) ? h("br", null) : token.raw;
    default:
      return TAGS[token.type] && "tokens" in token ? around(TAGS[token.type], token.tokens) : token.raw;
  }
}

/** @param {{text: string}} props */
export function Markdown({ text }) {
  return useMemo(() => html`<div class="markdown">${all(Lexer.lex(printable(text)))}</div>`, [text]);
}
