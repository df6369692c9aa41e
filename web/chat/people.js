// Who is in the room, who is away, and who is typing.

/** @import { Conversation } from "./conversation.js" */
import { avatar } from "../ui/avatar.js";
import { byId, el, keyedList, setText } from "../ui/dom.js";
import { count } from "../ui/format.js";

const MAX_LISTED = 100;
const collator = new Intl.Collator(undefined, { numeric: true });

const list = keyedList(
  byId("people-list"),
  (/** @type {{ user: string, name: string, own: boolean, away: boolean }} */ { user, name, own, away }) =>
    el(
      "li",
      { title: user, class: away && "away" },
      avatar(user, name),
      el("bdi", { class: "clip" }, name),
      (own || away) && el("span", { class: "muted" }, [own && "you", away && "away"].filter(Boolean).join(", ")),
    ),
  JSON.stringify,
);

/** @param {Conversation | undefined} conversation @param {boolean} [choseAway] */
export function drawPeople(conversation, choseAway) {
  const people = conversation?.live ? firstPeople(conversation) : [];
  const online = conversation?.live ? conversation.users.size : 0;
  list(people);
  setText(byId("people-title"), online ? `Online · ${count(online)}` : "Online");
  setText(byId("people-badge"), online ? count(online) : "");
  const nobody = conversation?.live || conversation?.problem ? "Nobody to show" : "Not known until you are connected";
  setText(
    byId("people-rest"),
    online > people.length ? `and ${count(online - people.length)} more` : online ? "" : nobody,
  );
  byId("away-hidden").hidden = !choseAway || !people.some(({ own, away }) => own && !away);
}

/** @param {Conversation} conversation */
function firstPeople(conversation) {
  const { users, me } = conversation;
  const listed = new Set(users.has(me) ? [me] : []);
  for (const user of users.keys()) if (listed.add(user).size >= MAX_LISTED) break;
  return [...listed]
    .map((user) => {
      const away = conversation.statusOf(user)?.away === true;
      return { user, name: conversation.nameOf(user), own: user === me, away };
    })
    .sort((a, b) => +b.own - +a.own || +a.away - +b.away || collator.compare(a.name, b.name));
}

/** @param {Conversation | undefined} conversation */
export function drawTyping(conversation) {
  const typing = conversation?.live ? [...conversation.typing.users.keys()] : [];
  const [first, second] = typing.slice(0, 2).map((user) => conversation?.nameOf(user));
  const phrases = ["", `${first} is typing…`, `${first} and ${second} are typing…`];
  setText(byId("typing"), phrases[typing.length] ?? "Several people are typing…");
}
