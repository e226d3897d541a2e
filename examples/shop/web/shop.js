// Pay is never disabled and nothing is retried by itself, so that every duplicate is the visitor's own.
"use strict";

const LOOK_EVERY_MS = 300;

const element = (id) => document.getElementById(id);
const dollars = (cents) => (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });

/** Storage only keeps the list of clicks through a reload, and may be blocked. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

const address = new URLSearchParams(location.search);
let order = {
  number: address.get("order"),
  isProtected: address.get("protection") !== "off",
  token: Promise.resolve(element("checkout").elements.onceward_token.value),
};
order.requests = withStorage((s) => JSON.parse(s.getItem(order.number))) ?? [];
for (const request of order.requests) {
  if (request.outcome === "Waiting") Object.assign(request, { outcome: "Page left", tone: "warn" });
}
let activity = { charges: [], events: [] };
let reachable = true;

function tokenFor(order) {
  return (order.token ??= fetch("/form-tokens", { method: "POST" })
    .then(async (response) => (await response.json()).token)
    .catch((error) => {
      order.token = undefined;
      throw error;
    }));
}

/** A switch is for one request. */
function spend(id, header) {
  const { checked } = element(id);
  element(id).checked = false;
  return checked ? { [header]: "1" } : {};
}

async function send(order) {
  const headers = { ...spend("drop", "Shop-Drop"), ...spend("kill", "Shop-Kill") };
  if (!order.isProtected) return fetch(`/orders/${order.number}/pay/unprotected`, { method: "POST", headers });
  const body = new URLSearchParams({ onceward_token: await tokenFor(order) });
  return fetch(`/orders/${order.number}/checkout`, { method: "POST", headers, body });
}

async function pay(event) {
  event.preventDefault();
  const request = { outcome: "Waiting" };
  order.requests.push(request);
  show();
  element("latest").scrollIntoView({ block: "nearest" });
  try {
    Object.assign(request, await outcomeOf(await send(order)));
  } catch {
    Object.assign(request, { outcome: "Response lost", tone: "warn" });
  }
  show();
}

async function outcomeOf(response) {
  if (response.status === 502) return { outcome: "The instance died", tone: "warn" };
  const instance = response.headers.get("Shop-Instance");
  if (!response.ok) return { instance, outcome: "Not finished yet", tone: "warn" };
  const receipt = (await response.json()).id;
  if (response.headers.has("Idempotent-Replayed")) return { instance, receipt, outcome: "Replayed: nothing was charged again", tone: "calm" };
  return { instance, receipt, outcome: "Charged", tone: "good" };
}

const tag = (text, tone = "") => Object.assign(document.createElement("span"), { textContent: text, className: `tag ${tone}` });

/** Leaves alone what has not changed, or a screen reader would say it again at each look. */
function update(id, build) {
  const fresh = element(id).cloneNode();
  build(fresh);
  if (fresh.innerHTML !== element(id).innerHTML) element(id).replaceChildren(...fresh.childNodes);
}

function fill(id, rows) {
  update(id, (body) => {
    for (const cells of rows) {
      const row = body.insertRow();
      for (const cell of cells) row.insertCell().append(cell);
    }
  });
}

function verdict(charges) {
  const total = dollars(charges.reduce((sum, c) => sum + c.cents, 0));
  if (!reachable) return tag("The shop cannot be reached", "warn");
  if (charges.length === 0) return tag("Not charged");
  return charges.length === 1 ? tag(`Charged once: ${total}`, "good") : tag(`Charged ${charges.length} times: ${total}`, "bad");
}

function show() {
  const ours = (entry) => entry.order === order.number;
  const latest = order.requests.at(-1);
  withStorage((s) => s.setItem(order.number, JSON.stringify(order.requests)));
  element("order").textContent = order.number;
  element("protection").checked = order.isProtected;
  element("kill").disabled = !order.isProtected;
  update("verdict", (node) => node.append(verdict(activity.charges.filter(ours))));
  update("latest", (node) => latest && node.append(tag(latest.outcome, latest.tone), " ", verdict(activity.charges.filter(ours))));
  fill("ledger", activity.charges.map((c) => [c.id, c.order, `Instance ${c.instance}`, dollars(c.cents)]));
  fill("steps", activity.events.filter(ours).map((e) => [e.text, `Instance ${e.instance}`]));
  fill("requests", order.requests.map(({ instance, receipt, outcome, tone }, i) =>
    [`Click ${i + 1}`, instance ? `Instance ${instance}` : "–", receipt ?? "–", tag(outcome, tone)]));
}

/** A checkout goes on without the page, so the page keeps looking. */
async function watch() {
  const seen = await fetch("/activity").then((response) => response.json()).catch(() => undefined);
  [activity, reachable] = [seen ?? activity, seen !== undefined];
  show();
  setTimeout(watch, LOOK_EVERY_MS);
}

function startOrder() {
  order = { number: String(100_000 + Math.floor(Math.random() * 900_000)), isProtected: element("protection").checked, requests: [] };
  history.replaceState(null, "", `?order=${order.number}${order.isProtected ? "" : "&protection=off"}`);
  show();
}

element("checkout").addEventListener("submit", pay);
element("new-order").addEventListener("click", startOrder);
element("protection").addEventListener("change", startOrder);
show();
watch();
