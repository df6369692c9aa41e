// The steps that scripts are made of. A virtual user runs its script once, and
// holds all its connections on one event loop.
import exec from "k6/execution";
import { closeAll } from "./connection.js";
import { fail, finished, generatorLag, lost, thresholds } from "./metrics.js";
import { Room } from "./room.js";
import { TIMEOUT, VUS } from "./settings.js";

/** Connections that one virtual user sets up at a time. */
const CONNECTING = 50;
/** Time for connecting and draining, before k6 cuts a run short. */
const GRACE = 10 * 60_000;
const LAG_PERIOD = 100;
const POLL_PERIOD = 20;
/** How long to listen for a repeat of the last message. */
const LINGER = 200;

/** Returns a prefix for names that is this run's alone, so it disturbs no real room or user. */
export function setup() {
  return `k6:${Date.now().toString(36)}${Math.random().toString(36).slice(2, 6)}`;
}

/**
 * @param {number} vus
 * @param {number} duration milliseconds of the script's main part
 * @returns {import("k6/options").Options}
 */
export function makeOptions(vus, duration) {
  const maxDuration = `${Math.ceil(duration + GRACE)}ms`;
  return {
    scenarios: { default: { executor: "per-vu-iterations", vus, iterations: 1, maxDuration } },
    thresholds: thresholds(vus),
    summaryTrendStats: ["med", "p(95)", "p(99)", "max"],
  };
}

/** This virtual user's number, from zero. */
export const vuIndex = () => exec.vu.idInTest - 1;

/** Connections in rooms of one size, the last perhaps smaller. Each room belongs to one virtual user. */
export class RoomLayout {
  /**
   * @param {number} connections
   * @param {number} roomSize
   */
  constructor(connections, roomSize) {
    this.connections = connections;
    this.roomSize = roomSize;
    this.vus = Math.min(VUS, Math.ceil(connections / roomSize));
  }

  /**
   * Returns this virtual user's rooms.
   * @param {string} prefix
   * @param {typeof import("./room.js").Member} [Kind] the class of their members
   */
  rooms(prefix, Kind) {
    const names = this.names(prefix);
    const rooms = [];
    for (let i = vuIndex(); i < names.length; i += this.vus) {
      rooms.push(new Room(names[i], Math.min(this.roomSize, this.connections - i * this.roomSize), 0, Kind));
    }
    return rooms;
  }

  /**
   * Returns the names of all virtual users' rooms.
   * @param {string} prefix
   */
  names(prefix) {
    return Array.from({ length: Math.ceil(this.connections / this.roomSize) }, (_, i) => `${prefix}:${i}`);
  }
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(() => resolve(undefined), Math.max(0, ms)));

/**
 * Runs a virtual user's script. An exception ends the whole run, which k6 would not do by itself.
 * @param {() => Promise<void>} script
 */
export async function runScript(script) {
  let last = Date.now();
  const lagTimer = setInterval(() => {
    generatorLag.add(Math.max(0, Date.now() - last - LAG_PERIOD));
    last = Date.now();
  }, LAG_PERIOD);
  try {
    await script();
    finished.add(1);
  } catch (error) {
    exec.test.abort(String(error));
  } finally {
    clearInterval(lagTimer);
    closeAll();
  }
}

/**
 * Connects the rooms' members. One that cannot is counted as a failure and left
 * out, unless it is the very first: then the settings are wrong or the gateway is down.
 * @param {Room[]} rooms
 */
export async function connectMembers(rooms) {
  const [first, ...queue] = rooms.flatMap((room) => room.members);
  await first.enter();
  let next = 0;
  const work = async () => {
    while (next < queue.length) {
      const member = queue[next++];
      await member.enter().catch((error) => {
        fail(error);
        member.room.members.splice(member.room.members.indexOf(member), 1);
      });
    }
  };
  await Promise.all(Array.from({ length: CONNECTING }, work));
}

/**
 * Starts action at an even rate, whether or not the gateway keeps up, and at least once.
 * @param {number} perSecond
 * @param {number} duration
 * @param {(turn: number) => Promise<unknown>} action
 */
export async function pace(perSecond, duration, action) {
  const start = Date.now();
  let running = 0;
  for (let turn = 0; (turn * 1000) / perSecond < duration; turn++) {
    await sleep(start + (turn * 1000) / perSecond - Date.now());
    running++;
    action(turn)
      .catch(fail)
      .finally(() => running--);
  }
  await sleep(start + duration - Date.now());
  while (running > 0) await sleep(POLL_PERIOD);
}

/**
 * Waits for a count to reach zero, for as long as it keeps changing.
 * @param {() => number} remaining
 * @returns {Promise<number>} what is left
 */
export async function countdown(remaining) {
  let left = remaining();
  for (let changed = Date.now(); left > 0 && Date.now() - changed < TIMEOUT;) {
    await sleep(POLL_PERIOD);
    const now = remaining();
    if (now !== left) [left, changed] = [now, Date.now()];
  }
  return left;
}

/**
 * Waits for the deliveries that are due, and counts those that never come as lost.
 * @param {Room[]} rooms
 */
export async function awaitDeliveries(rooms) {
  const members = rooms.flatMap((room) => room.members);
  const due = () => members.reduce((sum, member) => sum + member.missing(), 0);
  await countdown(due);
  await sleep(LINGER);
  lost.add(due());
}
