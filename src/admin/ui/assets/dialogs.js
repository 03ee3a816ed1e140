// Shows an action's page as a dialog over the page that links to it.
import { fetchPage, hasUnsavedChanges, showFailure } from "./forms.js";

export function openInDialogs() {
  document.addEventListener("click", async (event) => {
    const link = event.target instanceof Element && event.target.closest("a[data-dialog]");
    const wantsAnotherTab = event.ctrlKey || event.metaKey || event.shiftKey;
    // With unsaved changes the link is followed, so that the browser asks before they are lost.
    if (!(link instanceof HTMLAnchorElement) || wantsAnotherTab || hasUnsavedChanges(document)) return;
    event.preventDefault();
    const fetched = await fetchPage(link.href).catch(() => null);
    if (!fetched) return showFailure(document.querySelector("main") ?? document.body, "The gateway cannot be reached.");
    const form = !fetched.response.redirected && fetched.page.getElementById("form");
    if (!form) location.assign(link.href);
    else if (!document.querySelector("dialog")) show(form);
  });
}

/** @param {HTMLElement} form */
function show(form) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.append(form);
  dialog.addEventListener("close", () => {
    // A dialog that only reports has changed what the page behind it shows.
    if (dialog.querySelector("[data-done]")) location.reload();
    dialog.remove();
  });
  dialog.addEventListener("cancel", (event) => {
    if (hasUnsavedChanges(dialog) && !confirm("Discard what you entered?")) event.preventDefault();
  });
  dialog.addEventListener("click", (event) => {
    if (!(event.target instanceof Element && event.target.matches("[data-cancel]"))) return;
    event.preventDefault();
    dialog.close();
  });
  document.body.append(dialog);
  dialog.showModal();
}
