// Pay is never disabled and nothing is retried by itself, so that every duplicate is the visitor's own.
"use strict";

const element = (id) => document.getElementById(id);
const dollars = (cents) => (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });

const newOrder = (isProtected) => ({ number: 100_000 + Math.floor(Math.random() * 900_000), isProtected, requests: [] });

let order = JSON.parse(sessionStorage.getItem("order")) ?? newOrder(true);
for (const request of order.requests) {
  if (request.outcome === "Waiting") Object.assign(request, { outcome: "Page left", tone: "warn" });
}

function send({ number, isProtected }) {
  if (!isProtected) return fetch(`/orders/${number}/pay/unprotected`, { method: "POST" });
  // The action's name keeps one key for this order, through every click and refresh.
  return onceward.fetch(`/orders/${number}/pay/key`, { method: "POST" }, { action: `pay ${number}`, attempts: 1 });
}

async function pay() {
  const request = { outcome: "Waiting" };
  order.requests.push(request);
  showOrder();
  try {
    const response = await send(order);
    const body = await response.json();
    Object.assign(request, { instance: response.headers.get("Shop-Instance"), receipt: body.id }, outcomeOf(response, body));
  } catch {
    Object.assign(request, { outcome: "Response lost", tone: "warn" });
  }
  await show();
}

function outcomeOf(response, body) {
  if (!response.ok) return { outcome: body.title, tone: "bad" };
  if (response.headers.has("Idempotent-Replayed")) return { outcome: "Replayed", tone: "calm" };
  return { outcome: "Charged", tone: "good" };
}

function tag(text, tone = "", node = document.createElement("span")) {
  return Object.assign(node, { textContent: text, className: `tag ${tone}` });
}

function fill(id, rows) {
  element(id).replaceChildren();
  for (const cells of rows) {
    const row = element(id).insertRow();
    for (const cell of cells) row.insertCell().append(cell);
  }
}

function showOrder() {
  sessionStorage.setItem("order", JSON.stringify(order));
  element("order").textContent = order.number;
  element("protection").checked = order.isProtected;
  element("drop").checked = document.cookie.split("; ").includes("drop=1");
  fill("requests", order.requests.map(({ instance, receipt, outcome, tone }, i) =>
    [`Click ${i + 1}`, instance ? `Instance ${instance}` : "–", receipt ?? "–", tag(outcome, tone)]));
}

let latestLook = 0;

async function showLedger() {
  const look = ++latestLook;
  const charges = await fetch(`/orders/${order.number}/charges`).then((r) => r.json()).catch(() => undefined);
  if (look !== latestLook) return; // a newer answer is on its way
  if (!charges) return tag("The shop is closed", "bad", element("verdict"));

  fill("ledger", charges.map((c) => [c.id, `Instance ${c.instance}`, new Date(c.at).toLocaleTimeString(), dollars(c.cents)]));
  const total = dollars(charges.reduce((sum, c) => sum + c.cents, 0));
  if (charges.length === 0) tag("Not charged", "", element("verdict"));
  else if (charges.length === 1) tag(`Charged once: ${total}`, "good", element("verdict"));
  else tag(`Charged ${charges.length} times: ${total}`, "bad", element("verdict"));
}

function show() {
  showOrder();
  return showLedger();
}

function startOrder() {
  onceward.forget();
  order = newOrder(element("protection").checked);
  show();
}

element("pay").addEventListener("click", pay);
element("new-order").addEventListener("click", startOrder);
element("protection").addEventListener("change", startOrder);
element("drop").addEventListener("change", ({ target }) => {
  document.cookie = `drop=1; path=/; samesite=strict; max-age=${target.checked ? 3600 : 0}`;
});

show();
// A payment that a refresh cut off is still being made.
if (order.requests.at(-1)?.outcome === "Page left") setTimeout(showLedger, 1000);
