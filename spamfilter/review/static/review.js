// Keys, selection, and parts that load late. Every action is a plain form, which works without this.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const lines = () => all(".line").filter((line) => !line.closest("details:not([open])"));
const boxes = (within) => all(".tick input[name]", within);
const groupOf = (box) => box.closest(".wave, section");
const currentLine = () => document.activeElement.closest(".line");
const focusLine = (line) => line?.querySelector(".subject")?.focus();

function showSelection() {
  for (const box of all("[data-all]")) {
    const members = boxes(groupOf(box));
    box.checked = members.every((each) => each.checked);
    box.indeterminate = !box.checked && members.some((each) => each.checked);
  }
  const count = document.querySelector(".selection output");
  if (count) count.value = `${boxes().filter((box) => box.checked).length} selected`;
}

document.addEventListener("change", ({ target }) => {
  if ("all" in target.dataset) {
    for (const box of boxes(groupOf(target))) box.checked = target.checked;
  }
  showSelection();
});

// A key presses the button that bears it: the selection's, or else the line's, or else the page's.
function controlFor(key) {
  const marked = all(`[data-key="${CSS.escape(key)}"]`);
  const hasSelection = boxes().some((box) => box.checked);
  const scope = hasSelection ? document.querySelector(".selection") : currentLine();
  return (
    marked.find((control) => scope?.contains(control)) ??
    marked.find((control) => !control.closest(".line, .selection"))
  );
}

const keysOn = document.getElementById("keys-on");
keysOn.checked = !localStorage.keysOff;
keysOn.addEventListener("change", () => (localStorage.keysOff = keysOn.checked ? "" : "yes"));

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  if (!keysOn.checked || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  const control = controlFor(event.key);
  if (step) {
    focusLine(lines()[Math.max(lines().indexOf(currentLine()) + step, 0)]);
  } else if (event.key === "x") {
    currentLine()?.querySelector(".tick input")?.click();
  } else if (control?.matches("input")) {
    control.focus();
  } else if (control && !event.repeat) {
    control.click(); // never for a key that is held down, which would run through the list
  } else {
    return;
  }
  event.preventDefault();
});

// After an action, the list comes back where it was, with the focus on the line that took its place.
let isBusy = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isBusy) return event.preventDefault();
  isBusy = true;
  document.body.classList.add("busy");
  const line = lines().indexOf(event.submitter?.closest(".line") ?? currentLine());
  sessionStorage.place = JSON.stringify({ path: location.pathname, line, top: scrollY });
});

addEventListener("pageshow", () => {
  isBusy = false;
  document.body.classList.remove("busy");
  showSelection();
  const place = JSON.parse(sessionStorage.place ?? "{}");
  sessionStorage.removeItem("place");
  if (place.path === location.pathname) {
    scrollTo(0, place.top);
    focusLine(lines()[Math.min(place.line, lines().length - 1)]);
  }
  // A screen reader speaks only what changes after the page has loaded.
  const said = document.getElementById("said")?.innerText ?? "";
  setTimeout(() => (document.getElementById("announcer").textContent = said), 300);
});

document.querySelector("#notice .close")?.addEventListener("click", (event) => {
  event.preventDefault();
  document.getElementById("notice").remove();
});

// Such a link leads to this page with one slow part filled in.
for (const link of all("a[data-load]")) {
  const [id, words] = [link.dataset.load, link.textContent];
  link.textContent = "Loading…";
  fetch(link.href)
    .then((reply) => reply.text())
    .then((html) => new DOMParser().parseFromString(html, "text/html").getElementById(id))
    .then((part) => document.getElementById(id).replaceChildren(...part.childNodes))
    .catch(() => (link.textContent = words));
}
