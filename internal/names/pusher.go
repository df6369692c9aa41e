package names

// PusherPrefix starts the name of the room that a Pusher channel is.
const PusherPrefix = "pusher:"
