// The page works without this. It adds live updates, countdowns, and forms that are sent in place.

const SILENCE_MS = 60_000; // the daemon speaks at least every 25 seconds
const REPLY_MS = 15_000;
const RETRY_MS = 1000;
const LONGEST_RETRY_MS = 5000;
const DOUBLE_TAP_MS = 1500;
const STEADY_MS = 600;
const TOAST_MS = 5000;

const byId = (id) => document.getElementById(id);
const timers = {};

function later(name, ms, work) {
  clearTimeout(timers[name]);
  timers[name] = setTimeout(work, ms);
}

// Patching. Nodes are changed in place, so focus, open panels and half-filled fields are left alone.

const identity = (node) => [node.nodeName, node.getAttribute?.("id"), node.dataset?.verb, node.control?.name].join();

function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
  } else if (!node.matches("select, input[name=key]")) {
    for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === node.getAttribute(name)) continue;
      if (value === null) node.removeAttribute(name);
      else node.setAttribute(name, value);
    }
    patchChildren(node, fresh);
  }
}

function patchChildren(parent, fresh) {
  const rest = [...parent.childNodes];
  for (const child of [...fresh.childNodes]) {
    // Nothing is moved, since that would blur it. Text has no identity, so it matches only the next node.
    const found = rest.findIndex((old) => identity(old) === identity(child));
    if (found < 0 || (found > 0 && child.nodeType !== Node.ELEMENT_NODE)) {
      parent.insertBefore(child, rest[0] ?? null);
    } else {
      for (const gone of rest.splice(0, found)) gone.remove();
      patch(rest.shift(), child);
    }
  }
  for (const gone of rest) gone.remove();
}

const questions = () => [...document.querySelectorAll(".asked")];

function show(fresh) {
  const before = questions();
  document.title = fresh.title;
  for (const id of ["bar", "main", "footer"]) patch(byId(id), fresh.getElementById(id));
  shownAt = Date.now();

  const now = questions();
  const added = now.filter((question) => !before.includes(question));
  if (added.length) byId("news").textContent = added.map((question) => question.textContent).join(" ");
  if (now.some((question, place) => question !== before[place])) {
    // A tap that was meant for what stood here a moment ago must not press something else.
    document.body.classList.add("shifting");
    later("steady", STEADY_MS, () => document.body.classList.remove("shifting"));
  }
}

// Staying up to date

let shownAt = Date.now();
let latest = Promise.resolve();
let waiting = null;
let stream = null;
let failures = 0;

async function load() {
  waiting = null;
  const response = await fetch(location.href, { signal: AbortSignal.timeout(REPLY_MS) });
  if (response.redirected || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  show(new DOMParser().parseFromString(await response.text(), "text/html"));
  byId("offline").hidden = true;
}

// One load at a time, and at most one waiting behind it.
function refresh() {
  waiting ??= latest = latest.then(load).catch(lost);
  return waiting;
}

function lost() {
  byId("offline").hidden = false;
  retry();
}

function retry() {
  stream?.close();
  later("listen", Math.min(RETRY_MS * ++failures, LONGEST_RETRY_MS), listen);
}

function listen() {
  stream?.close();
  clearTimeout(timers.listen);
  if (document.hidden) return;
  later("listen", SILENCE_MS, lost);
  stream = new EventSource("changes");
  stream.onmessage = () => {
    failures = 0;
    later("listen", SILENCE_MS, lost);
    refresh();
  };
  stream.onerror = () => {
    retry();
    refresh(); // finds out whether the daemon has gone, or only the session
  };
}

function spoken(seconds) {
  const parts = [[86400, Infinity, "d"], [3600, 24, "h"], [60, 60, "m"], [1, 60, "s"]]
    .map(([size, wrap, unit]) => [Math.floor(seconds / size) % wrap, unit])
    .filter(([count]) => count);
  return parts.slice(0, 2).map((part) => part.join("")).join(" ") || "0s";
}

function tick() {
  for (const clock of document.querySelectorAll("[data-left]")) {
    clock.textContent = spoken(Math.max(0, Math.round(clock.dataset.left - (Date.now() - shownAt) / 1000)));
  }
}

// Forms

const sent = new WeakMap();

function say(text, isTrouble) {
  byId("said").textContent = text;
  byId("said").classList.toggle("trouble", isTrouble);
  later("toast", isTrouble ? 4 * TOAST_MS : TOAST_MS, () => (byId("said").textContent = ""));
}

// A form keeps its key for a double tap, and for another try after no reply. Anything else is a new request.
function keyed(form, submitter) {
  const fields = () => new URLSearchParams(new FormData(form, submitter));
  const last = sent.get(form);
  if (last && (last.body !== String(fields()) || Date.now() - last.answeredAt > DOUBLE_TAP_MS)) {
    form.elements.key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  }
  sent.set(form, { body: String(fields()), answeredAt: Infinity });
  return fields();
}

async function submit(event) {
  const form = event.target;
  if (!form.dataset.verb) return;
  event.preventDefault();
  const body = keyed(form, event.submitter);
  const attempt = sent.get(form);
  let response, result;
  try {
    const headers = { Accept: "application/json" };
    response = await fetch("act", { method: "POST", body, headers, signal: AbortSignal.timeout(REPLY_MS) });
    result = await response.json();
  } catch {
    return say("No reply, which is not a no. It is safe to press again: it will happen only once.", true);
  }
  attempt.answeredAt = Date.now();
  say(result.say, !response.ok);
  if (result.go && !result.go.startsWith("#")) return location.assign(result.go);
  await refresh();
  if (result.go) document.querySelector(result.go)?.scrollIntoView();
}

document.addEventListener("submit", submit);
document.addEventListener("visibilitychange", listen);
byId("said").addEventListener("click", (event) => (event.target.textContent = ""));
setInterval(tick, 1000);
listen();
