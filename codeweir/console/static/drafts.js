// Keeps what is typed in the playground, in this tab's own storage. Each entry of the history remembers its draft.
const KEY = "codeweir-drafts";
const MOST_DRAFTS = 8;

/** The latest first. One that is only an example, not yet changed, is not `isTyped`. */
export function drafts() {
  return JSON.parse(sessionStorage.getItem(KEY)) ?? [];
}

export function newDraft(code) {
  return { id: Math.random().toString(36).slice(2), code, isTyped: false };
}

/** The one that was open here before a reload or a step back. Otherwise the latest, unless the address gives a script. */
export function draftToOpen(code, isGiven) {
  const own = drafts().find(({ id }) => id === history.state?.draft);
  return own ?? (isGiven ? null : drafts().find(({ isTyped }) => isTyped)) ?? newDraft(code);
}

export function keep(draft) {
  if (history.state?.draft !== draft.id) history.replaceState({ draft: draft.id }, "");
  const others = drafts().filter(({ id, code, isTyped }) => id !== draft.id && isTyped && code.trim());
  sessionStorage.setItem(KEY, JSON.stringify([draft, ...others].slice(0, MOST_DRAFTS)));
}
