"use strict";

const ALL_DONE = "All done. Save the file, and send it back.";
const study = document.body.dataset.study;
const storageKey = `xstance-study-${study}`;
const items = [...document.querySelectorAll("section")];
const questions = [...document.querySelectorAll("fieldset")];
const byId = (id) => document.getElementById(id);
const rater = byId("rater");
const say = (text) => (byId("message").textContent = text);
const chosen = (question) => question.querySelector(":checked");
const firstOpen = (within) => [...within.querySelectorAll("fieldset")].find((q) => !chosen(q));
// One rater's answers have one id, so that saving them under two names does not make two raters.
const newSession = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
let session = newSession();
let place = 0;
let byPointer = false; // arrow keys fire clicks too

function answers() {
  const byItem = {};
  for (const each of questions.filter(chosen)) {
    (byItem[each.dataset.item] ??= {})[each.dataset.question] = Number(chosen(each).value);
  }
  return byItem;
}

function showProgress() {
  const done = items.filter((item) => !firstOpen(item)).length;
  byId("progress").textContent = `${done} of ${items.length} items done`;
}

function remember() {
  showProgress();
  try {
    localStorage.setItem(storageKey, JSON.stringify({ rater: rater.value, session, place, answers: answers() }));
  } catch {
    say("This browser cannot keep your answers. Save before you reload or close the page.");
  }
}

function recall() {
  let state = {};
  try {
    state = JSON.parse(localStorage.getItem(storageKey)) ?? {};
  } catch {} // `remember` tells the rater
  rater.value = state.rater ?? "";
  session = state.session ?? session;
  for (const each of questions) {
    const answer = state.answers?.[each.dataset.item]?.[each.dataset.question];
    for (const option of each.elements) option.checked = Number(option.value) === answer;
  }
  return state.place ?? 0;
}

function focusOn(question, how) {
  (chosen(question) ?? question.elements[0]).focus(how);
}

function turnTo(wanted) {
  place = Math.max(0, Math.min(wanted, items.length - 1));
  items.forEach((item, index) => (item.hidden = index !== place));
  byId("next").hidden = place + 1 === items.length;
  focusOn(current() ?? items[place].querySelector("fieldset"), { preventScroll: true });
}

function show(wanted) {
  turnTo(wanted);
  if (items[place].getBoundingClientRect().top < 0) items[place].scrollIntoView();
  remember();
}

function current() {
  return items[place].querySelector("fieldset:focus-within") ?? firstOpen(items[place]);
}

function showUnfinished() {
  const index = items.findIndex(firstOpen);
  if (index >= 0) show(index);
  else say(ALL_DONE);
}

function goOn() {
  if (place + 1 < items.length) show(place + 1);
  else showUnfinished();
}

function openAfter(question) {
  const next = question.nextElementSibling;
  return next && chosen(next) ? openAfter(next) : next;
}

function answer(number) {
  const question = current();
  if (!question) return goOn(); // the item was finished with the mouse
  const option = question.elements[number - 1];
  if (!option) return;
  const next = chosen(question) ? question.nextElementSibling : openAfter(question);
  option.checked = true;
  say("");
  if (next) focusOn(next);
  else goOn();
  remember();
}

// Leave a question that was clicked, so that the next number that is typed is not for it too.
function afterClick({ target }) {
  if (!byPointer || target.type !== "radio") return;
  const question = openAfter(target.closest("fieldset")) ?? firstOpen(items[place]);
  if (question) focusOn(question, { preventScroll: true });
  else byId(place + 1 < items.length ? "next" : "save-below").focus({ preventScroll: true });
  say(items.some(firstOpen) ? "" : ALL_DONE);
}

function followOtherTab() {
  const [former, wanted] = [session, recall()];
  if (session !== former) turnTo(wanted); // it started again
  showProgress();
  say(items.some(firstOpen) ? "" : ALL_DONE);
}

function save() {
  const name = rater.value.trim();
  if (!name) {
    say("Give your name first. Any will do, if no other rater has it.");
    return rater.focus();
  }
  const file = { format: 1, study, rater: name, session, saved: new Date().toISOString(), answers: answers() };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 1)], { type: "application/json" }));
  link.download = `ratings-${study}-${name.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 40)}.json`;
  link.click();
  const open = questions.filter((each) => !chosen(each)).length;
  say(`Saved as ${link.download}.${open ? ` Unanswered questions: ${open}.` : ""}`);
}

function startAgain() {
  if (!confirm("Remove the name and all answers from this browser? Saved files are kept.")) return;
  for (const option of document.querySelectorAll(":checked")) option.checked = false;
  rater.value = "";
  session = newSession();
  say("");
  show(0);
  rater.focus();
}

const keys = new Map([
  ["n", () => show(place + 1)],
  ["p", () => show(place - 1)],
  ["u", showUnfinished],
  ["s", save],
]);

document.addEventListener("keydown", (event) => {
  byPointer = false;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === rater) return event.key === "Enter" && show(place);
  // By the key's place too, since some layouts need Shift for a digit.
  const digit = Number(event.key) || Number(/^Digit(\d)$/.exec(event.code)?.[1]);
  const action = digit ? () => event.repeat || answer(digit) : keys.get(event.key.toLowerCase());
  if (!action) return;
  event.preventDefault();
  action();
});
document.addEventListener("input", remember);
document.addEventListener("pointerdown", () => (byPointer = true));
document.addEventListener("click", afterClick);
window.addEventListener("storage", followOtherTab);
byId("previous").onclick = keys.get("p");
byId("next").onclick = keys.get("n");
byId("save").onclick = byId("save-below").onclick = save;
byId("clear").onclick = startAgain;

show(recall());
if (!rater.value && !questions.some(chosen)) rater.focus();
