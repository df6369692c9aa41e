// What the clients in Node and in the browser share.

/**
 * Returns the options of pusher-js for a gateway. Every host that it knows is that gateway, so that nothing can go to
 * the hosted service.
 * @param {string} gateway host:port
 * @param {string} backend the URL under which it is signed for, as a user
 */
export function optionsFor(gateway, backend) {
  const [host, port] = gateway.split(":");
  return {
    cluster: "none",
    wsHost: host,
    wsPort: Number(port),
    wssPort: Number(port),
    httpHost: host,
    httpPort: Number(port),
    statsHost: gateway,
    enableStats: false,
    forceTLS: false,
    enabledTransports: /** @type {["ws"]} */ (["ws"]),
    channelAuthorization: { transport: /** @type {const} */ ("ajax"), endpoint: `${backend}/channel` },
    userAuthentication: { transport: /** @type {const} */ ("ajax"), endpoint: `${backend}/user`, headers: {} },
  };
}

/**
 * Resolves with the arguments of the next event with a name.
 * @param {{ bind(name: string, listener: (...args: any[]) => void): unknown }} source
 * @param {string} name
 * @returns {Promise<any[]>}
 */
export function next(source, name) {
  return new Promise((resolve) => source.bind(name, (...args) => resolve(args)));
}

/**
 * @template {import("pusher-js").Channel} C
 * @param {C} channel
 */
export async function subscribed(channel) {
  if (!channel.subscribed) await next(channel, "pusher:subscription_succeeded");
  return channel;
}
