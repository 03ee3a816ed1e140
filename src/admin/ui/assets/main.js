// Conveniences for the dashboard. Every link and form works without them.
import { openInDialogs } from "./dialogs.js";
import { guardUnsavedChanges, submitInPlace } from "./forms.js";
import { keepLive } from "./live.js";

document.documentElement.classList.add("has-scripts");
submitInPlace();
guardUnsavedChanges();
openInDialogs();
keepLive();

document.addEventListener("click", async ({ target }) => {
  const text = target instanceof HTMLElement && target.matches("[data-copy]") && target.previousElementSibling;
  if (!text) return;
  getSelection()?.selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent ?? "");
    target.textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard, and the text is selected for the person to copy.
    target.textContent = "Press Ctrl-C";
  }
  setTimeout(() => (target.textContent = "Copy"), 2000);
});
