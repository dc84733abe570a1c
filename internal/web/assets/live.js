// Keeps a page up to date: fetches it again, and changes only what differs, so that
// focus, scrolling, what was typed and what was unfolded all stay as they are.
"use strict";

const main = document.getElementById("main");
const notice = document.getElementById("stale");
let updated = new Date();
let timer;

function alike(a, b) {
  return a.nodeName === b.nodeName && a.id === b.id;
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // Moving a node would take its focus, so nodes are only kept, added or removed.
  let at = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    let match = at;
    while (match && !alike(match, wanted)) match = wanted.nodeType === Node.ELEMENT_NODE ? match.nextSibling : null;
    if (!match) {
      old.insertBefore(wanted, at);
      continue;
    }
    at = removeUpTo(at, match).nextSibling;
    patch(match, wanted);
  }
  removeUpTo(at, null);
}

function removeUpTo(node, end) {
  while (node !== end) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
  return end;
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
  if (reply.status === 401) return location.reload();
  if (!reply.ok) throw new Error(reply.status === 404 ? "this is no longer there" : `gemsd answers with error ${reply.status}`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  patch(main, page.getElementById("main"));
  document.title = page.title;
  updated = new Date();
}

let tookBefore = 0;

async function tick() {
  const began = Date.now();
  let trouble = "";
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    // An old "safe" must not pass for a new one.
    trouble = `Not updated since ${updated.toLocaleString()}: ${error.name === "Error" ? error.message : "gemsd does not answer"}.`;
  }
  if (notice.textContent !== trouble) notice.textContent = trouble;
  // A page that is always slow to make is asked for less often. One stall or failure says nothing of that.
  const took = trouble ? 0 : Date.now() - began;
  schedule(Math.max(main.dataset.refresh * 1000, Math.min(10 * Math.min(took, tookBefore), 60000)));
  tookBefore = took;
}

function schedule(wait) {
  clearTimeout(timer);
  if (main.dataset.refresh > 0) timer = setTimeout(tick, wait);
}

document.addEventListener("visibilitychange", () => schedule(0));
schedule(main.dataset.refresh * 1000);
