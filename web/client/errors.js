/** @import { RoomcastError } from "../client.js" */

/** @type {(code: string, message: string, closeCode?: number) => RoomcastError} */
export const failure = (code, message, closeCode) => Object.assign(new Error(message), { code, closeCode });
