// The field in which the user writes a message, or edits one. Each room keeps its own text.

/** @import { RoomcastError } from "../client.js" */
/** @import { Conversation, Edit } from "./conversation.js" */
/** @import { Entry } from "./transcript.js" */
import { byId, setText } from "../ui/dom.js";
import { count, counted, sentence } from "../ui/format.js";
import { textOf } from "../ui/payload.js";
import { toast } from "../ui/toast.js";
import { ask } from "./ask.js";

const MAX_CHARACTERS = 4000;
// Safari ends a composition before the keydown of its Enter, and this key code is the only sign of that.
const IME_KEY_CODE = 229;

export class Composer {
  #form = byId("composer", HTMLFormElement);
  #field = byId("draft", HTMLTextAreaElement);
  #send = byId("send", HTMLButtonElement);
  /** @type {Conversation | undefined} */ #conversation;
  /** @type {WeakSet<Edit>} */ #saving = new WeakSet();
  /** @type {WeakMap<Edit, string>} */ #refusals = new WeakMap();
  #redraw;

  /** @param {() => void} redraw @param {() => void} onSend */
  constructor(redraw, onSend) {
    this.#redraw = redraw;
    this.#field.addEventListener("keydown", (event) => this.#onKey(event));
    this.#field.addEventListener("input", () => {
      this.#store();
      if (this.#field.value.trim() && !this.#conversation?.edit) this.#conversation?.noteTyping();
    });
    byId("cancel-edit").addEventListener("click", () => this.#setEdit(undefined));
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#store();
      const conversation = this.#conversation;
      if (!conversation || this.#send.disabled) return;
      this.#field.focus();
      const text = this.#field.value.trim();
      if (conversation.edit) return this.#saveEdit(conversation, conversation.edit, text);
      conversation.send(text);
      conversation.draft = "";
      this.#load();
      onSend();
    });
  }

  /** @param {Conversation | undefined} conversation */
  show(conversation) {
    this.#conversation = conversation;
    this.#field.placeholder = conversation ? `Message #${conversation.name}` : "";
    this.draw();
    this.#load();
  }

  /** A user who is out of the room still sees what they had written, and can copy it. */
  draw() {
    const conversation = this.#conversation;
    this.#form.hidden = !conversation || (Boolean(conversation.problem) && !conversation.hasDraft);
  }

  /** Returns whether it took the focus. On a touch screen, that would cover the room with a keyboard. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.#field.focus();
    return document.activeElement === this.#field;
  }

  /** @param {Entry} entry */
  async startEdit({ cursor: target = "", data }) {
    const conversation = this.#conversation;
    const open = conversation?.edit;
    if (open?.target === target) return this.#field.focus();
    const unsaved = open && open.text !== textOf(conversation.transcript.get(open.target)?.data);
    if (unsaved && !(await ask("Discard your other edit?", "It has not been saved.", "Discard"))) return;
    if (conversation === this.#conversation) this.#setEdit({ target, id: data.id, text: textOf(data) ?? "" });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const conversation = this.#conversation;
    if (!conversation || event.shiftKey || event.isComposing || event.keyCode === IME_KEY_CODE) return;
    if (event.key === "Enter") this.#form.requestSubmit();
    else if (event.key === "Escape" && conversation.edit) this.#setEdit(undefined);
    else if (event.key === "ArrowUp" && !this.#field.value && !conversation.edit) {
      const latest = conversation.transcript.entries.findLast((entry) => conversation.canEdit(entry));
      if (latest) this.startEdit(latest);
    } else return;
    event.preventDefault();
  }

  /** @param {Edit | undefined} edit */
  #setEdit(edit) {
    if (this.#conversation) this.#conversation.edit = edit;
    this.#load();
    this.#field.focus();
  }

  /** The text stays in the field until the gateway has it. @param {Conversation} conversation @param {Edit} edit @param {string} text */
  async #saveEdit(conversation, edit, text) {
    this.#saving.add(edit);
    this.#drawState();
    try {
      await conversation.saveEdit({ ...edit, text });
      if (conversation.edit === edit) conversation.edit = undefined;
    } catch (error) {
      const refusal = explain(/** @type {RoomcastError} */ (error));
      this.#refusals.set(edit, refusal);
      if (this.#conversation && this.#conversation.edit !== edit)
        toast(`Your edit in ${conversation.name}: ${refusal}`);
    }
    this.#saving.delete(edit);
    if (conversation === this.#conversation) this.#load();
  }

  #load() {
    const text = this.#conversation?.edit?.text ?? this.#conversation?.draft ?? "";
    if (this.#field.value !== text) this.#field.value = text;
    this.#drawState();
    this.#redraw();
  }

  #store() {
    const conversation = this.#conversation;
    if (conversation?.edit) conversation.edit.text = this.#field.value;
    else if (conversation) conversation.draft = this.#field.value;
    this.#drawState();
  }

  #drawState() {
    const { value, style } = this.#field;
    const edit = this.#conversation?.edit;
    const saving = edit !== undefined && this.#saving.has(edit);
    const excess = [...value.trim()].length - MAX_CHARACTERS;
    const tooLong = excess > 0 && `${counted(excess, "character")} too long. The limit is ${count(MAX_CHARACTERS)}.`;
    setText(byId("draft-problem"), tooLong || (edit && !saving && this.#refusals.get(edit)) || "");
    byId("editing").hidden = !edit;
    byId("cancel-edit").hidden = saving;
    setText(byId("editing-label"), saving ? "Saving your edit…" : "Editing your message");
    this.#send.disabled = !value.trim() || excess > 0 || saving;
    this.#send.ariaLabel = this.#send.title = edit ? "Save" : "Send";
    this.#field.readOnly = saving;
    style.height = "";
    if (value) style.height = `${this.#field.scrollHeight}px`;
  }
}

/** @param {RoomcastError} error */
function explain({ code, message }) {
  if (code === "not_found") return "Not saved. The message is no longer in the room.";
  return `${code === "unavailable" ? "May not have been saved" : "Not saved"}. ${sentence(message)}`;
}
