// JSON-RPC to cwctld, on its Unix socket.

import { execFile } from "node:child_process";
import { closeSync, existsSync, openSync } from "node:fs";
import { createConnection } from "node:net";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

const SOCKET = "cwctld.sock";
const SOCKET_PATH_BYTES = 103;

/** The daemon refused the call. Any other error means that it is away. */
export class Refusal extends Error {}

function controlRoot(): string {
  const { CWCTL_ROOT: named, XDG_STATE_HOME: state } = process.env;
  if (named) return resolve(named.replace(/^~(?=\/|$)/, homedir()));
  if (process.platform === "darwin") return join(homedir(), "Library/Application Support/cwctl");
  return join(state && isAbsolute(state) ? state : join(homedir(), ".local/state"), "cwctl");
}

/** Each call has a connection of its own, so a restart between two is of no account. */
export function call<Reply>(method: string, params: object, signal: AbortSignal): Promise<Reply> {
  return new Promise((settle, fail) => {
    const path = join(controlRoot(), SOCKET);
    const folder = Buffer.byteLength(path) > SOCKET_PATH_BYTES ? openSync(controlRoot(), "r") : undefined;
    const socket = createConnection({ path: folder === undefined ? path : `/proc/self/fd/${folder}/${SOCKET}` });
    const hangUp = (): void => void socket.destroy();
    let received = "";
    signal.addEventListener("abort", hangUp);
    socket.unref().setEncoding("utf8").on("error", fail);
    socket.on("close", () => {
      signal.removeEventListener("abort", hangUp);
      if (folder !== undefined) closeSync(folder);
      fail(new Error("the daemon went away"));
    });
    socket.on("data", (more: string) => {
      received += more;
      if (!received.endsWith("\n")) return;
      const { result, error } = JSON.parse(received) as { result: Reply; error?: { message: string } };
      if (error) fail(new Refusal(error.message));
      else settle(result);
      hangUp();
    });
    socket.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`);
  });
}

/** A daemon that died is started again. One that was stopped on purpose, or never used, is not. */
export async function revive(): Promise<void> {
  if (!existsSync(join(controlRoot(), SOCKET)) || existsSync(join(controlRoot(), "stopped"))) return;
  await new Promise((done) => execFile("cwctl", ["list", "--limit", "1"], done));
}
