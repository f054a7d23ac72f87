import { once } from "node:events";
import { type ClientRequest, OutgoingMessage } from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import { type ConnectionOptions, connect, TLSSocket } from "node:tls";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";
import { type Clock, sleep } from "../runtime/clock.ts";
import { codeOf, messageOf } from "../runtime/errors.ts";
import { Scope, unlessAborted } from "./scope.ts";
import { systemRoots } from "./system-roots.ts";

/** How long one route has to itself before the next is tried beside it. */
const HEAD_START_MS = 1000;
const DIAL_TIMEOUT_MS = 30_000;

type Destination = ConnectionOptions & { port: number };

/** One way to a server. */
export interface Route {
  name: string;
  /** The handshake is yet to come. The signal ends what was begun. */
  open(destination: Destination, signal: AbortSignal): Promise<TLSSocket>;
}

export const DIRECT: Route = { name: "directly", open: async (destination) => connect(destination) };

/** `ca` is the cluster's, which kubectl trusts for an https:// proxy too. */
export function through(proxy: URL, ca: ConnectionOptions["ca"]): Route {
  const trust = proxy.protocol === "https:" && {
    ca: [...systemRoots(process.env), ...[ca ?? []].flat()],
    allowPartialTrustChain: true,
  };
  return {
    name: `through the proxy ${proxy.host}`,
    async open(destination, signal) {
      // These agents would play a proxy's refusal to the request, as if the server had said it. This takes its place.
      const standIn = new OutgoingMessage() as ClientRequest;
      let answer = "nothing";
      standIn.once("proxyConnect", ({ statusCode }) => {
        answer = String(statusCode);
      });
      const agent = proxyAgent(proxy, { ...trust, signal });
      const socket = await agent.connect(standIn, { ...destination, secureEndpoint: true });
      if (socket instanceof TLSSocket) return socket;
      throw new Error(`it answered ${answer}; correct the proxy's URL, or add ${destination.host} to NO_PROXY`);
    },
  };
}

export function proxyAgent(
  proxy: URL,
  options: https.AgentOptions & { signal?: AbortSignal },
): HttpsProxyAgent<string> | SocksProxyAgent {
  // To kubectl, socks5 means that the proxy resolves the name. This agent calls that socks5h.
  return proxy.protocol.startsWith("socks5")
    ? new SocksProxyAgent(proxy.href.replace(/^socks5:/, "socks5h:"), options)
    : new HttpsProxyAgent(proxy.href, options);
}

/** Takes the first route on which the server proves who it is, and tries that one first the next time. */
export class RoutedAgent extends https.Agent {
  #routes: Route[];
  readonly #clock: Clock;

  constructor(routes: Route[], options: https.AgentOptions, clock: Clock) {
    super(options);
    this.#routes = routes;
    this.#clock = clock;
  }

  override createConnection(destination: object, done?: (error: Error | null, socket: Duplex) => void): undefined {
    this.#race(destination as Destination).then(
      (socket) => done?.(null, socket),
      (error) => done?.(error, undefined as never),
    );
  }

  async #race(destination: Destination): Promise<TLSSocket> {
    const dials = this.#routes.map((route) => ({ route, scope: new Scope() }));
    let turn = Promise.resolve();
    const attempts = dials.map(({ route, scope }, index) => {
      const attempt = turn.then(() => this.#dial(route, destination, scope));
      // A dial that fails aborts its scope, which ends its head start.
      if (index < dials.length - 1) turn = turn.then(() => sleep(this.#clock, HEAD_START_MS, scope.signal));
      return attempt.then((socket) => ({ route, socket }));
    });
    try {
      const { route, socket } = await Promise.any(attempts);
      this.#routes = [route, ...this.#routes.filter((other) => other !== route)];
      for (const dial of dials) if (dial.route !== route) dial.scope.abort();
      return socket;
    } catch (error) {
      const { errors } = error as AggregateError;
      const causes = dials.map(({ route }, index) => `${route.name}: ${messageOf(errors[index])}`);
      throw Object.assign(new Error(causes.join("; ")), { code: codeOf(errors[0]) });
    }
  }

  async #dial(route: Route, destination: Destination, scope: Scope): Promise<TLSSocket> {
    const { signal } = scope;
    signal.throwIfAborted();
    scope.setDeadline(this.#clock, DIAL_TIMEOUT_MS);
    const secured = async (): Promise<TLSSocket> => {
      const socket = await route.open(destination, signal);
      // Nobody else listens to a socket that has lost.
      socket.on("error", () => {});
      if (signal.aborted) socket.destroy();
      signal.addEventListener("abort", () => socket.destroy());
      await once(socket, "secureConnect", { signal });
      return socket;
    };
    try {
      return await unlessAborted(secured(), signal);
    } catch (error) {
      scope.abort(error);
      throw error;
    } finally {
      scope.close();
    }
  }
}
