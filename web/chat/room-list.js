// The open rooms, with their unread counts and links.

/** @import { Conversation } from "./conversation.js" */
import { byId, el, keyedList, setText } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { roomLink } from "./address.js";

/**
 * @param {(conversation: Conversation) => void} onLeave
 * @returns {(conversations: Conversation[], current?: Conversation) => void} Draws the list.
 */
export function roomList(onLeave) {
  const list = keyedList(byId("rooms"), (/** @type {Conversation} */ conversation) => {
    const { name } = conversation;
    // The second click of a double click lands on the row that has moved up.
    const click = (/** @type {MouseEvent} */ { detail }) => detail < 2 && onLeave(conversation);
    return el(
      "li",
      {},
      el(
        "a",
        { href: roomLink(name) },
        icon("hash"),
        el("bdi", { class: "clip" }, name),
        el("span", { class: "unread" }),
      ),
      el("button", { class: "quiet", title: "Leave", "aria-label": `Leave ${name}`, click }, icon("close")),
    );
  });

  return (conversations, current) => {
    list(conversations).forEach((row, i) => {
      const unread = conversations[i].unread.count;
      const link = row.children[0];
      link.ariaCurrent = conversations[i] === current ? "page" : null;
      setText(link.children[2], unread > 99 ? "99+" : String(unread || ""));
    });
    const elsewhere = conversations.some((conversation) => conversation !== current && conversation.unread.count);
    byId("show-rooms").classList.toggle("has-unread", elsewhere);
  };
}
