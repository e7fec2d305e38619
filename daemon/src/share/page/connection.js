// Talks to the daemon. The link's secret is never sent: handshake.rs says how and why.

import { changeSecret, secret } from "./address.js";

const RETRY_MS = 1000;
/** A browser has six connections to a port, for all its tabs, and reading and acting need some. */
const PLACES = ["1", "2", "3", "4"];
const AWAY = { message: "the daemon did not answer", hint: "See whether it took effect before you try again." };

/** Good only for the daemon that the last handshake was with. */
let token = "";
let place = Promise.resolve(false);

/** @param {Uint8Array} bytes */
const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** @param {string} text */
export const digest = async (text) =>
  hex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text))));

/** @param {string} path @param {unknown} body @param {AbortSignal} [signal] */
const post = (path, body, signal) =>
  fetch(path, { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body), signal });

/** Returns the refusal, if there is one. @param {AbortSignal} signal @returns {Promise<Refusal | undefined>} */
async function shakeHands(signal) {
  const [own, nonce] = [secret(), hex(crypto.getRandomValues(new Uint8Array(32)))];
  const key = await digest(own);
  const hello = { nonce, proof: await digest(`page ${nonce} ${key}`) };
  const { salt, proof, error } = await (await post("/hello", hello, signal)).json();
  if (error) return { message: "this link is wrong, or has been revoked", hint: "Ask the host for a new one." };
  if (proof !== (await digest(`daemon ${nonce} ${salt} ${key}`))) throw new Error("another program has the port");
  const mask = await digest(`mask ${salt} ${key}`);
  token = Array.from(own, (digit, at) => (parseInt(digit, 16) ^ parseInt(mask[at], 16)).toString(16)).join("");
}

/** It never fails: whatever goes wrong is a refusal. @param {string} path @param {unknown} body */
async function ask(path, body) {
  if (!token) return { error: { message: "the daemon is away", hint: "Try again when it is back." } };
  return post(path, body)
    .then((response) => response.json())
    .catch(() => ({ error: AWAY }));
}

/** @template T @param {Record<string, unknown>} what @returns {Promise<Partial<T> & {error?: Refusal}>} */
export const read = (what) => ask("/read", what);

/** @param {Record<string, unknown>} action @returns {Promise<{done?: string, verdict?: string, error?: Refusal}>} */
export const act = (action) => ask("/act", action);

/** If none is free it takes another tab's. The place is true until a later tab takes it. @param {() => void} onLoss */
async function takePlace(onLoss) {
  const { held = [] } = await navigator.locks.query();
  const free = PLACES.find((name) => held.every((lock) => lock.name !== name));
  navigator.locks
    .request(free ?? PLACES[Math.floor(Math.random() * PLACES.length)], { steal: true }, () => new Promise(() => {}))
    .catch(() => {
      place = Promise.resolve(false);
      onLoss();
    });
  return true;
}

/** Whether to connect again. @param {Choice} choice @param {AbortSignal} signal @param {(news: News) => void} take */
async function listen(choice, signal, take) {
  const error = await shakeHands(signal);
  const response = error ? undefined : await post("/follow", choice, signal);
  if (!response?.ok || !response.body) {
    take(error ? { error } : await response?.json());
    return false;
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return true;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const news of lines.map((line) => /** @type {News} */ (JSON.parse(line)))) {
      if (signal.aborted) return false;
      if (news.view?.isForOneUse) {
        const claimed = await ask("/claim", {});
        if (claimed.secret) changeSecret(claimed.secret, true);
        return true;
      }
      take(news);
      if (news.ended || news.error) return false;
    }
  }
}

let rest = () => {};

/**
 * Follows the room until `signal`, through restarts of the daemon.
 * @param {Choice} choice @param {AbortSignal} signal @param {(news: News) => void} take
 * @param {(trouble: string) => void} onBreak Whatever was sent is sent again after a break.
 */
export async function follow(choice, signal, take, onBreak) {
  while (!signal.aborted) {
    const resting = new AbortController();
    rest = () => resting.abort();
    place = place.then((isHeld) => isHeld || takePlace(() => rest()));
    await place;
    const goesOn = await listen(choice, AbortSignal.any([signal, resting.signal]), take).catch(() => true);
    if (signal.aborted) return;
    if (resting.signal.aborted) {
      onBreak("This page rests, since a browser can follow only a few at once. Click it to go on.");
      await Promise.race(
        ["click", "keydown"].map((event) => new Promise((resume) => addEventListener(event, resume, { once: true }))),
      );
    } else if (goesOn) {
      token = "";
      onBreak("The daemon is away, or the host has closed the room. This page goes on if it comes back.");
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    } else return;
  }
}
