// The Roomcast browser client.
