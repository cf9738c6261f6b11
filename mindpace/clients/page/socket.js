// Reaching the server. Failures reject with a message fit to show.

export class KeyError extends Error {}

async function health() {
  const response = await fetch("health", { cache: "no-store" }).catch((cause) => {
    throw new Error("The server cannot be reached. Check that it is running, then try again.", { cause });
  });
  if (!response.ok) throw new Error("The server is not ready yet. Try again in a moment.");
  return response.json();
}

export const needsKey = async () => (await health()).needs_key;

export async function connect(key, onEvent) {
  const { status, needs_key: keyed } = await health();
  if (status === "full") throw new Error("The server is full. Try again in a moment.");
  if (keyed && !key) throw new KeyError("This server needs an API key.");

  const url = new URL("v1/realtime", document.baseURI);
  url.protocol = url.protocol === "https:" ? "wss:" : "ws:";
  let socket;
  try {
    // A browser cannot set headers on a WebSocket, so the key travels as a subprotocol.
    socket = new WebSocket(url, keyed ? ["realtime", `openai-insecure-api-key.${key}`] : ["realtime"]);
  } catch (error) {
    if (!keyed || error.name !== "SyntaxError") throw error;
    throw new KeyError("A browser cannot send a key with spaces or characters such as / = : @ in it.");
  }
  socket.onmessage = ({ data }) => onEvent(JSON.parse(data));

  return new Promise((resolve, reject) => {
    socket.onopen = () => resolve(socket);
    // Browsers hide why a handshake failed. The server has just answered, so a key is the likely cause.
    socket.onclose = () =>
      reject(keyed ? new KeyError("The server refused this API key.") : new Error("The server refused the connection."));
  });
}
