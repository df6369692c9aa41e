// The field in which the user writes. Each room keeps its own draft.

/** @import { Conversation } from "./conversation.js" */
import { byId } from "../ui/dom.js";

// Safari ends a composition before the keydown of its Enter, and this key code is the only sign of that.
const IME_KEY_CODE = 229;

export class Composer {
  #field = byId("draft", HTMLTextAreaElement);
  /** @type {Conversation | undefined} */ #conversation;

  /** @param {() => void} onSend */
  constructor(onSend) {
    const form = byId("composer", HTMLFormElement);
    this.#field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === IME_KEY_CODE) return;
      event.preventDefault();
      form.requestSubmit();
    });
    this.#field.addEventListener("input", () => {
      this.#edited();
      if (this.#field.value.trim()) this.#conversation?.noteTyping();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const text = this.#field.value.trim();
      if (!text) return;
      this.#conversation?.send(text);
      this.#field.value = "";
      this.#field.focus();
      this.#edited();
      onSend();
    });
  }

  /** @param {Conversation} conversation */
  show(conversation) {
    this.#conversation = conversation;
    this.#field.value = conversation.draft;
    this.#field.placeholder = `Message #${conversation.name}`;
    byId("composer").hidden = Boolean(conversation.problem);
    this.#edited();
    // On a touch screen, focus would cover the room with a keyboard.
    if (!matchMedia("(pointer: coarse)").matches) this.#field.focus();
  }

  #edited() {
    const { value, style } = this.#field;
    if (this.#conversation) this.#conversation.draft = value;
    byId("send", HTMLButtonElement).disabled = !value.trim();
    style.height = "";
    if (value) style.height = `${this.#field.scrollHeight}px`;
  }
}
