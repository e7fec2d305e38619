// A board's tasks as a graph, and a task's competing attempts.

import { go } from "./address.js";
import { html, useEffect, useRef } from "./libraries.js";
import { badge, count, counts, dotted, price, printable } from "./text.js";

const NODE = { width: 256, height: 66, gapX: 36, gapY: 10 };

/** @param {string} task An empty one is the whole board. */
export const choose = (task) => go({ task, run: null, tab: null, file: null });

/** Tasks that can run side by side share a column. @param {{tasks: Task[], chosen: string | null}} props */
export function Graph({ tasks, chosen }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const waves = [...new Set(tasks.map((task) => task.wave))].sort((one, other) => one - other);
  const filled = waves.map(() => 0);
  const spots = new Map(
    tasks.map(({ id, wave }) => {
      const column = waves.indexOf(wave);
      return [id, { x: column * (NODE.width + NODE.gapX), y: filled[column]++ * (NODE.height + NODE.gapY) }];
    }),
  );
  const size = {
    width: waves.length * (NODE.width + NODE.gapX) - NODE.gapX,
    height: Math.max(1, ...filled) * (NODE.height + NODE.gapY) - NODE.gapY,
  };
  // Only a task that is out of sight is brought in, so that nothing moves under the pointer.
  useEffect(() => {
    const [spot, view] = [spots.get(chosen ?? ""), box.current];
    if (!spot || !view) return;
    const middle = spot.x + NODE.width / 2 - view.scrollLeft;
    if (middle < 0 || middle > view.clientWidth) view.scrollLeft += middle - view.clientWidth / 2;
    if (spot.y + NODE.height < view.scrollTop || spot.y > view.scrollTop + view.clientHeight) view.scrollTop = spot.y;
  }, [chosen]);
  /** @param {Task} task @param {string} before */
  const edge = (task, before) => {
    const [from, to] = [spots.get(before), spots.get(task.id)];
    if (!from || !to) return null;
    const [x, bend, middle] = [from.x + NODE.width, NODE.gapX / 2, NODE.height / 2];
    const path = `M${x} ${from.y + middle}C${x + bend} ${from.y + middle} ${to.x - bend} ${to.y + middle} ${to.x} ${to.y + middle}`;
    return html`<path d=${path} class=${[task.id, before].includes(chosen ?? "") ? "chosen" : ""} />`;
  };
  /** @param {Task} task */
  const node = (task) => {
    const { x, y } = spots.get(task.id) ?? { x: 0, y: 0 };
    const style = { left: `${x}px`, top: `${y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` };
    const title = dotted(`${task.id} ${task.title}`, task.after.length && `after ${task.after.join(", ")}`);
    return html`<li key=${task.id} style=${style}>
      <button class="task" aria-current=${task.id === chosen} title=${title} onClick=${() => choose(task.id)}>
        <span class="name"><strong>${printable(task.id)}</strong> ${printable(task.title)}</span>
        <span class="faint">${badge(task.state)} ${dotted(price(task.usage), task.attempts > 1 && count(task.attempts, "attempt"))}</span>
      </button>
    </li>`;
  };
  return html`<nav id="tasks" ref=${box} aria-label="Tasks">
    <svg width=${size.width} height=${size.height} aria-hidden="true">
      ${tasks.flatMap((task) => task.after.map((before) => edge(task, before)))}
    </svg>
    <ol>${tasks.map(node)}</ol>
  </nav>`;
}

/** @param {{rivals: Rival[], shown: string | undefined}} props */
export function Rivals({ rivals, shown }) {
  if (rivals.length < 2) return null;
  /** @param {Rival} rival */
  const draw = ({ id, state, model, usage, checkPassed, decision, lines, isPreferred }, /** @type {number} */ at) => {
    const check = checkPassed !== null && `check ${checkPassed ? "passed" : "failed"}`;
    return html`<button key=${at} class="task" aria-current=${id === shown} onClick=${() => go({ run: id, file: null })}>
      <span><strong>${id}</strong> ${printable(model)}</span>
      <span>${badge(state)} ${lines && counts(lines)}</span>
      <span class="faint">${dotted(check, decision && `review: ${decision}`, price(usage), isPreferred && "the reviewer's choice")}</span>
    </button>`;
  };
  return html`<p class="faint">These attempts compete. Accepting one archives the others.</p>
    <nav id="rivals" aria-label="Competing attempts">${rivals.map(draw)}</nav>`;
}
