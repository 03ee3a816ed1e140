// Sends a page's main form without leaving the page, so that a failure loses nothing and Back stays simple.

let isLeaving = false;

/**
 * Asks the gateway for a page, which is empty if the gateway only says where to go.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function fetchPage(url, options) {
  const response = await fetch(url, { ...options, headers: { "moatgate-script": "1" } });
  const text = await response.text();
  return { response, page: new DOMParser().parseFromString(text, "text/html") };
}

/** @param {ParentNode} within */
export function hasUnsavedChanges(within) {
  return within.querySelector("#form[data-dirty], [data-unsaved]") !== null;
}

export function guardUnsavedChanges() {
  document.addEventListener("input", ({ target }) => {
    if (target instanceof Element) target.closest("main:not(.alone) #form, dialog #form")?.setAttribute("data-dirty", "");
  });
  addEventListener("beforeunload", (event) => {
    if (!isLeaving && hasUnsavedChanges(document)) event.preventDefault();
  });
  addEventListener("pageshow", ({ persisted }) => {
    // Back can bring a page from before the change that it made.
    if (persisted && document.querySelector("[aria-busy]")) location.reload();
  });
}

export function submitInPlace() {
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement) || leaving.delete(form)) return;
    event.preventDefault();
    // A double click sends a form once.
    if (form.hasAttribute("aria-busy")) return;
    form.setAttribute("aria-busy", "true");
    if (form.getAttribute("id") !== "form") return sendAndLeave(form, event.submitter);
    const body = new URLSearchParams();
    for (const [name, value] of new FormData(form, event.submitter)) body.append(name, String(value));
    try {
      const { response, page } = await fetchPage(form.getAttribute("action") ?? "", { method: "POST", body });
      const [next, answer] = [response.headers.get("location"), page.getElementById("form")];
      if (next) return leaveFor(next);
      if (answer) return replace(form, answer, body);
      showFailure(form, page.getElementById("problem")?.textContent ?? `The gateway answered ${response.status}.`);
    } catch {
      showFailure(form, "The gateway cannot be reached.");
    }
    form.removeAttribute("aria-busy");
  });
}

/** The forms that the browser itself is to send. */
const leaving = new WeakSet();

/**
 * A search, or a form that is only a button, is sent the ordinary way, unless that would end on the browser's error page.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function sendAndLeave(form, submitter) {
  if (await fetch(import.meta.url, { cache: "no-store" }).catch(() => null)) {
    leaving.add(form);
    form.requestSubmit(submitter);
    // A search may be for the page that is already there, and then the browser stays.
    if (form.getAttribute("method") === "post") return;
  } else {
    showFailure(form, "The gateway cannot be reached, so nothing was done.");
  }
  form.removeAttribute("aria-busy");
}

/** @param {string} url */
function leaveFor(url) {
  isLeaving = true;
  // A dialog's own page has done its work, so Back should skip it.
  const isSpent = url === location.pathname + location.search || document.querySelector("main > .dialog");
  if (isSpent) location.replace(url);
  else location.assign(url);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement} answer
 * @param {URLSearchParams} sent
 */
function replace(form, answer, sent) {
  const focused = document.activeElement?.id;
  // The gateway sends a secret back only sealed, so what was typed is put back from here.
  for (const sealed of answer.querySelectorAll("label.sealed")) {
    const control = sealed.previousElementSibling;
    if (!(control instanceof HTMLInputElement || control instanceof HTMLTextAreaElement) || !sent.get(control.name)) continue;
    control.value = sent.get(control.name) ?? "";
    // Emptying the box must take the secret back, so no other copy of it stays in the form.
    sealed.remove();
  }
  form.replaceWith(answer);
  const wanted = answer.querySelector("[role=alert], [aria-invalid]") ?? answer.querySelector("[autofocus]") ?? document.getElementById(focused ?? "");
  const target = wanted instanceof HTMLElement ? wanted : answer;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: target === answer });
}

/**
 * @param {Element} form
 * @param {string} message
 */
export function showFailure(form, message) {
  form.querySelector(".failure")?.remove();
  const notice = Object.assign(document.createElement("p"), { className: "notice bad failure", role: "alert" });
  notice.textContent = `${message} ${form.getAttribute("id") === "form" ? "What you entered is still here, so you" : "You"} can try again.`;
  form.prepend(notice);
  notice.scrollIntoView({ block: "nearest" });
}
