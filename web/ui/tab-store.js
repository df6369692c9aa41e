// What a tab remembers across a reload. Each tab has its own, so two tabs can be two users.

/** @param {string} name @returns {any} */
export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`roomcast.${name}`) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

/** @param {string} name @param {unknown} value */
export function remember(name, value) {
  try {
    sessionStorage.setItem(`roomcast.${name}`, JSON.stringify(value ?? null));
  } catch {
    // A browser may forbid storage, and the pages work without it.
  }
}
