import type { ClientRequest, IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { type ConnectionOptions, checkServerIdentity, rootCertificates, type SecureContext } from "node:tls";
import { HttpsProxyAgent } from "https-proxy-agent";
import { type ClientOptions, WebSocket } from "ws";
import { messageOf } from "../runtime/errors.ts";
import { bareHost, dialUrl } from "./address.ts";
import { type Channel, SocketChannel } from "./channel.ts";
import { LIMITS, TIMEOUTS } from "./protocol.ts";
import { proxyFor } from "./proxy.ts";
import { byteStreamOf, secure } from "./secure.ts";

/**
 * Opens a channel. The signal gives up the attempt; it does not close a channel that is already open.
 * `onAnswer` is called once a listener has taken the call, which may be well before it has time for the handshake.
 */
export type Dial = (address: string, signal: AbortSignal, onAnswer?: () => void) => Promise<Channel>;

export interface DialOptions {
  /** Read at each dial, so that a renewed certificate is used at once. */
  secureContext: () => SecureContext;
  /** In PEM. Trusted beside the public CAs for the outer TLS of a `wss://` address. */
  outerCa: string | undefined;
  /** Closes every channel, also one that is still being greeted and so belongs to no one yet. */
  lifetime: AbortSignal;
  /** Is shown each upgrade request before it leaves. Its events tell how far a dial got. */
  watch?: (request: ClientRequest) => void;
}

export function dialer(options: DialOptions): Dial {
  const { secureContext, lifetime } = options;
  return async (address, signal, onAnswer) => {
    signal.throwIfAborted();
    const url = dialUrl(address);
    if (!url) throw new Error("it is not host:port or a ws:// or wss:// URL");
    const attempt = new AbortController();
    const giveUp = (): void => attempt.abort();
    signal.addEventListener("abort", giveUp);
    try {
      const { webSocket, transport } = await upgrade(url, options, attempt.signal);
      onAnswer?.();
      const channel = new SocketChannel(await secure(byteStreamOf(webSocket), "client", secureContext()), transport);
      lifetime.throwIfAborted();
      // Not at once, so that the owner of an open link can say bye first.
      const close = (): void => void setImmediate(() => channel.close());
      lifetime.addEventListener("abort", close);
      webSocket.once("close", () => lifetime.removeEventListener("abort", close));
      return channel;
    } catch (error) {
      giveUp();
      throw error;
    } finally {
      signal.removeEventListener("abort", giveUp);
    }
  };
}

interface Upgraded {
  webSocket: WebSocket;
  transport: Socket;
}

function upgrade(url: URL, { outerCa, watch }: DialOptions, signal: AbortSignal): Promise<Upgraded> {
  const proxy = proxyFor(url, process.env);
  const ca = outerCa === undefined ? {} : { ca: [...rootCertificates, outerCa] };
  // Through a proxy, Node would check the certificate of an IP address against the proxy's own name.
  const outerTls: ConnectionOptions = {
    ...ca,
    checkServerIdentity: (_host, certificate) => checkServerIdentity(bareHost(url), certificate),
  };
  const webSocket = new WebSocket(url, {
    ...(outerTls as ClientOptions),
    ...(proxy && { agent: new HttpsProxyAgent(proxy, { ...ca, signal }) }),
    maxPayload: LIMITS.messageBytes,
    perMessageDeflate: false,
    // Masking keeps a web page from choosing the bytes that a proxy sees. These are ciphertext, and zeros skip its cost.
    generateMask: (mask) => mask.fill(0),
    autoPong: false,
    finishRequest: (request) => {
      watch?.(request);
      request.end();
    },
  });
  signal.addEventListener("abort", () => webSocket.terminate());
  return new Promise((resolve, reject) => {
    const fail = (cause: string): void => {
      clearTimeout(timer);
      reject(new Error(proxy ? `${cause} (through the proxy ${proxy.host})` : cause));
    };
    const timer = setTimeout(() => fail(`no answer in ${TIMEOUTS.handshakeMs / 1000} s`), TIMEOUTS.handshakeMs);
    webSocket.on("error", (error) => fail(explainError(error)));
    webSocket.once("unexpected-response", (_request, response) => fail(explainResponse(response)));
    webSocket.once("upgrade", ({ socket: transport }) => {
      webSocket.once("open", () => {
        clearTimeout(timer);
        resolve({ webSocket, transport });
      });
    });
  });
}

function explainError(error: Error): string {
  const message = messageOf(error);
  const unknownCa = /self[- ]signed|unable to (verify|get)/.test(message);
  return unknownCa ? `${message}; pass the CA of this wss:// address in --parent-ca-file` : message;
}

function explainResponse({ statusCode, headers }: IncomingMessage): string {
  if (statusCode === 407) return "the proxy wants a valid user and password (HTTP 407)";
  if (statusCode === 503 && headers["retry-after"]) return "it is busy (HTTP 503)";
  if (statusCode === 426) return "an ingress on the way dropped the WebSocket upgrade (HTTP 426)";
  return `the answer was HTTP ${statusCode}, not a WebSocket upgrade`;
}
