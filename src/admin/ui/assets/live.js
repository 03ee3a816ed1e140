// Keeps the parts marked `data-live` up to date by fetching the page again, and says so whenever it cannot.
import { fetchPage } from "./forms.js";

const INTERVAL = 2000;
const PATIENCE = 5000;
/** A click that was aimed at one approval must not land on another that has just taken its place. */
const SETTLING = 700;

export function keepLive() {
  const status = document.getElementById("liveness");
  if (!status || !document.querySelector("main [data-live]")) return;
  const pause = document.querySelector("[data-pause]");
  const isPaused = () => pause?.getAttribute("aria-pressed") === "true";
  let updatedAt = new Date();
  const say = (/** @type {string} */ whyNotLive) => {
    const text = whyNotLive && `Not live: ${whyNotLive} This is the page as of ${updatedAt.toISOString().slice(11, 19)} UTC.`;
    if (status.textContent !== text) status.textContent = text;
  };
  const round = async () => {
    const hindrance = isPaused() ? "Updates are paused." : whatUpdatesWouldDisturb();
    const failure = hindrance || (await refresh().catch(() => "The gateway cannot be reached."));
    if (!failure) updatedAt = new Date();
    say(failure);
  };
  pause?.addEventListener("click", () => {
    pause.setAttribute("aria-pressed", String(!isPaused()));
    void round();
  });
  // A hidden tab asks for nothing, so it is out of date when it comes back.
  document.addEventListener("visibilitychange", () => void (document.hidden ? say("The tab was hidden.") : round()));
  const repeat = async () => {
    if (!document.hidden) await round();
    setTimeout(repeat, INTERVAL);
  };
  setTimeout(repeat, INTERVAL);
}

/** Returns why the page could not be brought up to date, or nothing. */
async function refresh() {
  const { response, page } = await fetchPage(location.href, { signal: AbortSignal.timeout(PATIENCE) });
  if (response.redirected) location.reload();
  if (!response.ok) return page.getElementById("problem")?.textContent ?? `The gateway answered ${response.status}.`;
  // All parts are updated or none, so that no two of them disagree.
  const hindrance = whatUpdatesWouldDisturb();
  for (const part of hindrance ? [] : document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) update(part, fresh);
  }
  return hindrance;
}

function whatUpdatesWouldDisturb() {
  const selection = getSelection();
  const holdsSelection = (/** @type {Element} */ part) => selection?.isCollapsed === false && selection.containsNode(part, true);
  if ([...document.querySelectorAll("[data-live]")].some(holdsSelection)) return "Updates wait while text is selected.";
  return document.querySelector("dialog") ? "Updates wait while a dialog is open." : "";
}

/** What each part's markup was when the gateway last sent it. The part itself also holds what the person has chosen since. */
const lastSent = new WeakMap();

/**
 * @param {Element} part
 * @param {Element} fresh
 */
function update(part, fresh) {
  if (fresh.innerHTML === (lastSent.get(part) ?? part.innerHTML)) return;
  lastSent.set(part, fresh.innerHTML);
  const order = (/** @type {Element} */ within) => [...within.querySelectorAll("[data-decision]")].map(({ id }) => id).join();
  const haveMoved = !order(fresh).startsWith(order(part));
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  // An approval that is still pending keeps its controls, with their focus and their chosen duration.
  for (const controls of part.querySelectorAll("[data-decision] form[id]")) {
    fresh.querySelector(`#${CSS.escape(controls.id)}`)?.replaceWith(controls);
  }
  part.replaceChildren(...fresh.childNodes);
  if (haveMoved && part instanceof HTMLElement) {
    part.style.pointerEvents = "none";
    setTimeout(() => (part.style.pointerEvents = ""), SETTLING);
  }
  if (!(focused instanceof HTMLElement)) return;
  const isSame = (/** @type {Element} */ other) => other.cloneNode().isEqualNode(focused.cloneNode());
  const successor = focused.isConnected ? focused : [...part.querySelectorAll("a")].find(isSame);
  successor?.focus({ preventScroll: true });
}
