// Brings markup up to date in place, so that edits, selection, focus, scroll and open folds stay as the person left them.
import { Idiomorph } from "./_vendor/idiomorph.js";
import { isStillDrawn, scrollToEnd, tellTimes } from "./enhance.js";

const SETTLING_MS = 700;
const ROWS = ":is(article, form, li, tr)[id]";
const ACTION_BUTTONS = "form[method=post] button";
const BROWSERS_ATTRIBUTES = ["open", "aria-busy", "data-settling", "tabindex"];

/** Makes the children of `root` like those of `fresh`. Elements are matched by id, so each row of a list needs one. */
export function redraw(root, fresh) {
  tellTimes(fresh);
  const rows = [...root.querySelectorAll(ROWS)].filter(isInUse).map((row) => ({ row, heirs: neighbours(row) }));
  const focused = document.activeElement;
  const places = new Map([...root.querySelectorAll(ACTION_BUTTONS)].map((button) => [button, placeOf(button)]));
  const followed = [...root.querySelectorAll("[data-log]")].filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 2);
  const callbacks = { beforeNodeMorphed: mayChange, beforeNodeRemoved: mayGo, beforeAttributeUpdated: isServers };
  Idiomorph.morph(root, [...fresh.childNodes], { morphStyle: "innerHTML", callbacks });

  followed.forEach(scrollToEnd);
  const heir = rows.find(({ row }) => !row.isConnected)?.heirs.find((each) => each.isConnected);
  // Otherwise the buttons at the foot of a long card could come into view without its head.
  if (heir && heir.getBoundingClientRect().top < 0) heir.scrollIntoView();
  if (focused !== document.activeElement) focus(focused.isConnected ? focused : (heir ?? root.querySelector("main") ?? root));
  for (const button of root.querySelectorAll(ACTION_BUTTONS)) if (places.get(button) !== placeOf(button)) settle(button);
}

/** Puts `fresh` in place of all that `root` holds. */
export function replace(root, fresh) {
  tellTimes(fresh);
  root.replaceChildren(fresh);
  root.querySelectorAll(`.pause ${ACTION_BUTTONS}`).forEach(settle);
}

function mayChange(old, fresh) {
  if (!(old instanceof Element)) return true;
  const isKept = old.hasAttribute("data-keep") || (isEdited(old) && old.name === fresh.name);
  return !isKept && !isStillDrawn(old, fresh);
}

/** A row that the person has written in stays, marked, when the server no longer lists it. */
function mayGo(node) {
  const isHeld = node.matches?.(ROWS) && [...node.querySelectorAll("textarea")].some(isEdited);
  if (isHeld) node.dataset.held = "";
  return !isHeld;
}

/** An element that is being built has no attributes of the browser's yet, and takes all of the server's. */
function isServers(name, node) {
  return !BROWSERS_ATTRIBUTES.includes(name) || !node.hasChildNodes();
}

function isEdited(field) {
  if (field.matches("select")) return field.selectedIndex !== Math.max([...field.options].findIndex((each) => each.defaultSelected), 0);
  if (field.matches("[type=checkbox], [type=radio]")) return field.checked !== field.defaultChecked;
  return field.matches("input, textarea") && field.value !== field.defaultValue;
}

function isInUse(row) {
  const { top, bottom } = row.getBoundingClientRect();
  return (bottom > 0 && top < innerHeight) || row.contains(document.activeElement);
}

/** The other rows of its list: those after it, then those before, nearest first. */
function neighbours(row) {
  const all = [...row.parentNode.children].filter((each) => each.matches(ROWS));
  return [...all.slice(all.indexOf(row) + 1), ...all.slice(0, all.indexOf(row)).reverse()];
}

function focus(target) {
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/** Where a button is, and what it acts on. */
function placeOf(button) {
  const { x, y } = button.getBoundingClientRect();
  return [Math.round(x), Math.round(y), ...[...button.form.querySelectorAll("[type=hidden]")].map(({ value }) => value)].join();
}

/** A button that has just moved under the pointer takes no clicks, so that nobody decides what they have not read. */
function settle(button) {
  clearTimeout(button.dataset.settling);
  button.dataset.settling = setTimeout(() => delete button.dataset.settling, SETTLING_MS);
}
