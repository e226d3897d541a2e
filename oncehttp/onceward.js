// Onceward's browser script. The server is what makes an action happen once; this spares people the second click,
// and keeps the key that the server needs to recognise a retry.
// @ts-check
(() => {
  "use strict";
  if (Object.getOwnPropertyDescriptor(window, "onceward")) return; // loaded twice

  // Forms

  /** A submit may never leave the page: the user stops it, or it is a download. Its token makes another one safe. */
  const UNLOCK_MS = 15_000;

  /** @type {Map<HTMLFormElement, () => void>} each form that is being sent, and what unlocks it */
  const sending = new Map();

  /**
   * Includes the controls that lie outside the form and name it. A field called "elements" would hide form.elements.
   * @param {HTMLFormElement} form
   */
  const controlsOf = (form) =>
    [...document.getElementsByTagName("button"), ...document.getElementsByTagName("input")].filter((c) => c.form === form);

  /** @param {HTMLFormElement} form */
  function lock(form) {
    const buttons = controlsOf(form).filter((c) => (c.type === "submit" || c.type === "image") && !c.disabled);
    // A disabled button would drop the keyboard's focus to the body, so the form keeps it meanwhile.
    const focused = buttons.find((button) => button === document.activeElement);
    const madeFocusable = focused && !form.hasAttribute("tabindex");
    if (madeFocusable) form.setAttribute("tabindex", "-1");
    if (focused) HTMLElement.prototype.focus.call(form, { preventScroll: true });
    for (const button of buttons) button.disabled = true;
    form.setAttribute("aria-busy", "true");
    const timer = setTimeout(unlock, UNLOCK_MS);
    sending.set(form, unlock);

    function unlock() {
      clearTimeout(timer);
      for (const button of buttons) button.disabled = false;
      if (document.activeElement === form) focused?.focus({ preventScroll: true });
      if (madeFocusable) form.removeAttribute("tabindex");
      form.removeAttribute("aria-busy");
      sending.delete(form);
    }
  }

  addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement)) return;
    if (sending.has(form)) return event.preventDefault();
    if (!form.hasAttribute("data-onceward") && !controlsOf(form).some((c) => c.name === "onceward_token")) return;

    // The browser collects the fields after this event, and would leave out a button that was disabled by then.
    sending.set(form, () => sending.delete(form));
    setTimeout(() => {
      if (sending.delete(form) && !event.defaultPrevented) lock(form);
    });
  });

  // The back button may bring this very page back, as it was left.
  addEventListener("pagehide", () => sending.forEach((unlock) => unlock()));

  // Keys

  const PREFIX = "onceward:";

  /** An answer can arrive between the two clicks of a double click, so its key outlives it by this long. */
  const DOUBLE_CLICK_MS = 1000;

  /** @typedef {{key: string, expires?: number}} Saved */

  /** @type {Map<string, Saved>} in front of sessionStorage, which may be full or forbidden */
  const saved = new Map();

  /** @type {Map<string, Promise<string>>} keys being made, so that calls at the same moment share one */
  const making = new Map();

  /**
   * @template T
   * @param {(storage: Storage) => T} use
   */
  function withStorage(use) {
    try {
      return use(sessionStorage);
    } catch {
      return undefined;
    }
  }

  /**
   * @param {string} slot
   * @returns {Saved | undefined}
   */
  const load = (slot) => saved.get(slot) ?? withStorage((s) => JSON.parse(s.getItem(slot) ?? "null")) ?? undefined;

  /**
   * @param {string} slot
   * @param {Saved} entry
   */
  function save(slot, entry) {
    saved.set(slot, entry);
    withStorage((s) => s.setItem(slot, JSON.stringify(entry)));
  }

  /** @param {(slot: string) => boolean} matches */
  function drop(matches) {
    for (const slot of [...saved.keys(), ...(withStorage(Object.keys) ?? [])]) {
      if (!slot.startsWith(PREFIX) || !matches(slot)) continue;
      saved.delete(slot);
      withStorage((s) => s.removeItem(slot));
    }
  }

  /** @param {string} action */
  const namedSlot = (action) => `${PREFIX}action ${action}`;

  /**
   * Names a request by a short hash of its content, which must not be stored itself. Should two collide, the server
   * refuses the second. crypto.subtle and crypto.randomUUID are missing on pages served without TLS.
   * @param {Request} request
   */
  async function contentSlot(request) {
    const boundary = /boundary=(.+)/.exec(request.headers.get("Content-Type") ?? "")?.[1];
    const body = new TextDecoder("latin1").decode(await request.clone().arrayBuffer());
    const text = `${request.method} ${request.url} ${boundary ? body.replaceAll(boundary, "") : body}`;
    let hash = 0x811c9dc5; // FNV-1a
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
    return `${PREFIX}content ${hash >>> 0}`;
  }

  const randomKey = async () =>
    `"${Array.from(crypto.getRandomValues(new Uint8Array(16)), (b) => b.toString(16).padStart(2, "0")).join("")}"`;

  /**
   * @param {string} url
   * @param {Request} request whose credentials say who the token is for
   * @param {number} attempts
   * @returns {Promise<string>}
   */
  async function fetchToken(url, request, attempts) {
    const headers = new Headers(request.headers);
    headers.delete("Content-Type");
    const response = await send(new Request(url, { method: "POST", headers, credentials: request.credentials }), attempts);
    const token = response.ok && (await response.json()).token;
    if (typeof token !== "string") throw new Error(`onceward: ${url} gave no token (status ${response.status})`);
    return token;
  }

  /**
   * @param {string} slot
   * @param {() => Promise<string>} make
   */
  async function keyFor(slot, make) {
    drop((other) => (load(other)?.expires ?? Infinity) < Date.now());
    let key = load(slot)?.key;
    if (key === undefined) {
      const pending = making.get(slot) ?? make().finally(() => making.delete(slot));
      making.set(slot, pending);
      key = await pending;
    }
    save(slot, { key });
    return key;
  }

  // Retries

  const MAX_WAIT_MS = 30_000;

  /**
   * Has a twin in transport.go.
   * @param {Response} response
   */
  const worthRetrying = ({ status, headers }) =>
    headers.get("Idempotent-Replayed") !== "true" &&
    ([408, 425, 429, 502, 503, 504].includes(status) || ([409, 500].includes(status) && headers.has("Retry-After")));

  /** @param {Response} response */
  function retryAfter({ headers }) {
    const value = headers.get("Retry-After") ?? "";
    return (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || 0;
  }

  /**
   * Ends early on an abort, which the next fetch then reports.
   * @param {number} ms
   * @param {AbortSignal} signal
   */
  const sleep = (ms, signal) =>
    new Promise((resolve) => {
      setTimeout(resolve, signal.aborted ? 0 : ms);
      signal.addEventListener("abort", resolve, { once: true });
    });

  /**
   * @param {Request} request
   * @param {number} attempts
   */
  async function send(request, attempts) {
    for (let attempt = 1; ; attempt++) {
      let asked = 0;
      try {
        const response = await fetch(request.clone(), { signal: request.signal });
        await response.clone().arrayBuffer(); // an answer that breaks off half-way is lost too
        asked = retryAfter(response);
        if (attempt >= attempts || !worthRetrying(response) || asked > MAX_WAIT_MS) return response;
      } catch (error) {
        if (attempt >= attempts || request.signal.aborted) throw error;
      }
      const backoff = Math.min(100 * 2 ** attempt, 5000) * (0.5 + Math.random() / 2);
      await sleep(Math.max(asked, backoff), request.signal);
    }
  }

  /**
   * Whether the response says how the action ended. One that refuses only this attempt says nothing of earlier ones.
   * @param {Response} response
   */
  async function settles(response) {
    if (response.status >= 500 || [401, 403].includes(response.status) || worthRetrying(response)) return false;
    return (await problemType(response)) !== "urn:onceward:in-progress"; // CORS may have hidden its Retry-After
  }

  /** @param {Response} response */
  async function problemType(response) {
    if (!response.headers.get("Content-Type")?.startsWith("application/problem+json")) return undefined;
    return (await response.clone().json().catch(() => undefined))?.type;
  }

  /**
   * @typedef {object} Options
   * @property {string} [action] Names what the user means to do, such as "pay cart 7". Its key is kept until
   *   onceward.forget. Without a name, requests with the same content share a key until a second after an answer.
   * @property {string} [tokenURL] Where to get a token, to send in place of a key.
   * @property {number} [attempts] The most times that the request is sent. The default is 6.
   */

  /**
   * Like fetch, but sends a key or token and retries under it. The key survives a reload of the tab.
   * @param {RequestInfo | URL} input
   * @param {RequestInit} [init]
   * @param {Options} [options]
   * @returns {Promise<Response>}
   */
  async function fetchOnce(input, init, { action, tokenURL, attempts = 6 } = {}) {
    const request = new Request(input, init);
    if (["GET", "HEAD", "OPTIONS", "QUERY"].includes(request.method)) return fetch(request);
    const header = tokenURL ? "Onceward-Token" : "Idempotency-Key";
    if (request.headers.has(header)) return send(request, attempts);

    const slot = action ? namedSlot(action) : await contentSlot(request);
    const key = await keyFor(slot, tokenURL ? () => fetchToken(tokenURL, request, attempts) : randomKey);
    request.headers.set(header, key);
    const response = await send(request, attempts);

    const expired = (await problemType(response)) === "urn:onceward:token-invalid";
    const over = expired || (!action && (await settles(response)));
    if (over && load(slot)?.key === key) save(slot, { key, expires: expired ? 0 : Date.now() + DOUBLE_CLICK_MS });
    return response;
  }

  /**
   * Drops an action's key, or every key, so that the next request is a new action.
   * @param {string} [action]
   */
  function forget(action) {
    drop((slot) => action === undefined || slot === namedSlot(action));
  }

  Object.assign(window, { onceward: Object.freeze({ fetch: fetchOnce, forget }) });
})();
