// Keeps the parts marked `data-live` up to date by fetching the page again.
import { fetchPage } from "./forms.js";

const INTERVAL = 2000;
/** A click that was aimed at one approval must not land on another that has just taken its place. */
const SETTLING = 700;

export function keepLive() {
  if (!document.querySelector("main [data-live]")) return;
  const pause = document.querySelector("[data-pause]");
  const isPaused = () => pause?.getAttribute("aria-pressed") === "true";
  pause?.addEventListener("click", () => pause.setAttribute("aria-pressed", String(!isPaused())));
  const round = async () => {
    // A gateway that is restarting is simply asked again.
    if (!document.hidden && !isPaused() && !document.querySelector("dialog")) await refresh().catch(() => {});
    setTimeout(round, INTERVAL);
  };
  setTimeout(round, INTERVAL);
}

async function refresh() {
  const { response, page } = await fetchPage(location.href);
  if (response.redirected) return location.reload();
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !isBeingRead(part)) update(part, fresh);
  }
}

/**
 * An approval that is still waiting stays as it is, with its focus and its chosen duration.
 * @param {Element} part
 * @param {Element} fresh
 */
function update(part, fresh) {
  if (fresh.innerHTML === part.innerHTML) return;
  const order = (/** @type {Element} */ within) => [...within.querySelectorAll("[data-decision]")].map(({ id }) => id).join();
  const haveMoved = !order(fresh).startsWith(order(part));
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const kept = [...part.querySelectorAll("[data-decision]")];
  for (const old of kept) fresh.querySelector(`#${CSS.escape(old.id)}`)?.replaceWith(old);
  part.replaceChildren(...fresh.childNodes);
  if (focused instanceof HTMLElement && focused.isConnected) focused.focus({ preventScroll: true });
  if (!haveMoved || !(part instanceof HTMLElement)) return;
  part.inert = true;
  setTimeout(() => (part.inert = false), SETTLING);
}

/** @param {Element} part */
function isBeingRead(part) {
  const selection = getSelection();
  const hasSelection = selection !== null && !selection.isCollapsed && selection.containsNode(part, true);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  return hasSelection || (focused !== null && (focused.matches("select") || !focused.closest("[data-decision]")));
}
