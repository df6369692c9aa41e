// Banning a user, and lifting a ban.

/** @import { Ban } from "./bans.js" */
/** @import { Plan } from "./confirm.js" */
import { el } from "../ui/dom.js";
import { count, counted, dateTime } from "../ui/format.js";
import { removeFromRoom } from "./actions.js";
import { call, get, path } from "./api.js";
import { confirmAction, field, quoted, unconfirmed, withoutUser } from "./confirm.js";
import { meantRoom, meantUser } from "./typed-names.js";

const HOUR_MS = 3_600_000;
/** @type {Record<string, string>} By hours. */
const LENGTHS = { 0: "until it is lifted", 1: "for one hour", 24: "for one day", 168: "for one week" };
const MAX_LISTED = 1000;

/** @param {string} user @param {string | undefined} room */
const banPath = (user, room) => (room ? path`/rooms/${room}/bans/${user}` : path`/users/${user}/ban`);

/** @param {string} user @returns {Promise<Ban[]>} */
export const bansOf = async (user) => (await get("/bans", { user, limit: MAX_LISTED })).items;

/** @param {string | undefined} room */
const place = (room) => (room ? `the room ${quoted(room)}` : "the whole gateway");

/** @param {{ user?: string, room?: string }} target Without a user, the dialog asks for one. */
export function ban({ user, room }) {
  const lengths = Object.entries(LENGTHS).map(([value, label]) =>
    el("option", { value }, label[0].toUpperCase() + label.slice(1)),
  );
  const whoAndWhere = [
    field("User id", "user", { required: true }),
    field("Room", "room", { placeholder: "Everywhere" }),
  ];
  return confirmAction({
    title: `Ban ${user ?? "a user"}${room ? ` from ${room}` : ""}?`,
    fields: [
      ...(user ? [] : whoAndWhere),
      field("Reason", "reason", { placeholder: "Optional. The user can see it." }),
      el("label", {}, "Length", el("select", { name: "hours" }, ...lengths)),
    ],
    verb: "Ban",
    async plan({ reason, hours, ...typed }) {
      const [who, where] = user ? [user, room] : await Promise.all([meantUser(typed.user), meantRoom(typed.room)]);
      if (!who) return withoutUser("A ban takes effect at once, on every node.");
      if (who.startsWith("anon:")) return planForAnonymous(who, where);
      return planBan(who, where || undefined, reason.trim(), hours);
    },
  });
}

/** @param {string} user @param {string | undefined} room @param {string} reason @param {string} hours @returns {Promise<Plan>} */
async function planBan(user, room, reason, hours) {
  const route = banPath(user, room);
  const [bans, { items, next }] = await Promise.all([
    bansOf(user),
    get("/connections", { user, room, limit: MAX_LISTED }),
  ]);
  const earlier = bans.find((ban) => ban.room === room);
  const terms = `${quoted(user)} from ${place(room)} ${LENGTHS[hours]}`;
  const reach = next ? `more than ${count(MAX_LISTED)} connections` : counted(items.length, "connection");
  const [will, did] = room ? ["removes", "Removed"] : ["closes", "Closed"];
  const nobody = (/** @type {string} */ is) =>
    `Nobody with exactly this id ${is} ${room ? "in that room" : "connected"}.`;
  return {
    detail: `This bans ${terms}. ${items.length ? `It ${will} ${reach} now.` : nobody("is")}`,
    warning: earlier && `It replaces their present ban, which ${describe(earlier)}.`,
    verb: earlier && "Replace the ban",
    async act() {
      const body = JSON.stringify({ reason, duration_ms: Number(hours) * HOUR_MS || undefined });
      const answer = await call("PUT", route, body);
      const effect = earlier ? "It replaced the earlier ban." : items.length ? `${did} ${reach}.` : nobody("was");
      return `Banned ${terms}. ${effect}${unconfirmed(answer)}`;
    },
  };
}

/** @param {Ban} ban */
const describe = ({ until, reason }) =>
  (until ? `ends on ${dateTime(Date.parse(until))}` : "has no end") + (reason ? ` and says ${quoted(reason)}` : "");

/** @param {string} user @param {string | undefined} room @returns {Plan} */
const planForAnonymous = (user, room) => ({
  warning: "A ban cannot hold: an anonymous client gets a new id each time it connects.",
  detail: `You can only ${room ? "remove it from the room" : "disconnect it"}. To keep it out, have the room rules require a token.`,
  verb: room ? "Remove" : "Disconnect",
  async act() {
    if (room) return `${await removeFromRoom(room, user)} Nobody was banned.`;
    const answer = await call("DELETE", path`/users/${user}/connections`);
    return `Closed ${counted(answer.connections, "connection")}. Nobody was banned.${unconfirmed(answer)}`;
  },
});

/** @param {{ user: string, room?: string }} target */
export const unban = ({ user, room }) =>
  confirmAction({
    title: `Lift the ban on ${user}?`,
    verb: "Unban",
    harmless: true,
    async plan() {
      const bans = await bansOf(user);
      if (!bans.some((ban) => ban.room === room)) {
        const over = "This ban has already ended, or been lifted.";
        return { detail: over, verb: "Close", act: async () => over };
      }
      const others = bans.filter((ban) => ban.room !== room);
      const wider = others.some((ban) => !ban.room);
      const rest = others.length
        ? ` They stay banned from ${wider ? place("") : counted(others.length, "other room")}.`
        : "";
      const terms = `the ban of ${quoted(user)} from ${place(room)}.${rest}`;
      return {
        detail: `This lifts ${terms}`,
        act: async () => `Lifted ${terms}${unconfirmed(await call("DELETE", banPath(user, room)))}`,
      };
    },
  });
