/** @param {string} cursor */
const sequenceOf = (cursor) => parseInt(cursor.slice(cursor.lastIndexOf("-") + 1), 36);

/**
 * Compares two cursors of a room that the gateway has both accepted. Only handles that share a
 * room from different starts need this, since the gateway sends a connection one stream for them all.
 * @param {string} cursor @param {string} other
 */
export const isAfter = (cursor, other) => sequenceOf(cursor) > sequenceOf(other);
