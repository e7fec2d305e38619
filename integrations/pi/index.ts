// Starts a turn of this conversation when its cwctl work ends or needs it, and costs no token until then.

import { spawn } from "node:child_process";
import { setTimeout as pause } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { call, Refusal, revive } from "./daemon.ts";

const MESSAGE = "cwctl";
const WAIT_SECONDS = 3600;
const LONGEST_PAUSE_MS = 5000;

interface Item {
  subject: string;
  run: string | null;
  text: string;
  next: string | null;
  handled: boolean;
  seen: boolean;
}

interface Inbox {
  items: Item[];
  cursor: number;
  warnings: { message: string }[];
}

/** The session is the record of what has been delivered, in case Pi ends before it acknowledges. */
function lastDelivered(ctx: ExtensionContext): number | undefined {
  const entry = ctx.sessionManager
    .getEntries()
    .findLast((it) => it.type === "custom_message" && it.customType === MESSAGE);
  return entry?.type === "custom_message" ? (entry.details as { cursor: number }).cursor : undefined;
}

/** To attach to a worker that still waits would withdraw its question. */
async function hasEnded(run: string, signal: AbortSignal): Promise<boolean> {
  return (await call<{ endedAt: string | null }>("run.status", { run }, signal)).endedAt !== null;
}

/** Gives the terminal to the run's own conversation, under its lease, until the user leaves that. */
async function attach(run: string, ctx: ExtensionContext): Promise<void> {
  const complaint = await ctx.ui.custom<string>((tui, _theme, _keys, done) => {
    tui.stop();
    process.stdout.write("\x1b[2J\x1b[H");
    const back = (said: string): void => {
      tui.start();
      tui.requestRender(true);
      done(said);
    };
    spawn("cwctl", ["attach", "--", run], { stdio: "inherit" })
      .on("error", (error) => back(error.message))
      .on("exit", (code) => back(code ? `\`cwctl attach ${run}\` ended with status ${code}` : ""));
    return { render: () => [], invalidate: () => {} };
  });
  if (complaint) ctx.ui.notify(complaint, "error");
}

export default function (pi: ExtensionAPI): void {
  let session = new AbortController();
  let turns = 0;
  let onSettled = (): void => {};
  const settled = (): Promise<void> =>
    new Promise((resolve) => {
      onSettled = resolve;
    });

  async function deliver({ items, cursor, warnings }: Inbox, ctx: ExtensionContext): Promise<void> {
    const news = items.filter((item) => !item.handled);
    const lines = news.map((item) => `- ${item.text}${item.next ? `\n  Next: ${item.next}` : ""}`);
    lines.push(...warnings.map((warning) => `- ${warning.message}`));
    if (lines.length === 0) return;
    // The discussion of a handoff goes on in its fork, unless the user is writing here.
    const fork = news.find((item) => item.subject.startsWith("h-") && item.run);
    const isFree = ctx.mode === "tui" && ctx.ui.getEditorText() === "";
    const moveTo = isFree && fork?.run && (await hasEnded(fork.run, session.signal)) ? fork.run : undefined;
    const triggerTurn = !moveTo || lines.length > 1;
    const content = `News from cwctl. This is a notice, and not the user speaking.\n${lines.join("\n")}`;
    const turn = triggerTurn ? settled() : undefined;
    pi.sendMessage(
      { customType: MESSAGE, content, display: true, details: { cursor } },
      { triggerTurn, deliverAs: "followUp" },
    );
    await turn;
    if (moveTo) await attach(moveTo, ctx);
    if (lastDelivered(ctx) !== cursor) throw new Error("it did not reach the session");
  }

  async function listen(ctx: ExtensionContext, signal: AbortSignal): Promise<void> {
    const consumer = ctx.sessionManager.getSessionId();
    let after = lastDelivered(ctx);
    // Nothing from before a new conversation can be its own, so the journal need not be searched.
    if (!ctx.sessionManager.getEntries().some((entry) => entry.type === "message")) {
      after = (await call<{ seq: number }>("daemon.status", {}, signal).catch(() => undefined))?.seq;
    }
    let pauseMs = 0;
    let wasBusy = false;
    /** How many turns had settled when the daemon was found to be away. */
    let awaySince: number | undefined;
    while (!signal.aborted) {
      try {
        const inbox: Inbox = await call<Inbox>(
          "inbox.read",
          { consumer, owner: consumer, after, timeoutSeconds: wasBusy || awaySince !== undefined ? 0 : WAIT_SECONDS },
          signal,
        );
        // The turn that started the daemon may be over by now, and have seen some endings itself.
        wasBusy ||= awaySince !== undefined && turns > awaySince;
        awaySince = undefined;
        if (!ctx.isIdle()) {
          // The turn under way may deal with these itself, so they are read again after it.
          await settled();
          wasBusy = true;
          continue;
        }
        // What a wait saw while Pi was idle, it saw in the background, and the model did not.
        await deliver({ ...inbox, items: inbox.items.filter((item) => !(wasBusy && item.seen)) }, ctx);
        [after, pauseMs, wasBusy] = [inbox.cursor, 0, false];
        if (inbox.items.length > 0) await call("inbox.acknowledge", { consumer, cursor: after }, signal);
      } catch (error) {
        // A control root that was made anew knows nothing of the old cursor.
        if (error instanceof Refusal) after = undefined;
        pauseMs = Math.min(pauseMs * 2 + 50, LONGEST_PAUSE_MS);
        awaySince ??= turns;
        await pause(pauseMs, undefined, { ref: false });
        if (!signal.aborted) await revive();
      }
    }
  }

  pi.on("agent_settled", () => {
    turns += 1;
    onSettled();
  });
  pi.on("session_shutdown", () => session.abort());
  pi.on("session_start", (_event, ctx) => {
    session.abort();
    session = new AbortController();
    // A worker has no work of its own, and a single prompt has nobody to wake.
    if (ctx.hasUI && !process.env.CWCTL_RUN_ID) void listen(ctx, session.signal);
  });
  pi.registerCommand("attach", {
    description: "Open a cwctl run's conversation: /attach RUN",
    handler: async (run, ctx) => {
      if (ctx.mode === "tui" && run.trim()) await attach(run.trim(), ctx);
      else ctx.ui.notify("In a terminal, name a run: /attach RUN", "warning");
    },
  });
}
