// Follow /v1/events, reconnecting for ever. EventSource cannot send a token, so this uses fetch.

import { request } from "./api.js";

const SILENCE_MS = 10_000; // a healthy stream speaks every second
const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 5000;

const nextEvent = (target, name) =>
  new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

/** Events only say that something changed, so one that is missed needs no replay. */
export async function followEvents({ onEvent, onConnected }) {
  for (let retry = FIRST_RETRY_MS; ; retry = Math.min(2 * retry, LAST_RETRY_MS)) {
    if (document.hidden) await nextEvent(document, "visibilitychange");
    await listen(onEvent, () => {
      retry = FIRST_RETRY_MS;
      onConnected(true);
    }).catch(() => {}); // however it ended, the page says so and tries again
    if (document.hidden) continue;
    onConnected(false);
    await new Promise((resolve) => setTimeout(resolve, retry));
  }
}

async function listen(onEvent, onOpen) {
  const stop = new AbortController();
  const watch = () => setTimeout(() => stop.abort(), SILENCE_MS);
  let watchdog = watch();
  const reply = await request("/events", { signal: stop.signal });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen();
  // A browser gives a host six connections, so a hidden tab hands its one back.
  for (let rest = ""; !document.hidden;) {
    const { value, done } = await reader.read();
    if (done) return;
    clearTimeout(watchdog);
    watchdog = watch();
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) onEvent(JSON.parse(line.slice(6)));
  }
  stop.abort();
}
