// Who is in the room, and who is typing.

/** @import { Conversation } from "./conversation.js" */
import { avatar } from "../ui/avatar.js";
import { byId, el, keyedList, setText } from "../ui/dom.js";
import { count } from "../ui/format.js";

const MAX_LISTED = 100;
const collator = new Intl.Collator(undefined, { numeric: true });

const list = keyedList(
  byId("people-list"),
  (/** @type {{ user: string, name: string, own: boolean }} */ { user, name, own }) =>
    el(
      "li",
      { title: user },
      avatar(user, name),
      el("bdi", { class: "clip" }, name),
      own && el("span", { class: "muted" }, "you"),
    ),
  JSON.stringify,
);

/** @param {Conversation} conversation @param {string | undefined} me */
export function drawPeople(conversation, me) {
  const { users } = conversation;
  const listed = new Set(me && users.has(me) ? [me] : []);
  for (const user of users.keys()) if (listed.add(user).size >= MAX_LISTED) break;
  const people = [...listed].map((user) => ({ user, name: conversation.nameOf(user), own: user === me }));
  list(people.sort((a, b) => Number(b.own) - Number(a.own) || collator.compare(a.name, b.name)));

  const rest = users.size - people.length;
  setText(byId("people-title"), users.size ? `Online · ${count(users.size)}` : "Online");
  setText(byId("people-badge"), users.size ? count(users.size) : "");
  setText(byId("people-rest"), rest ? `and ${count(rest)} more` : users.size ? "" : "Nobody to show");
}

/** @param {Conversation} conversation */
export function drawTyping(conversation) {
  const { typing } = conversation;
  const [first, second] = typing.keys();
  const phrases = [
    "",
    `${conversation.nameOf(first)} is typing…`,
    `${conversation.nameOf(first)} and ${conversation.nameOf(second)} are typing…`,
  ];
  setText(byId("typing"), phrases[typing.size] ?? "Several people are typing…");
}
