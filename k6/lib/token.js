import { hmac } from "k6/crypto";
import { b64encode } from "k6/encoding";
import { JWT_SECRET } from "./settings.js";

/** Seconds that a token lasts, which is more than any run. */
const LIFETIME = 7 * 24 * 3600;

/** @param {object} part */
const encode = (part) => b64encode(JSON.stringify(part), "rawurl");

/**
 * Returns the fields of a hello: an HS256 token for one room, or without
 * JWT_SECRET the bare name that a gateway in --dev mode accepts.
 * @param {string} user
 * @param {string} room
 */
export function credentials(user, room) {
  if (!JWT_SECRET) return { user };
  const iat = Math.floor(Date.now() / 1000);
  const claims = { sub: user, iat, exp: iat + LIFETIME, read: [room], write: [room] };
  const registered = { iss: __ENV.JWT_ISSUER || undefined, aud: __ENV.JWT_AUDIENCE || undefined };
  const body = `${encode({ alg: "HS256", typ: "JWT" })}.${encode({ ...claims, ...registered })}`;
  return { token: `${body}.${hmac("sha256", JWT_SECRET, body, "base64rawurl")}` };
}
