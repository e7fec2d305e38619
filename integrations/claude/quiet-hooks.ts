// A mod for Claude Code, loaded into cwctl's workers. It lets the user's hooks judge each tool call, and
// answers every other hook event itself, so that no hook that only notifies is run.

type Next = ((event: unknown) => Promise<unknown>) & { event: string };
type Hook = (api: unknown, event: unknown, next: Next) => Promise<unknown>;

export function register(on: (events: string, hook: Hook) => void): void {
  on("classic.*", async (_api, event, next) => (next.event === "classic.PreToolUse" ? next(event) : {}));
}
