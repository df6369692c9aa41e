// The room in the address bar. The entries that the app has shown are marked with their user in
// the browser's history, so that going back to one can be told from following a link.

/** @param {string} room */
export const roomLink = (room) => `#${new URLSearchParams({ room })}`;

/**
 * Returns the room that the address names, unless the user has left it or another user was there.
 * @param {string} user @param {(room: string) => boolean} isOpen
 */
export function linkedRoom(user, isOpen) {
  const room = new URLSearchParams(location.hash.slice(1)).get("room");
  const visitor = history.state?.user;
  return room && (visitor === undefined || (visitor === user && isOpen(room))) ? room : undefined;
}

/** @param {string} user @param {string} room */
export function showInAddress(user, room) {
  history.replaceState({ user }, "", roomLink(room));
}

export function clearAddress() {
  history.replaceState(null, "", location.pathname + location.search);
}

/** The app shows a # before each name, so people type one too. @param {string} typed */
export const typedRoom = (typed) => typed.replace(/^[#\s]+/, "").trim();
