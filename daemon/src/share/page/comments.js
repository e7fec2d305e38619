// A review's comments as one text, which is how they are sent and kept, and back again.

/** The note and the comments, as the worker gets them. @param {string} note @param {LineComment[]} comments */
export function compose(note, comments) {
  const each = comments
    .filter((comment) => comment.text.trim())
    .sort((one, other) => one.path.localeCompare(other.path) || one.line - other.line)
    .map(({ path, line, side, quote, text, isOutdated }) => {
      return `${path}:${line}${isOutdated ? " (as it was before)" : side === "old" ? " (a deleted line)" : ""}\n> ${quote.trim()}\n${text.trim()}`;
    });
  return [note.trim(), ...each].filter(Boolean).join("\n\n");
}

/** The comments in a text that `compose` made, under a label. @param {string} text @param {string} label @returns {Finding[]} */
export function sentComments(text, label) {
  const [note, ...parts] = text.split(/(?:^|\n+)(.+):(\d+)(?: \([a-z ]+\))?\n> ?(.*)\n/);
  /** @type {Finding[]} */
  const found = note.trim() ? [{ severity: label, file: null, line: null, text: note }] : [];
  for (let at = 0; at < parts.length; at += 4)
    found.push({
      severity: label,
      file: parts[at],
      line: Number(parts[at + 1]),
      quote: parts[at + 2],
      text: parts[at + 3],
    });
  return found;
}

/** Where a quoted line now stands, or null. @param {import("./patch.js").Line[]} lines @param {string} quote @param {number} was */
export function findLine(lines, quote, was) {
  const same = lines.flatMap((line) => (line.new && line.text.slice(0, 200).trim() === quote.trim() ? [line.new] : []));
  return same.sort((one, other) => Math.abs(one - was) - Math.abs(other - was))[0] ?? null;
}
